//! Takes syslog over TCP and UDP, on one thread.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind, Read},
    net::{IpAddr, SocketAddr},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use ipnet::IpNet;
use log::{error, info};
use mio::{
    Events, Interest, Poll, Token,
    net::{TcpListener, TcpStream, UdpSocket},
};
use socket2::SockRef;

use crate::{
    config::Config,
    inlet::{Inlet, clock_of_now},
    layout::Parser,
    line::Line,
    split::{Framing, LONGEST_LINE, Splitter},
};

const LISTENER: Token = Token(0);
const DATAGRAMS: Token = Token(1);
/// Each socket gets a turn of so many datagrams or connections, or one read.
const TURN: usize = 64;
const DATAGRAM_BUFFER_BYTES: usize = 4 << 20;

pub fn start(config: &Config, inlet: &Inlet) -> Result<()> {
    let Some(address) = config.listen else { return Ok(()) };
    let mut server = Server::bind(address, config, inlet)
        .with_context(|| format!("can't listen for syslog on {address}"))?;
    info!("listening for syslog on {address}");
    thread::spawn(move || {
        let Err(error) = server.serve();
        error!("syslog is no longer read: {error}");
    });
    Ok(())
}

struct Server {
    poll: Poll,
    listener: TcpListener,
    datagrams: UdpSocket,
    /// Oldest first.
    connections: BTreeMap<Token, Connection>,
    most_connections: usize,
    last_token: Token,
    allowed: Vec<IpNet>,
    receiver: Receiver,
    buffer: Vec<u8>,
}

struct Connection {
    stream: TcpStream,
    peer: IpAddr,
    splitter: Splitter,
    has_shown_key: bool,
}

struct Receiver {
    inlet: Inlet,
    parser: Parser,
    key: Option<String>,
}

impl Receiver {
    /// Whether the line had the key.
    fn take(&mut self, bytes: Option<&[u8]>, peer: IpAddr) -> bool {
        let mut has_key = false;
        self.inlet.offer(bytes, &mut self.parser, |line: &mut Line<'_>| {
            if line.host.is_empty() && line.program != "slurmctld" {
                line.host = peer.to_canonical().to_string().into();
            }
            has_key = self.key.as_ref().is_some_and(|key| are_equal(key, line.key));
            has_key
        });
        has_key
    }
}

/// Takes as long wherever they differ.
fn are_equal(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |all, (a, b)| all | (a ^ b)) == 0
}

impl Server {
    fn bind(address: SocketAddr, config: &Config, inlet: &Inlet) -> Result<Server> {
        let (poll, mut listener) = (Poll::new()?, TcpListener::bind(address)?);
        let datagrams = std::net::UdpSocket::bind(address)?;
        datagrams.set_nonblocking(true)?;
        SockRef::from(&datagrams).set_recv_buffer_size(DATAGRAM_BUFFER_BYTES)?;
        let mut datagrams = UdpSocket::from_std(datagrams);
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        poll.registry().register(&mut datagrams, DATAGRAMS, Interest::READABLE)?;
        let parser = Parser::of_syslog(clock_of_now());
        Ok(Server {
            poll,
            listener,
            datagrams,
            connections: BTreeMap::new(),
            most_connections: config.connections,
            last_token: DATAGRAMS,
            allowed: config.networks()?,
            receiver: Receiver { inlet: inlet.clone(), parser, key: config.key()? },
            buffer: vec![0; 1 << 16],
        })
    }

    fn serve(&mut self) -> io::Result<std::convert::Infallible> {
        // A socket is announced once, and then stays here until it has no more.
        let (mut events, mut ready) = (Events::with_capacity(1024), BTreeSet::new());
        loop {
            match self.poll.poll(&mut events, (!ready.is_empty()).then_some(Duration::ZERO)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => ready.extend(events.iter().map(|event| event.token())),
            }
            self.receiver.parser.clock = clock_of_now();
            ready.retain(|&token| match token {
                LISTENER => (0..TURN).all(|_| self.accept().is_ok()),
                DATAGRAMS => (0..TURN).all(|_| self.receive().is_ok()),
                _ => self.read(token),
            });
        }
    }

    fn admits(&self, peer: SocketAddr) -> bool {
        let is_allowed = self.allowed.iter().any(|it| it.contains(&peer.ip().to_canonical()));
        if !is_allowed {
            self.receiver.inlet.refuse();
        }
        is_allowed
    }

