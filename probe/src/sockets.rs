//! The node's TCP and Unix sockets as the kernel lists them: who is connected to whom, and how
//! much has been sent. `send` and `recv` show in no process's own counters.

use std::{
    collections::HashMap,
    fmt::Display,
    hash::Hasher,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use itertools::Itertools;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_LISTEN},
    inet::{self, ExtensionFlags, InetRequest, InetResponse, SocketId, nlas::Nla},
    unix::{self, ShowFlags, UnixRequest},
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use procfs::process::{FDInfo, FDTarget, Process};
use scull_progress::{Cut, EndKind, Resending};

use crate::traffic::Carried;

// These are the places of fields in the kernel's `tcp_info`.
const RETRANSMITS: usize = 2;
const PROBES: usize = 3;
const TOTAL_RETRANSMITS: usize = 100;
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;
const DATA_SEGMENTS_IN: usize = 152;
const DATA_SEGMENTS_OUT: usize = 156;
const SEGMENTS_OUT_OF_ORDER: usize = 224;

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
    /// For a TCP connection, the other end's port.
    pub port: Option<u16>,
    pub carried: Carried,
    pub resending: Option<Resending>,
    /// For a connection to another host, its two ends.
    pub ends: Option<Cut>,
}

/// By inode.
#[derive(Default)]
pub struct Sockets(pub HashMap<u64, Socket>);

impl Sockets {
    /// Those of the probe's own network namespace.
    pub fn read() -> Sockets {
        let (mut tcp, mut all) = (Vec::new(), HashMap::new());
        let states =
            inet::StateFlags::ESTABLISHED | inet::StateFlags::SYN_SENT | inet::StateFlags::LISTEN;
        for request in requests(states, unix::StateFlags::all()) {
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
                        Socket {
                            peer,
                            uid: None,
                            port: None,
                            carried: Carried::default(),
                            resending: None,
                            ends: None,
                        },
                    );
                }
                _ => {}
            });
        }
        let listeners = tcp.iter().filter(|one| one.is_listener);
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
}

struct Tcp {
    inode: u64,
    uid: u32,
    is_listener: bool,
    near: SocketAddr,
    far: SocketAddr,
    carried: Carried,
    /// How many times in a row the kernel has sent something, and had no answer.
    tries: u8,
}

impl Tcp {
    fn of(socket: &InetResponse) -> Tcp {
        let id = &socket.header.socket_id;
        let address = |host: IpAddr, port| SocketAddr::new(host.to_canonical(), port);
        let info = socket.nlas.iter().find_map(|fact| match fact {
            Nla::TcpInfo(info) => Some(&info[..]),
            _ => None,
        });
        let field = |at: usize| info.and_then(|info| info.get(at..)).unwrap_or_default();
        let byte = |at| field(at).first().copied().unwrap_or(0);
        let count = |at| field(at).first_chunk().map_or(0, |&bytes| u32::from_ne_bytes(bytes));
        let bytes = |at| field(at).first_chunk().map_or(0, |&bytes| u64::from_ne_bytes(bytes));
        Tcp {
            inode: socket.header.inode.into(),
            uid: socket.header.uid,
            is_listener: socket.header.state == TCP_LISTEN,
            near: address(id.source_address, id.source_port),
            far: address(id.destination_address, id.destination_port),
            carried: Carried {
                segments_in: count(DATA_SEGMENTS_IN),
                segments_out: count(DATA_SEGMENTS_OUT),
                segments_resent: count(TOTAL_RETRANSMITS),
                bytes_received: bytes(BYTES_RECEIVED),
                bytes_delivered: bytes(BYTES_ACKED),
                bytes_waiting: socket.header.send_queue,
                bytes_unread: socket.header.recv_queue,
                segments_early: count(SEGMENTS_OUT_OF_ORDER),
            },
            // A full receiver is asked for room now and then, and its answer may be on its way.
            tries: byte(RETRANSMITS).max(byte(PROBES).saturating_sub(1)),
        }
    }

    fn socket(&self, local_peer: Option<&u64>) -> Socket {
        let peer = match local_peer {
            _ if self.is_listener && self.near.ip().is_loopback() => {
                Peer::Listener(EndKind::LocalListener)
            }
            _ if self.is_listener => Peer::Listener(EndKind::Listener),
            Some(&inode) => Peer::Local(inode),
            None if self.far.ip().is_loopback() => Peer::Unknown,
            None => Peer::Link(link(self.near, self.far)),
        };
        let port = (!self.is_listener).then_some(self.far.port());
        let hosts = || [self.near.ip(), self.far.ip()].map(hash_of);
        let resending = (self.tries > 0 && matches!(peer, Peer::Link(_)))
            .then(|| Resending { tries: self.tries, hosts: hosts() });
        let ends =
            if let Peer::Link(link) = peer { Some(Cut { link, hosts: hosts() }) } else { None };
        Socket { peer, uid: Some(self.uid), port, carried: self.carried, resending, ends }
    }
}

/// It is the same at both ends.
fn link(near: SocketAddr, far: SocketAddr) -> u64 {
    hash_of(format_args!("{} {}", near.min(far), near.max(far)))
}

/// It is the same on any machine, and keeps an address out of a report.
pub fn hash_of(address: impl Display) -> u64 {
    let mut hasher = siphasher::sip::SipHasher::new();
    hasher.write(address.to_string().as_bytes());
    hasher.finish()
}

/// Whether the kernel has the modules that list sockets. This asks for none of them.
pub fn can_list() -> bool {
    let requests = requests(inet::StateFlags::empty(), unix::StateFlags::empty());
    // A node may do without IPv6.
    requests.into_iter().take(2).all(|request| dump(request, drop).is_some())
}

/// For the TCP and Unix sockets that are in these states.
fn requests(states: inet::StateFlags, state_flags: unix::StateFlags) -> [SockDiagMessage; 3] {
    let tcp = |family, socket_id| {
        SockDiagMessage::InetRequest(InetRequest {
            family,
            protocol: IPPROTO_TCP,
            extensions: ExtensionFlags::INFO,
            states: inet::StateFlags::from_bits_retain(states.bits()),
            socket_id,
        })
    };
    let unix =
        UnixRequest { state_flags, inode: 0, show_flags: ShowFlags::PEER, cookie: [0xff; 8] };
    [
        SockDiagMessage::UnixRequest(unix),
        tcp(AF_INET, SocketId::new_v4()),
        tcp(AF_INET6, SocketId::new_v6()),
    ]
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
            match reply.payload {
                NetlinkPayload::InnerMessage(socket) => take(socket),
                NetlinkPayload::Done(done) if done.code == 0 => return Some(()),
                _ => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        net::{TcpListener, TcpStream},
        os::fd::AsFd,
    };

    use super::*;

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
