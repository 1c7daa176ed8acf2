//! The node's TCP and Unix sockets as the kernel lists them: who is connected to whom, and how
//! much has been sent. `send` and `recv` show in no process's own counters.

use std::{
    collections::HashMap,
    fs,
    hash::Hasher,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use itertools::Itertools;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_ESTABLISHED, TCP_LISTEN},
    inet::{self, ExtensionFlags, InetRequest, InetResponse, SocketId, nlas::Nla},
    unix::{self, ShowFlags, UnixRequest},
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::process::{FDInfo, FDTarget, Process};
use scull_progress::EndKind;

/// Where `tcp_info` has the counts of segments with data, in and out.
const DATA_SEGMENTS: [usize; 2] = [152, 156];

/// Where a socket leads.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Peer {
    /// It listens, in this way.
    Listener(EndKind),
    /// To the socket of this node that has this inode.
    Local(u64),
    /// To another host. Both ends arrive at the same number.
    Link(u64),
    /// Nowhere that can be told.
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub struct Socket {
    pub peer: Peer,
    pub uid: Option<u32>,
    /// For an established TCP connection, the other end's port.
    pub port: Option<u16>,
    pub segments: u64,
}

/// By inode.
#[derive(Default)]
pub struct Sockets(pub HashMap<u64, Socket>);

impl Sockets {
    /// Those of the probe's own network namespace.
    pub fn read() -> Sockets {
        let request = |(family, socket_id)| {
            let states = inet::StateFlags::ESTABLISHED | inet::StateFlags::LISTEN;
            let (protocol, extensions) = (IPPROTO_TCP, ExtensionFlags::INFO);
            SockDiagMessage::InetRequest(InetRequest {
                family,
                protocol,
                extensions,
                states,
                socket_id,
            })
        };
        let mut tcp = Vec::new();
        let mut all = HashMap::new();
        let families = [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())];
        let unix = SockDiagMessage::UnixRequest(UnixRequest {
            state_flags: unix::StateFlags::all(),
            inode: 0,
            show_flags: ShowFlags::PEER,
            cookie: [0xff; 8],
        });
        for request in families.map(request).into_iter().chain([unix]) {
            // A kernel may lack any of them. Their sockets are then unknown.
            dump(request, |reply| match reply {
                SockDiagMessage::InetResponse(socket) => tcp.push(Tcp::of(&socket)),
                SockDiagMessage::UnixResponse(socket) => {
                    let peer = match socket.peer().filter(|&inode| inode != 0) {
                        _ if socket.header.state == TCP_LISTEN => {
                            Peer::Listener(EndKind::UnixListener)
                        }
                        peer => peer.map_or(Peer::Unknown, |inode| Peer::Local(inode.into())),
                    };
                    all.insert(
                        socket.header.inode.into(),
                        Socket { peer, uid: None, port: None, segments: 0 },
                    );
                }
                _ => {}
            });
        }
        let listeners = tcp.iter().filter(|one| !one.is_established);
        let listeners = listeners.map(|one| (one.near, one.inode)).into_group_map();
        // A connection that has yet to be accepted has no inode, and belongs to its listener.
        let listener_of = |near: SocketAddr| {
            let hosts = [near.ip(), Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
            let found =
                hosts.into_iter().find_map(|host| listeners.get(&(host, near.port()).into()));
            found?.iter().copied().exactly_one().ok()
        };
        let inode_of =
            |one: &Tcp| if one.inode == 0 { listener_of(one.near) } else { Some(one.inode) };
        let inodes: HashMap<_, _> =
            tcp.iter().map(|one| ((one.near, one.far), inode_of(one).unwrap_or(0))).collect();
        all.extend(tcp.iter().map(|one| (one.inode, one.socket(inodes.get(&(one.far, one.near))))));
        Sockets(all)
    }

    /// A process's total. Where its sockets can't be told apart, that of its whole network namespace.
    pub fn segments_of(&self, pid: i32) -> u64 {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        if namespace("self") != namespace(&pid.to_string()) || self.0.is_empty() {
            return Process::new(pid)
                .and_then(|process| process.snmp())
                .map_or(0, |snmp| snmp.tcp_in_segs);
        }
        socket_inodes(pid)
            .iter()
            .filter_map(|inode| self.0.get(inode))
            .map(|one| one.segments)
            .sum()
    }
}

