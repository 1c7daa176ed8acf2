//! `/metrics` and `/healthz`. Both answer from memory, so a scrape waits for no disk and no Slurm.

use std::{net::SocketAddr, sync::Arc, thread, time::Duration};

use anyhow::Result;
use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE,
    server::conn::http1, service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use log::{error, info};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::metrics::METRICS;
use crate::config::Metrics;

const LONGEST_REQUEST: usize = 16 * 1024;
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const TIME_TO_TAKE_THE_ANSWER: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 32;
/// Accepting fails while the agent has no file descriptor to spare.
const PAUSE_AFTER_A_FAILED_ACCEPT: Duration = Duration::from_millis(10);

/// A port that is taken is no reason to leave jobs unwatched.
pub fn serve(config: &Metrics) {
    match start(config.listen) {
        Ok(address) => info!("metrics are at http://{address}/metrics"),
        Err(error) => error!("no metrics are served on {}: {error}", config.listen),
    }
}

/// Serves on one thread of its own, and gives the address that it listens on.
fn start(address: SocketAddr) -> Result<SocketAddr> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(address))?;
    let address = listener.local_addr()?;
    thread::spawn(move || runtime.block_on(accept_clients(listener)));
    Ok(address)
}

/// Hangs up on a client at once if all the seats are taken.
async fn accept_clients(listener: TcpListener) {
    let seats = Arc::new(Semaphore::new(MOST_AT_ONCE));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_A_FAILED_ACCEPT).await;
            continue;
        };
        if let Ok(seat) = seats.clone().try_acquire_owned() {
            tokio::spawn(async move {
                serve_one_request(stream).await;
                drop(seat);
            });
        }
    }
}

async fn serve_one_request(stream: TcpStream) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIME_TO_ASK)
        .max_buf_size(LONGEST_REQUEST)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    // A client's mistakes are not logged, since anyone could fill the log with them.
    timeout(TIME_TO_ASK + TIME_TO_TAKE_THE_ANSWER, connection).await.ok();
}

async fn answer(request: Request<Incoming>) -> Result<Response<String>> {
    let is_served = [Method::GET, Method::HEAD].contains(request.method());
    let (status, body) = match request.uri().path() {
        _ if !is_served => (StatusCode::NOT_IMPLEMENTED, "only GET and HEAD are served\n".into()),
        "/metrics" => {
            (StatusCode::OK, TextEncoder::new().encode_to_string(&METRICS.registry.gather())?)
        }
        "/healthz" => match METRICS.problems() {
            none if none.is_empty() => (StatusCode::OK, "ok\n".into()),
            problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
        },
        _ => (StatusCode::NOT_FOUND, "try /metrics or /healthz\n".into()),
    };
    Ok(Response::builder().status(status).header(CONTENT_TYPE, TEXT_FORMAT).body(body)?)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::TcpStream,
    };

    use super::*;

    fn own_server() -> SocketAddr {
        start(([127, 0, 0, 1], 0).into()).unwrap()
    }

    fn send(server: SocketAddr, request: &str) -> TcpStream {
        let mut client = TcpStream::connect(server).unwrap();
        client.write_all(request.as_bytes()).ok();
        client
    }

    /// All that the server says before it hangs up.
    fn reply(mut client: TcpStream) -> String {
        let mut reply = String::new();
        client.read_to_string(&mut reply).ok();
        reply
    }

    #[test]
    fn each_request_gets_the_status_that_says_what_became_of_it() {
        let server = own_server();
        let too_long = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(LONGEST_REQUEST));
        for (request, status) in [
            ("GET /metrics?any HTTP/1.1\r\n\r\n", "200"),
            ("GET /jobs HTTP/1.1\r\n\r\n", "404"),
            ("POST /metrics HTTP/1.1\r\n\r\n", "501"),
            ("good morning\r\n\r\n", "400"),
            (&too_long, "431"),
        ] {
            assert_eq!(reply(send(server, request)).split(' ').nth(1), Some(status));
        }
        assert!(reply(send(server, "HEAD /metrics HTTP/1.1\r\n\r\n")).ends_with("\r\n\r\n"));
    }

    #[test]
    fn clients_that_never_finish_asking_lose_their_seats() {
        let server = own_server();
        let slow_clients = [(); MOST_AT_ONCE + 8].map(|()| send(server, "GET /met"));
        assert!(slow_clients.map(reply).iter().all(String::is_empty));
        assert!(reply(send(server, "GET /metrics HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 200"));
    }
}
