//! Real programs through the whole path: a chain in a log, the signal, a requeue without the node,
//! and the answer of an undisturbed run.

use std::{env, fs};

use scull_tests::{
    Agent, Cluster, Job, Rsyslog,
    predicting::{CHAIN, predicting, wait_for_done},
    repository, wait_for, wait_until,
};

/// Both nodes are this machine, so the ranks talk over loopback and give way while they wait.
const LOOPBACK: &str = "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo \
                        OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1 GLOO_SOCKET_IFNAME=lo";

fn answer_of(job: &Job<'_>) -> String {
    assert_eq!(job.ending(), "COMPLETED", "{}", job.output());
    job.output().lines().find(|line| line.starts_with("answer ")).unwrap().to_owned()
}

/// An undisturbed run's answer, and a job whose first run has `$SLOW` at 1 and is too slow to finish.
fn answer_and_slow_twin<'a>(
    cluster: &'a Cluster,
    options: &str,
    script: &str,
) -> (String, Job<'a>) {
    let config = cluster.path("etc/scull-users.toml");
    let submit = |user, slow: &str| {
        let options = format!("-N2 --open-mode=append {options}");
        let setup = format!(
            "export SCULL_CONFIG={}; SLOW={slow}; cp ../scratch/*.[lp]* .",
            config.display()
        );
        cluster.submit(user, &options, &format!("{LOOPBACK}\n{setup}\n{script}"))
    };
    (answer_of(&submit("bob", "0")), submit("alice", "$((!SLURM_RESTART_COUNT))"))
}

/// Gives the job's output.
fn is_saved_and_moved(cluster: &Cluster, signal: &str, script: &str, once_it_runs: &str) -> String {
    let agent = predicting(cluster, "logs.drain = true\nlogs.requeue = true");
    let options = format!("--exclusive --requeue --scull-checkpoint={signal}@15");
    let (expected, job) = answer_and_slow_twin(cluster, &options, script);
    job.wait_for_output(once_it_runs);
    let nodes = || {
        cluster.run(
            "root",
            &format!("scontrol show hostnames $(sacct -nXP -o nodelist -j {})", job.id),
        )
    };
    let node = wait_for("its nodes", || {
        nodes().lines().nth(1).filter(|it| it.len() == 2).map(String::from)
    });
    Rsyslog::start(cluster, &node, "tcp").kernel_says(CHAIN);

    let requeue = wait_for_done(&agent, "requeue");
    assert!(
        requeue["reason"].as_str().unwrap().contains("it wrote its checkpoint in"),
        "{requeue}"
    );
    job.wait_for_output("answer ");
    assert_eq!(answer_of(&job), expected);
    assert!(!nodes().contains(&node));
    assert_eq!(agent.json("report")["checkpoints"]["written"], 1);
    assert!(agent.scull(&format!("explain {}", job.id)).contains("Nothing: it was requeued away"));
    job.output()
}

fn with_files(files: &[&str]) -> Cluster {
    let cluster = Cluster::start_with(&["--node-timeout", "300"]);
    for file in files.iter().map(|file| repository().join(file)) {
        fs::copy(&file, cluster.path("home/scratch").join(file.file_name().unwrap())).unwrap();
    }
    cluster
}

#[test]
fn lammps_goes_on_from_its_restart_file_to_the_same_energy() {
    let cluster = with_files(&["docs/examples/lammps.sh", "docs/examples/lammps.lmp"]);
    let script = "exec sh ../scratch/lammps.sh -var steps 6000 -var pause $((2 * SLOW))";
    let output = is_saved_and_moved(&cluster, "B:USR1", script, "TotEng");
    assert_eq!(output.matches("Created 864 atoms").count(), 1, "{output}");
}

