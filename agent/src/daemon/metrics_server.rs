//! `/metrics` and `/healthz`. Both answer from memory, so a scrape waits for no disk and no Slurm.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use log::{error, info};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::metrics::METRICS;
use crate::config::Metrics;

const LONGEST_REQUEST: usize = 16 * 1024;
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 32;

/// A port that is taken is no reason to leave jobs unwatched.
pub fn serve(config: &Metrics) {
    let (address, listener) = match TcpListener::bind(config.listen) {
        Ok(listener) => (listener.local_addr().unwrap_or(config.listen), listener),
        Err(error) => return error!("no metrics are served on {}: {error}", config.listen),
    };
    info!("metrics are at http://{address}/metrics");
    thread::spawn(move || {
        let seats = Arc::new(());
        for stream in listener.incoming() {
            match (stream, seats.clone()) {
                (Ok(stream), seat) if Arc::strong_count(&seat) <= 1 + MOST_AT_ONCE => {
                    thread::Builder::new().spawn(move || drop((answer(stream), seat))).ok();
                }
                _ => thread::sleep(Duration::from_millis(10)),
            }
        }
    });
}

fn answer(mut stream: TcpStream) -> Result<()> {
    let request = read_request(&mut stream).ok();
    let (method, path) = request.as_ref().map_or(("", ""), |(method, path)| (method, path));
    let (status, body) = match (method, path.split('?').next()) {
        ("", _) => ("400 Bad Request", "send at most 16 KiB of HTTP within 2 s\n".to_owned()),
        ("GET" | "HEAD", Some("/metrics")) => {
            ("200 OK", TextEncoder::new().encode_to_string(&METRICS.registry.gather())?)
        }
        ("GET" | "HEAD", Some("/healthz")) => match METRICS.problems() {
            none if none.is_empty() => ("200 OK", "ok\n".to_owned()),
            problems => ("503 Service Unavailable", problems.join("\n") + "\n"),
        },
        ("GET" | "HEAD", _) => ("404 Not Found", "try /metrics or /healthz\n".to_owned()),
        _ => ("501 Not Implemented", "only GET and HEAD are served\n".to_owned()),
    };
    let (length, body) = (body.len(), if method == "HEAD" { "" } else { &body });
    let headers =
        format!("Content-Type: {TEXT_FORMAT}\r\nContent-Length: {length}\r\nConnection: close");
    stream.set_write_timeout(Some(TIME_TO_ASK))?;
    Ok(stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes())?)
}

/// Its method and path.
fn read_request(stream: &mut TcpStream) -> Result<(String, String)> {
    let (deadline, mut bytes, mut filled) = (Instant::now() + TIME_TO_ASK, [0; LONGEST_REQUEST], 0);
    loop {
        // A timeout of zero is an error, which ends a request that has run out of time.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let more = stream.read(&mut bytes[filled..])?;
        ensure!(more > 0, "the request is cut short or too long");
        filled += more;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..filled])?.is_complete() {
            let [method, path] =
                [request.method, request.path].map(|it| it.unwrap_or_default().into());
            return Ok((method, path));
        }
    }
}
