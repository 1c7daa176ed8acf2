//! What the agent tells systemd. packaging/test runs the unit under a real one.

use std::{os::unix::net::UnixDatagram, time::Duration};

use scull_tests::{Agent, Cluster, wait_for};

fn next_notice(socket: &UnixDatagram) -> Option<String> {
    let mut notice = [0; 256];
    let length = socket.recv(&mut notice).ok()?;
    Some(String::from_utf8_lossy(&notice[..length]).trim().to_owned())
}

#[test]
fn the_agent_says_when_it_is_ready_and_feeds_the_watchdog_while_slurm_hangs() {
    let cluster = Cluster::shared();
    let socket = UnixDatagram::bind(cluster.path("home/scratch/notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let expect = |wanted: &str| assert_eq!(wait_for(wanted, || next_notice(&socket)), wanted);
    cluster.run("root", "chmod 777 home/scratch/notify");
    // This squeue is stuck for as long as the file `slow` is there.
    cluster.write("home/scratch/squeue", "#!/bin/sh\nwhile [ -e slow ]; do touch stuck; sleep 0.2; done\nexec /usr/bin/squeue \"$@\"");
    cluster.run("root", "chmod 755 home/scratch/squeue");
    let notify = "export NOTIFY_SOCKET=$HOME/../scratch/notify PATH=$HOME/../scratch:$PATH";
    cluster.write("home/slurm/agent.env", notify);
    let agent = Agent::configure(&cluster, "slurm.timeout = \"1h\"");
    agent.spawn();
    expect("READY=1");
    expect("WATCHDOG=1");

    cluster.write("home/slurm/slow", "");
    wait_for("squeue to hang", || cluster.path("home/slurm/stuck").exists().then_some(()));
    socket.set_nonblocking(true).unwrap();
    while next_notice(&socket).is_some() {}
    (0..3).for_each(|_| expect("WATCHDOG=1"));

    cluster.run("slurm", "rm slow");
    agent.signal("TERM");
    wait_for("STOPPING=1", || next_notice(&socket).filter(|notice| notice == "STOPPING=1"));
}
