//! Hangs are found, with their lines, in real containers whose files only the job can see.

use scull_tests::{Agent, Cluster, repository};

use crate::hangs::{QUICK, turn};

/// UCX's shared memory needs to find its peer's process id, which another PID namespace hides.
const ENVIRONMENT: &str =
    "export PATH=$PATH:/var/tmp/scull-apptainer/bin UCX_TLS=tcp,self UCX_NET_DEVICES=lo";

/// Leaves the image's files in `home/scratch/image`, and nowhere else.
fn site(cluster: &Cluster) -> Agent<'_> {
    let programs = repository().join("tests/programs/hangs");
    cluster.compile("mpicc.mpich -g -O2 -pthread", "hangs/ranks.c", "ranks");
    cluster.compile("cc -g -pthread", "hangs/locked.c", "locked");
    let build =
        format!("{0}/build-image.sh image ranks locked {0}/full_pipe.py", programs.display());
    cluster.run("root", &format!("cd home/scratch && {build} && rm ranks locked"));
    // On a machine with no udev, FUSE is root's alone. The cluster has its own mounts, so it gets a file of its own.
    cluster.run("root", "[[ $(stat -c %a /dev/fuse) == 666 ]] || { mknod -m 666 spool/fuse c 10 229 && mount --bind spool/fuse /dev/fuse; }");
    let agent = Agent::enforcing(cluster, QUICK);
    agent.start_probe("");
    agent
}

#[test]
fn hangs_in_apptainer_are_stopped_for_root_and_for_users_and_a_serial_phase_is_not() {
    let cluster = Cluster::shared();
    let agent = site(&cluster);
    let build = "apptainer --silent build --mksquashfs-args -noD image.sif image && rm -r image";
    cluster.run("root", &format!("{ENVIRONMENT}; cd home/scratch && {build}"));
    let image = cluster.path("home/scratch/image.sif");
    let submit = |user, options, launcher: &str, command: &str| {
        let run = format!("apptainer --silent exec --userns --pid {} {command}", image.display());
        cluster.submit(user, options, &format!("{ENVIRONMENT}\n{launcher} {run}"))
    };
    cluster.run("root", "mkdir home/root");
    let of_root = submit("root", "", "", "/opt/locked");
    let in_python = submit("carol", "", "srun", "python3 /opt/full_pipe.py");
    let _turn = turn();
    let serial = submit("alice", "-N2", "srun --mpi=pmi2", "/opt/ranks serial");
    serial.wait_for_output("rank 1 begins serial");
    let with_mpi = submit("bob", "-N2", "srun --mpi=pmi2", "/opt/ranks recv");

    let told = [
        (&of_root, "is waiting for a lock, at locked.c:7"),
        (&in_python, "is waiting for it to exit, at full_pipe.py:6"),
        (&with_mpi, "2 ranks are waiting in MPI_Recv, at ranks.c:"),
    ];
    for (job, words) in told {
        assert_eq!(job.ending(), "CANCELLED", "{}", job.output());
        assert!(job.output().contains(words), "{}", job.output());
    }
    agent.wait_for_progress("alice", &serial, "progressing");
    assert!(!serial.output().contains("scull:"), "{}", serial.output());
}

#[test]
fn a_hang_in_charliecloud_is_stopped_and_a_sleep_there_is_idle() {
    let cluster = Cluster::shared();
    let agent = site(&cluster);
    cluster
        .run("root", "cd home/scratch && mksquashfs image image.sqfs -quiet -noD && rm -r image");
    let run = "mkdir mounted; ch-run --mount $HOME/mounted ../scratch/image.sqfs --";
    let sleeper = cluster.submit("alice", "", &format!("{run} sleep 600"));
    agent.wait_for_progress("alice", &sleeper, "idle");
    let hung = cluster.submit("bob", "", &format!("{run} /opt/locked"));
    assert_eq!(hung.ending(), "CANCELLED", "{}", hung.output());
    assert!(hung.output().contains("is waiting for a lock, at locked.c:7"), "{}", hung.output());
    assert_eq!(agent.jobs_to_stop(), [hung.id.as_str()]);
}
