//! Traffic that no process's counters show, because it goes past the kernel or over UDP.

use std::{fs, path::Path};

/// What a node's RDMA ports have carried. Nothing says for which job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fabric {
    None,
    Unreadable,
    Packets(u64),
}

impl Fabric {
    /// From under a root such as `/sys`.
    pub fn read(sys: &Path) -> Fabric {
        let find = |pattern| {
            glob::glob(&sys.join(pattern).to_string_lossy()).into_iter().flatten().flatten()
        };
        let text = |path| fs::read_to_string(path).unwrap_or_default();
        let of_port = |port: std::path::PathBuf| {
            // A 32-bit counter stays at its top.
            let count = |name| {
                text(port.join(name))
                    .trim()
                    .parse::<u64>()
                    .ok()
                    .filter(|&it| it != u64::from(u32::MAX))
            };
            let both = |[sent, received]: [&'static str; 2]| {
                Some(count(sent)?.wrapping_add(count(received)?))
            };
            both(["hw_counters/tx_pkts", "hw_counters/rx_pkts"])
                .or_else(|| both(["counters/port_xmit_packets", "counters/port_rcv_packets"]))
        };
        let ports = find("class/infiniband/*/ports/*")
            .filter(|it| !text(it.join("state")).contains("DOWN"));
        match ports.map(of_port).collect::<Option<Vec<_>>>() {
            _ if find("class/cxi/*").next().is_some() => Fabric::Unreadable,
            None => Fabric::Unreadable,
            Some(counts) if counts.is_empty() => Fabric::None,
            Some(counts) => Fabric::Packets(counts.into_iter().fold(0, u64::wrapping_add)),
        }
    }
}

/// The datagrams that the node has received, for the few MPI transports that use UDP.
pub fn datagrams() -> u64 {
    procfs::net::snmp().map_or(0, |it| it.udp_in_datagrams)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_port_whose_counters_are_missing_or_full_makes_the_fabric_unreadable() {
        let sys = tempfile::tempdir().unwrap();
        let after = |file: &str, text: &str| {
            let path = sys.path().join("class/infiniband").join(file);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, text))
                .unwrap();
            Fabric::read(sys.path())
        };
        assert_eq!(after("mlx5_1/ports/1/state", "1: DOWN\n"), Fabric::None);
        assert_eq!(after("mlx5_0/ports/1/counters/port_xmit_packets", "5\n"), Fabric::Unreadable);
        assert_eq!(after("mlx5_0/ports/1/counters/port_rcv_packets", "7\n"), Fabric::Packets(12));
        assert_eq!(
            after("mlx5_0/ports/1/counters/port_rcv_packets", "4294967295\n"),
            Fabric::Unreadable
        );
    }
}