    fn receive(&mut self) -> io::Result<()> {
        let (length, peer) = self.datagrams.recv_from(&mut self.buffer)?;
        if self.admits(peer) {
            self.receiver.take((length <= LONGEST_LINE).then(|| &self.buffer[..length]), peer.ip());
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        let (mut stream, peer) = self.listener.accept()?;
        if !self.admits(peer) {
            return Ok(());
        }
        if self.connections.len() >= self.most_connections {
            self.receiver.inlet.refuse();
            // Anyone can open connections, so those without the key make way.
            let keyless = self.connections.iter().find(|(_, it)| !it.has_shown_key);
            let Some((&oldest, _)) = keyless else { return Ok(()) };
            self.connections.remove(&oldest);
        }
        // Or a node that crashed would hold its place for good.
        SockRef::from(&stream).set_keepalive(true).ok();
        self.last_token.0 += 1;
        self.poll.registry().register(&mut stream, self.last_token, Interest::READABLE)?;
        let (peer, splitter) = (peer.ip(), Splitter::new(Framing::Tcp));
        let connection = Connection { stream, peer, splitter, has_shown_key: false };
        self.connections.insert(self.last_token, connection);
        Ok(())
    }

    /// Whether there may be more.
    fn read(&mut self, token: Token) -> bool {
        let Some(connection) = self.connections.get_mut(&token) else { return false };
        let Connection { stream, peer, splitter, has_shown_key } = connection;
        let mut take = |line: Option<&[u8]>| *has_shown_key |= self.receiver.take(line, *peer);
        match stream.read(&mut self.buffer) {
            Ok(length @ 1..) => {
                splitter.feed(&self.buffer[..length], &mut take);
                true
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            _ => {
                splitter.finish(&mut take);
                self.connections.remove(&token);
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net};

    use super::*;
    use crate::{counts::Counts, inlet::Stream};

    const PATIENCE: Duration = Duration::from_secs(60);

    /// The addresses for TCP and UDP.
    fn serve(allow: &str, connections: usize) -> (Stream, [SocketAddr; 2]) {
        let config = Config { allow: vec![allow.into()], connections, ..Config::default() };
        let stream = Stream::new(1000);
        let mut server = Server::bind(([127, 0, 0, 1], 0).into(), &config, stream.inlet()).unwrap();
        server.receiver.key = Some("secret".into());
        let addresses = [server.listener.local_addr(), server.datagrams.local_addr()];
        thread::spawn(move || server.serve());
        (stream, addresses.map(Result::unwrap))
    }

    fn keyed(key: &str) -> String {
        format!("<3>1 - n1 kernel - - [scull@32473 key=\"{key}\"] hot\n")
    }

    #[test]
    fn bad_lines_are_counted_and_only_the_key_vouches() {
        let (stream, [tcp, udp]) = serve("127.0.0.0/8", 9);
        let bad = [&b"\xff\xfe\nwords\n"[..], &[b'x'; 40_000], b"\n"].concat();
        let lines = [bad, keyed("secreT").into(), keyed("secret").into()].concat();
        net::TcpStream::connect(tcp).unwrap().write_all(&lines).unwrap();
        assert_eq!([0; 2].map(|_| stream.next(PATIENCE).unwrap().vouched), [false, true]);

        let sender = net::UdpSocket::bind("127.0.0.1:0").unwrap();
        sender.send_to(b"<0>Jan  2 03:04:05 kernel: cold", udp).unwrap();
        let arrival = stream.next(PATIENCE).unwrap();
        assert_eq!(
            (&*arrival.host, &*arrival.message, arrival.vouched),
            ("127.0.0.1", "cold", false)
        );
        let counts =
            Counts { lines: 3, overlong: 1, undecodable: 1, no_layout: 1, ..Counts::default() };
        assert_eq!(stream.counts(), counts);
    }

    #[test]
    fn a_host_that_is_not_allowed_is_not_heard_even_with_the_key() {
        let (stream, [tcp, udp]) = serve("127.0.0.2", 9);
        let sender = net::UdpSocket::bind("127.0.0.1:0").unwrap();
        sender.send_to(keyed("secret").as_bytes(), udp).unwrap();
        assert_eq!(net::TcpStream::connect(tcp).unwrap().read(&mut [0]).unwrap(), 0);
        let sender = net::UdpSocket::bind("127.0.0.2:0").unwrap();
        sender.send_to(b"<3>1 - n2 a - - - heard", udp).unwrap();
        assert_eq!((&*stream.next(PATIENCE).unwrap().host, stream.counts().refused), ("n2", 2));
    }

    #[test]
    fn idle_connections_make_way_and_one_with_the_key_never_does() {
        let (stream, [tcp, _]) = serve("127.0.0.1", 2);
        let connect = || net::TcpStream::connect(tcp).unwrap();
        let speak = |mut connection: &net::TcpStream| {
            connection.write_all(keyed("secret").as_bytes()).unwrap();
            stream.next(PATIENCE).is_some()
        };
        let first = connect();
        assert!(speak(&first));
        let (_idle, last) = ([0; 5].map(|_| connect()), connect());
        assert!(speak(&last) && speak(&first));
        assert_eq!(stream.counts().refused, 5);
    }
}