struct Tcp {
    inode: u64,
    uid: u32,
    is_established: bool,
    near: SocketAddr,
    far: SocketAddr,
    segments: u64,
}

impl Tcp {
    fn of(socket: &InetResponse) -> Tcp {
        let id = &socket.header.socket_id;
        let address = |host: IpAddr, port| SocketAddr::new(host.to_canonical(), port);
        let segments = socket.nlas.iter().find_map(|fact| {
            let Nla::TcpInfo(info) = fact else { return None };
            let count = |at| Some(u64::from(u32::from_ne_bytes(*info.get(at..)?.first_chunk()?)));
            Some(count(DATA_SEGMENTS[0])? + count(DATA_SEGMENTS[1])?)
        });
        Tcp {
            inode: socket.header.inode.into(),
            uid: socket.header.uid,
            is_established: socket.header.state == TCP_ESTABLISHED,
            near: address(id.source_address, id.source_port),
            far: address(id.destination_address, id.destination_port),
            segments: segments.unwrap_or(0),
        }
    }

    fn socket(&self, local_peer: Option<&u64>) -> Socket {
        let peer = match local_peer {
            _ if !self.is_established && self.near.ip().is_loopback() => {
                Peer::Listener(EndKind::LocalListener)
            }
            _ if !self.is_established => Peer::Listener(EndKind::Listener),
            Some(&inode) => Peer::Local(inode),
            None if self.far.ip().is_loopback() => Peer::Unknown,
            None => Peer::Link(link(self.near, self.far)),
        };
        let port = self.is_established.then_some(self.far.port());
        Socket { peer, uid: Some(self.uid), port, segments: self.segments }
    }
}

/// It is the same at both ends, on any machine, and doesn't give the addresses away.
fn link(near: SocketAddr, far: SocketAddr) -> u64 {
    let mut hasher = siphasher::sip::SipHasher::new();
    hasher.write(format!("{} {}", near.min(far), near.max(far)).as_bytes());
    hasher.finish()
}

pub fn descriptors(pid: i32) -> impl Iterator<Item = FDInfo> {
    Process::new(pid).and_then(|process| process.fd()).into_iter().flatten().flatten()
}

pub fn socket_inodes(pid: i32) -> Vec<u64> {
    let inode = |descriptor: FDInfo| match descriptor.target {
        FDTarget::Socket(inode) => Some(inode),
        _ => None,
    };
    descriptors(pid).filter_map(inode).collect()
}

fn dump(request: SockDiagMessage, mut take: impl FnMut(SockDiagMessage)) -> Option<()> {
    let mut message = NetlinkMessage::from(request);
    message.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    let socket = netlink_sys::Socket::new(NETLINK_SOCK_DIAG).ok()?;
    socket.send(&bytes, 0).ok()?;
    loop {
        let (bytes, _) = socket.recv_from_full().ok()?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let reply = NetlinkMessage::<SockDiagMessage>::deserialize(rest).ok()?;
            rest = rest.get(reply.header.length as usize..)?;
            let NetlinkPayload::InnerMessage(socket) = reply.payload else { return Some(()) };
            take(socket);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{TcpListener, TcpStream},
        os::fd::AsFd,
    };

    use super::*;

    #[test]
    fn a_processs_own_tcp_segments_are_counted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut far = listener.accept().unwrap().0;
        let segments = || Sockets::read().segments_of(std::process::id() as i32);
        let before = segments();
        for _ in 0..50 {
            near.write_all(b"x").and_then(|()| far.read_exact(&mut [0])).unwrap();
        }
        assert!(segments() - before >= 50);
    }

    #[test]
    fn a_connection_that_was_never_accepted_leads_to_its_listener() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let inode = |socket: &dyn AsFd| nix::sys::stat::fstat(socket).unwrap().st_ino;
        assert_eq!(Sockets::read().0[&inode(&near)].peer, Peer::Local(inode(&listener)));
    }

    #[test]
    fn both_ends_of_a_connection_have_the_same_link_and_no_other_has() {
        let [a, b, c] = ["192.0.2.1:5000", "192.0.2.2:1025", "192.0.2.2:1026"]
            .map(|text| text.parse().unwrap());
        assert!(link(a, b) == link(b, a) && link(a, b) != link(a, c));
    }
}
