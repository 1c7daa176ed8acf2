//! A free port for a server that another process will start.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use socket2::{Domain, Socket, Type};

/// While this lasts, the kernel gives the TCP port to nobody who asks for a free one. A server
/// that names it and sets `SO_REUSEADDR`, as nearly all do, can still listen on it.
pub struct ReservedPort {
    /// The port, on loopback.
    pub address: SocketAddr,
    _holder: Socket,
}

impl ReservedPort {
    /// One that is free on every IPv4 address of this machine. Nothing listens on it yet.
    pub fn new() -> io::Result<ReservedPort> {
        let holder = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        holder.set_reuse_address(true)?;
        holder.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into())?;
        let bound = holder.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(ReservedPort { address: (Ipv4Addr::LOCALHOST, bound.port()).into(), _holder: holder })
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn it_is_taken_and_silent_until_its_server_listens() {
        let port = ReservedPort::new().unwrap();
        let other = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        assert_eq!(other.bind(&port.address.into()).unwrap_err().kind(), io::ErrorKind::AddrInUse);
        assert!(TcpStream::connect(port.address).is_err());

        let server = TcpListener::bind(port.address).unwrap();
        let client = TcpStream::connect(port.address).unwrap();
        assert_eq!(server.accept().unwrap().1, client.local_addr().unwrap());
    }
}
