//! A node's addresses, and the traffic that no process's counters show, because it goes past the
//! kernel or over UDP.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    time::Instant,
};

use itertools::Itertools;
use nix::{ifaddrs::getifaddrs, net::if_::InterfaceFlags};
use scull_progress::{Address, FabricDevice, Network};

use crate::{
    sockets::hash_of,
    sysfs::{find, name_of, text},
    timeout::{Subject, Timeouts},
};

const MOST_ADDRESSES: usize = 32;
/// The names that drivers give a port's counts of packets. The first set that a port has is used.
const PACKET_COUNTERS: [&[&str]; 4] = [
    &["hw_counters/tx_pkts", "hw_counters/rx_pkts"],
    &["counters/port_xmit_packets", "counters/port_rcv_packets"],
    // These are Intel's irdma, and then rdma_rxe.
    &[
        "hw_counters/ip4OutPkts",
        "hw_counters/ip4InPkts",
        "hw_counters/ip6OutPkts",
        "hw_counters/ip6InPkts",
    ],
    &["hw_counters/sent_pkts", "hw_counters/rcvd_pkts"],
];
const SLINGSHOT_TRAFFIC_CLASSES: u32 = 8;

/// One RDMA device. Nothing says for which job it has carried its packets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device {
    pub name: String,
    /// The paths under /dev by which a process opens it.
    pub files: Vec<String>,
    /// It is `None` if a port that is up has no counters.
    pub packets: Option<u64>,
    /// Whether the kernel itself plays the device. Only then are the queues that a process maps from
    /// it ordinary memory, and all of that process's queues.
    pub is_software: bool,
}

/// Follows a node's network from look to look.
#[derive(Default)]
pub struct NetworkMeter {
    /// As they were at the latest look.
    pub devices: Vec<Device>,
    datagrams: Option<(Instant, u64)>,
}

impl NetworkMeter {
    /// What it has carried since the last call.
    pub fn read(&mut self, timeouts: &mut Timeouts) -> Network {
        let devices = timeouts.one(Subject::Fabric, || devices(Path::new("/sys")));
        let earlier = std::mem::replace(&mut self.devices, devices.unwrap_or_default());
        // A few of MPI's transports use UDP.
        let datagrams = procfs::net::snmp().map_or(0, |counters| counters.udp_in_datagrams);
        let before = self.datagrams.replace((Instant::now(), datagrams));
        let seconds = before.map(|(at, _)| at.elapsed().as_secs_f32());
        let per_s = |now: u64, then: u64| Some(now.abs_diff(then) as f32 / seconds?);
        let fabric = self.devices.iter().map(|device| {
            let then =
                earlier.iter().find(|same| same.name == device.name).and_then(|same| same.packets);
            let packets_per_s = device.packets.zip(then).and_then(|(now, then)| per_s(now, then));
            FabricDevice { files: device.files.clone(), packets_per_s }
        });
        Network {
            fabric: fabric.collect(),
            datagrams_per_s: before.and_then(|(_, then)| per_s(datagrams, then)).unwrap_or(0.0),
            addresses: addresses(),
        }
    }

    /// The paths under /dev whose mappings hold a process's queues.
    pub fn files_with_queues(&self) -> Vec<String> {
        let software = self.devices.iter().filter(|device| device.is_software);
        software.flat_map(|device| device.files.clone()).collect()
    }
}