#[test]
fn lammps_with_a_frozen_rank_is_requeued_and_goes_on_from_its_last_checkpoint() {
    let cluster = with_files(&["docs/examples/lammps.sh", "docs/examples/lammps.lmp"]);
    let settings = r#"
        power.source = "none"
        checkpoint.enabled = true
        checkpoint.warm_up = "10s"
        checkpoint.mtbf = "1s"
        checkpoint.shortest_interval = "10s"
        progress.stop = true
        progress.stuck = { warn = "4s", cautious = "1h", balanced = "1h", aggressive = "12s" }"#;
    let agent = Agent::enforcing(&cluster, settings);
    agent.start_probe("");
    let options = "--scull-stop=requeue --scull-checkpoint=B:USR1@2";
    let script = "exec sh ../scratch/lammps.sh -var steps 6000 -var pause $SLOW";
    let (expected, job) = answer_and_slow_twin(&cluster, options, script);
    job.wait_for_output("TotEng");
    wait_until("the checkpoint", || cluster.path("home/alice/melt.restart").exists());
    let rank = "grep -lz ^SLURM_PROCID=1$ $(pgrep -u alice -x lmp | sed 's|.*|/proc/&/environ|')";
    cluster.run("alice", &format!("kill -STOP $({rank} | cut -d/ -f3)"));

    // Planned signals come oftener than a stop is due, and must not put it off.
    let stop = agent.wait_for_stop(&job.id, "done");
    assert!(stop["action"] == "requeue" && stop["signalled"] == false, "{stop}");
    job.wait_for_output("answer ");
    assert_eq!(answer_of(&job), expected);
    assert_eq!(job.output().matches("Created 864 atoms").count(), 1, "{}", job.output());
}

fn under_launcher(mpi: &str, launcher: &str) {
    let cluster = with_files(&[]);
    cluster.compile(&format!("mpicc.{mpi}"), "mixer.c", "mixer");
    let script = format!(
        "scull checkpoint watch checkpoint --settle 0s &\n{launcher} ../scratch/mixer 600 $((500 * SLOW))"
    );
    let output = is_saved_and_moved(&cluster, "USR1", &script, "rank 1 of 2");
    assert_eq!(output.matches("starts at step 0 ").count(), 2, "{output}");
}

#[test]
fn open_mpis_mpirun_passes_the_signal_on() {
    under_launcher("openmpi", "mpirun.openmpi -n 2 --map-by node --bind-to none");
}

#[test]
fn mpichs_mpiexec_passes_the_signal_on() {
    under_launcher("mpich", "mpiexec.mpich -n 2 -ppn 1 -localhost localhost");
}

#[test]
#[ignore = "needs a Python with lightning that other users can run, in SCULL_LIGHTNING"]
fn lightning_goes_on_from_its_checkpoint_to_the_same_weights() {
    let cluster =
        with_files(&["docs/examples/checkpoint_on_signal.py", "tests/programs/lightning_job.py"]);
    let python = env::var("SCULL_LIGHTNING").unwrap();
    let script =
        format!("MASTER_ADDR=127.0.0.1 srun --ntasks-per-node=1 {python} lightning_job.py $SLOW");
    let output = is_saved_and_moved(&cluster, "USR2", &script, "epoch 2");
    assert_eq!(output.matches("epoch 0\n").count(), 2, "{output}");
}

#[test]
#[ignore = "needs FTI, built with MPICH, in the prefix SCULL_FTI"]
fn fti_goes_on_from_level_4_without_its_local_folder() {
    let (cluster, fti) = (with_files(&[]), env::var("SCULL_FTI").unwrap());
    let library =
        format!("-I{fti}/include -Wl,--no-as-needed,-rpath,{fti}/lib {fti}/lib/libfti.so");
    cluster.compile(&format!("mpicc.mpich {library}"), "fti_job.c", "fti_job");
    let config = "[basic]\nhead = 0\nnode_size = 1\ngroup_size = 2\nverbosity = 2\nckpt_io = 1\n\
                  ckpt_dir = local\nglbl_dir = global\nmeta_dir = meta\n\
                  [restart]\nfailure = 0\n[advanced]\nlocal_test = 1\nblock_size = 1024\ntransfer_size = 16\n";
    cluster.write("home/scratch/config.fti", config);
    // FTI notes in its config that there is something to recover.
    let script = "cp -n ../scratch/config.fti .; rm -rf local; mkdir -p global\n\
                  scull checkpoint watch global --settle 1s &\n\
                  srun --mpi=pmi2 ../scratch/fti_job config.fti 600 $((500 * SLOW))";
    let output = is_saved_and_moved(&cluster, "USR1", script, "rank 1 starts");
    assert_eq!(output.matches("starts at step 0\n").count(), 2, "{output}");
}
