//! Each node is a host with its own network and probe. The ranks talk over the interface `fabric`,
//! and Slurm and the probes over another.

use scull_tests::{Agent, Cluster, Job, wait_until};

use crate::hangs::{QUICK, turn};

const OPEN_MPI: &str =
    "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=fabric
    srun --mpi=pmix ../scratch/ranks";

pub fn site(cluster: &Cluster) -> Agent<'_> {
    cluster.compile("mpicc.openmpi -g -O2 -pthread", "hangs/ranks.c", "ranks");
    let agent = Agent::enforcing(cluster, QUICK);
    (1..=3).for_each(|node| agent.start_probe(&format!("on-node n{node}")));
    agent
}

pub fn start<'a>(cluster: &'a Cluster, nodes: &str, mode: &str) -> Job<'a> {
    let job = cluster.submit("alice", &format!("-w n[{nodes}]"), &format!("{OPEN_MPI} {mode}"));
    job.wait_for_output("rank 1 begins");
    job
}

/// Fails unless the job is progressing after each of so many ticks, and has been told nothing.
pub fn assert_progresses(agent: &Agent<'_>, job: &Job<'_>, ticks: usize) {
    agent.wait_for_progress("alice", job, "progressing");
    for _ in 0..ticks {
        agent.wait_for_tick();
        let said = agent.ask("alice", &format!("inspect {}", job.id)).stdout;
        assert!(said.contains("is making progress"), "{said}");
    }
    assert!(!job.output().contains("scull:"), "{}", job.output());
}

/// Waits until the ranks exchange messages as quickly as on a link that was never cut. Just after a
/// cut the kernel waits seconds between its tries, so another cut would take minutes to show.
fn wait_for_healthy_fabric(cluster: &Cluster) {
    wait_until("every connection on the fabric to deliver again", || {
        let sockets = cluster.run(
            "root",
            "for node in n1 n2 n3; do on-node $node ss --tcp --info dst 198.51.100.0/24; done",
        );
        let timeouts = sockets.split_whitespace().filter_map(|word| word.strip_prefix("rto:"));
        let longest_ms = timeouts.map(|ms| ms.parse::<f32>().unwrap()).reduce(f32::max);
        longest_ms.is_some_and(|ms| ms < 400.0)
    });
}

#[test]
fn open_mpi_across_hosts_is_stuck_in_a_deadlock_and_progressing_on_a_slow_link_that_drops_packets()
{
    let cluster = Cluster::start_with(&["--hosts"]);
    let agent = site(&cluster);
    let _turn = turn();
    let hung = start(&cluster, "1-3", "recv");
    assert_eq!(hung.ending(), "CANCELLED");
    assert!(
        hung.output().contains("3 ranks are waiting in MPI_Recv, at ranks.c:"),
        "{}",
        hung.output()
    );

    // One message takes an hour at this rate, and the queue is so short that much is dropped.
    cluster.run(
        "root",
        "/usr/sbin/tc qdisc add dev n2-fabric root tbf rate 32kbit burst 1600 limit 3000",
    );
    assert_progresses(&agent, &start(&cluster, "1-2", "large"), 6);
    let queue = cluster.run("root", "/usr/sbin/tc -statistics qdisc show dev n2-fabric");
    assert!(!queue.contains("dropped 0,"), "{queue}");
}

#[test]
fn open_mpi_on_a_cut_link_is_blocked_and_the_admin_is_told_the_node_and_it_goes_on_once_mended() {
    let cluster = Cluster::start_with(&["--hosts"]);
    let agent = site(&cluster);
    let _turn = turn();
    let job = start(&cluster, "1-3", "allreduce");
    let cuts = [
        ("down", "the network link of n3 is down"),
        // The switch drops all of its packets, and the node still has a carrier.
        ("nomaster", "n3"),
    ];
    for (cut, reason) in cuts {
        wait_for_healthy_fabric(&cluster);
        agent.wait_for_progress("alice", &job, "progressing");
        cluster.run("root", &format!("ip link set n3-fabric {cut}"));
        let answer = agent.wait_for_progress("alice", &job, "blocked");
        let suspects = answer["suspects"].as_array().unwrap();
        let suspect = suspects.iter().find(|suspect| suspect["node"] == "n3");
        assert!(
            suspect.is_some_and(|suspect| suspect["reason"].to_string().contains(reason)),
            "{answer}"
        );
        agent.wait_for_log(&format!("job {}; the network link of n3 is down", job.id));
        cluster.run("root", "ip link set n3-fabric up master fabric");
    }
    wait_for_healthy_fabric(&cluster);
    agent.wait_for_progress("alice", &job, "progressing");
    assert_eq!(agent.jobs_to_stop(), [""; 0]);
}