/// From under a root such as `/sys`.
fn devices(sys: &Path) -> Vec<Device> {
    let verbs = find(sys, "class/infiniband_verbs/uverbs*");
    let verbs =
        verbs.map(|file| (text(file.join("ibdev")), format!("infiniband/{}", name_of(&file))));
    let mut verbs = verbs.into_group_map();
    let with_verbs = |folder: PathBuf| {
        let name = name_of(&folder);
        let ports =
            find(&folder, "ports/*").filter(|port| !text(port.join("state")).contains("DOWN"));
        let of_port = |port: PathBuf| {
            PACKET_COUNTERS.iter().find_map(|names| total(names.iter().map(|name| port.join(name))))
        };
        // Omni-Path's own interface is a file that has the device's name.
        let files = verbs.remove(&name).into_iter().flatten().chain([name.clone()]).collect();
        let packets = ports.map(of_port).fold_options(0, u64::wrapping_add);
        Device { name, files, packets, is_software: folder.join("parent").exists() }
    };
    let slingshot = |folder: PathBuf| {
        let names = ["sent", "recv"].into_iter().cartesian_product(0..SLINGSHOT_TRAFFIC_CLASSES);
        let counters = names.map(|(way, class)| {
            folder.join(format!("device/telemetry/hni_pkts_{way}_by_tc_{class}"))
        });
        let name = name_of(&folder);
        Device { files: vec![name.clone()], name, packets: total(counters), is_software: false }
    };
    let with_verbs = find(sys, "class/infiniband/*").map(with_verbs);
    with_verbs.chain(find(sys, "class/cxi/cxi*").map(slingshot)).collect()
}

/// Slingshot writes a counter as `value@seconds`. A 32-bit counter that is full stays at its top.
fn total(counters: impl Iterator<Item = PathBuf>) -> Option<u64> {
    let count = |counter| text(counter).split('@').next()?.parse::<u64>().ok();
    let mut counts =
        counters.map(|counter| count(counter).filter(|&count| count != u64::from(u32::MAX)));
    counts.fold_options(0, u64::wrapping_add)
}

fn addresses() -> Vec<Address> {
    let all = getifaddrs().into_iter().flatten().filter_map(|interface| {
        let address = interface.address?;
        let ipv6 = address.as_sockaddr_in6().map(|address| address.ip());
        let ipv6 = ipv6.filter(|ip| !ip.is_unicast_link_local()).map(IpAddr::from);
        let ip = address.as_sockaddr_in().map(|address| address.ip().into()).or(ipv6)?;
        let is_up = interface.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING);
        (!ip.is_loopback()).then(|| Address { host: hash_of(ip), is_up })
    });
    all.take(MOST_ADDRESSES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::write;

    #[test]
    fn each_device_has_its_own_count_and_a_missing_or_full_counter_gives_none() {
        let sys = tempfile::tempdir().unwrap();
        let port = |device: &str, files: &[_]| {
            write(sys.path(), &format!("class/infiniband/{device}/ports/1"), files)
        };
        let standard = |received| {
            [("counters/port_xmit_packets", "5\n"), ("counters/port_rcv_packets", received)]
        };
        port("down0", &[("state", "1: DOWN\n")]);
        port("full0", &standard("4294967295\n"));
        port("irdma0", &PACKET_COUNTERS[2].iter().map(|&name| (name, "2\n")).collect_vec());
        port("mlx5_0", &standard("7\n"));
        port("other0", &[("state", "4: ACTIVE\n")]);
        write(sys.path(), "class/infiniband_verbs/uverbs3", &[("ibdev", "mlx5_0\n")]);
        for (way, class) in ["sent", "recv"].iter().cartesian_product(0..8) {
            let counter = format!("hni_pkts_{way}_by_tc_{class}");
            write(
                sys.path(),
                "class/cxi/cxi0/device/telemetry",
                &[(&counter, "10@1700000000.25\n")],
            );
        }
        let devices = devices(sys.path());
        let counts = devices.iter().map(|device| (&*device.name, device.packets)).collect_vec();
        let expected = [
            ("down0", Some(0)),
            ("full0", None),
            ("irdma0", Some(8)),
            ("mlx5_0", Some(12)),
            ("other0", None),
            ("cxi0", Some(160)),
        ];
        assert_eq!(counts, expected);
        assert_eq!([&devices[3].files[0], &devices[5].files[0]], ["infiniband/uverbs3", "cxi0"]);
    }
}
