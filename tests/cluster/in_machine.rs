//! What needs RDMA in software, or netem. `scripts/test machines` runs these in a virtual machine.

use scull_tests::{Agent, Cluster};

use crate::{
    hangs::QUICK,
    hosts::{self, assert_progresses},
};

const ADD_DEVICE: &str = "ip link add port up type veth peer far; ip link set far up
    ip address add 203.0.113.1/24 dev port; rdma link add rxe0 type rxe netdev port";
/// rdma_rxe writes the header of a datagram otherwise than UCX expects.
const ONLY_RDMA: &str = "export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 \
    UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n";
const OPEN_MPI: &str = "OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self OMPI_MCA_opal_common_ucx_tls=any \
    OMPI_MCA_opal_common_ucx_devices=any srun --mpi=pmix ../scratch/ranks";

#[test]
#[ignore = "needs rdma_rxe"]
fn over_rdma_a_hang_beside_other_traffic_is_stopped_and_tiny_or_one_sided_messages_are_work() {
    let cluster = Cluster::start();
    cluster.run("root", &format!("{ADD_DEVICE}; chmod 666 /dev/infiniband/*"));
    cluster.compile("mpicc.openmpi -g -O2 -pthread", "hangs/ranks.c", "ranks");
    let agent = Agent::enforcing(&cluster, QUICK);
    agent.start_probe("");
    let start = |mode| {
        let job = cluster.submit("alice", "-N2", &format!("{ONLY_RDMA}\n{OPEN_MPI} {mode}"));
        job.wait_for_output("rank 1 begins");
        job
    };
    for mode in ["allreduce", "pingpong", "put", "get"] {
        let job = start(mode);
        assert_progresses(&agent, &job, 3);
        cluster.run("alice", &format!("scancel {}", job.id));
    }

    let traffic = "ib_write_bw --run_infinitely --size 1024 --rate_limit 2000 --rate_units p --rate_limit_type SW --burst_size 8";
    let other = cluster.submit(
        "bob",
        "-w n8 -n2",
        &format!("{traffic} & until {traffic} 127.0.0.1; do sleep 1; done"),
    );
    let packets = || {
        cluster
            .run("root", "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
            .parse::<i64>()
            .unwrap()
    };
    agent.wait_for_progress("bob", &other, "progressing");
    let hung = start("recv");
    let (began, before) = (cluster.clock(), packets());
    assert_eq!(hung.ending(), "CANCELLED");
    let per_s = (packets() - before) / (cluster.clock() - began);
    assert!(
        per_s > 500 && hung.output().contains("2 ranks are waiting in MPI_Recv"),
        "{per_s} {}",
        hung.output()
    );
    cluster.run("bob", &format!("scancel {}", other.id));

    // It spins on its own memory, which a program outside the job writes to until that is stopped.
    let server = cluster.submit("carol", "", "ib_write_lat --port 18600 --iters 5000000");
    cluster.spawn(
        "dave",
        "sh -c 'until ib_write_lat --port 18600 --iters 5000000 127.0.0.1; do sleep 1; done'",
    );
    server.wait_until_running();
    let before = packets();
    scull_tests::wait_until("their exchange", || packets() > before + 5000);
    cluster.run("dave", "kill -STOP $(pgrep --uid dave --exact ib_write_lat)");
    agent.wait_for_progress("carol", &server, "idle");
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
}

#[test]
#[ignore = "needs netem"]
fn a_link_that_delays_each_packet_by_a_second_and_loses_a_tenth_still_carries_work() {
    let cluster = Cluster::start_with(&["--hosts"]);
    let agent = hosts::site(&cluster);
    let job = hosts::start(&cluster, "1-2", "allreduce");
    for node in ["n1", "n2"] {
        cluster.run(
            "root",
            &format!("/usr/sbin/tc qdisc add dev {node}-fabric root netem delay 1s loss 10%"),
        );
    }
    assert_progresses(&agent, &job, 10);
}
