//! What the probe measures of a node's network, and of a process's use of it.

use serde::{Deserialize, Serialize};

use crate::Holders;

/// A node's addresses, and its traffic that no process's counters show.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// Its RDMA devices.
    pub fabric: Vec<FabricDevice>,
    /// The UDP datagrams that it receives in a second.
    pub datagrams_per_s: f32,
    /// The addresses at which other hosts reach it.
    pub addresses: Vec<Address>,
}

/// One RDMA device, which all of a node's jobs and its file systems may share.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FabricDevice {
    /// The paths under /dev by which a process opens it.
    pub files: Vec<String>,
    /// The packets a second on its ports. It is `None` if they can't be counted.
    pub packets_per_s: Option<f32>,
}

/// A process's work and completion queues on one RDMA device.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queues {
    /// The device's path under /dev.
    pub file: String,
    /// Whether any byte of them has changed since the closer look before.
    pub have_changed: bool,
}

/// One of a node's IP addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// A hash of it.
    pub host: u64,
    /// Whether its interface is up, and has a carrier.
    pub is_up: bool,
}

/// One TCP connection.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    /// Who has the other end.
    pub peer: Holders,
    /// The port of the other end.
    pub port: u16,
    /// Whether the other end is on this node, and belongs to another user or to Slurm.
    pub is_system: bool,
    /// It is `None` unless the kernel is sending something again, for want of an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resending: Option<Resending>,
}

/// The kernel's tries to get an answer from another host.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Resending {
    /// How many have gone unanswered in a row.
    pub tries: u8,
    /// The hashes of this end's address and of the other's.
    pub hosts: [u64; 2],
}

/// A connection to another host that delivers nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    /// As [`Holders::link`] gives it.
    pub link: u64,
    /// The hashes of this end's address and of the other's.
    pub hosts: [u64; 2],
}

/// Those of a process's TCP connections that have carried as much as each other.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// How many they are.
    pub connections: u32,
    /// The segments of new data on each, since the closer look before.
    pub segments: u64,
}
