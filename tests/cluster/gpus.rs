//! What GPU jobs waste, by the probe and by exporters. The GPUs are stand-ins.

use scull_tests::{Agent, Cluster, IDLE_RULE, Job, wait_for, wait_until};
use serde_json::{Value, json};

use crate::{hangs::turn, hosts::assert_progresses};

const BY_PROBE: &str = r#"
    power.source = "none"
    progress.stop = true
    progress.stuck = { warn = "2s", cautious = "1h", balanced = "1h", aggressive = "4s" }
"#;
const SLEEPS: &str = "echo $$; exec sleep infinity";
const SLEEPS_ON_GPU: &str = "echo $$; exec sleep infinity </dev/nvidia0";

/// The agent, and what the probe's environment must hold to see the stand-in for NVML.
fn probed<'a>(cluster: &'a Cluster, settings: &str) -> (Agent<'a>, String) {
    let folder = cluster.path("home/scratch").display().to_string();
    let compiler = format!("cc -shared -fPIC -w -DSTATE=\"{folder}/gpus\"");
    cluster.compile(&compiler, "gpu/nvml.c", "libnvidia-ml.so.1");
    cluster.run("root", "for name in 0 1 ctl; do mknod -m 666 /dev/nvidia$name c 1 3; done");
    set_gpus(cluster, &[(0, 70, "0"); 2]);
    let environment = format!("LD_LIBRARY_PATH={folder}");
    let agent = Agent::enforcing(cluster, &format!("{BY_PROBE}\n{settings}"));
    agent.start_probe(&environment);
    (agent, environment)
}

/// Each GPU's use in percent, watts and process.
fn set_gpus(cluster: &Cluster, gpus: &[(i32, u32, &str)]) {
    let working = gpus.iter().map(|&(percent, watts, pid)| {
        format!("{percent} {} {watts} 0 {pid}\n", percent.max(0) / 9)
    });
    set_state(cluster, &working.collect::<String>());
}

/// As tests/programs/gpu/nvml.c reads it.
fn set_state(cluster: &Cluster, lines: &str) {
    cluster.write("home/scratch/next", lines);
    std::fs::rename(cluster.path("home/scratch/next"), cluster.path("home/scratch/gpus")).unwrap();
}

pub fn pid_of(job: &Job) -> String {
    wait_for("its pid", || Some(job.output().lines().next()?.to_owned()))
}

#[test]
fn a_gpu_job_is_judged_only_while_its_gpus_answer() {
    let cluster = Cluster::with_gpus();
    let (agent, environment) = probed(&cluster, "");
    let job = cluster.submit("alice", "--gres=gpu:1", SLEEPS_ON_GPU);
    let pid = &pid_of(&job);

    set_gpus(&cluster, &[(87, 71, pid)]);
    agent.wait_for_progress("alice", &job, "progressing");
    let printed = cluster
        .run("root", &format!("{environment} scull-probe --print 1 | grep -m1 'jobs...{{'; true"));
    let report: Value = serde_json::from_str(&printed).unwrap();
    let gpu = json!({ "index": 0, "percent": 87, "memory_percent": 9, "memory_bytes": 1 << 30, "watts": 71.0, "is_unclaimed": false });
    assert_eq!([&report["gpus"], &report["jobs"][0]["gpus"]], [&json!([gpu]), &json!([0])]);
    set_gpus(&cluster, &[(0, 71, pid)]);
    agent.wait_for_progress("alice", &job, "idle");
    // The stand-in shows this use in its samples alone, as a burst that has ended.
    set_gpus(&cluster, &[(3, 71, pid)]);
    agent.wait_for_progress("alice", &job, "progressing");

    cluster.run("root", "rm home/scratch/gpus; mkfifo home/scratch/gpus");
    agent.wait_for_skip(&job.id, "its GPUs can't be read");
    cluster.compile("cc -pthread", "hangs/locked.c", "locked");
    let freezes =
        "srun -n2 bash -c '((SLURM_PROCID == 0)) || kill -STOP $$; exec ../scratch/locked'";
    let other = cluster.submit("bob", "-n2", freezes);
    assert_eq!([other.ending(), job.state()], ["CANCELLED", "RUNNING"]);
}

#[test]
fn a_collective_that_waits_is_stuck_though_it_never_drew_more_and_a_light_kernel_before_it_is_not()
{
    let cluster = Cluster::with_gpus();
    let (agent, _) = probed(&cluster, "");
    cluster.compile("cc -pthread", "gpu/host.c", "host");
    cluster.compile("cc -shared -fPIC", "gpu/runtime.c", "libnccl.so.2");
    let script = "exec ../scratch/host /dev/nvidia0 ../scratch/libnccl.so.2 spin";
    let _turn = turn();
    let job = cluster.submit("alice", "-w n3 --gres=gpu:2", script);
    let pid = &*pid_of(&job);
    set_state(&cluster, &format!("100 0 120 0 {pid}\n0 0 70 0 {pid}\n"));
    job.wait_for_output("may have been hung");
    (0..3).for_each(|_| agent.wait_for_tick());
    let unknown = agent.json("status")["unknown"].clone();
    assert!(
        unknown["commonest_reason"].is_string() && unknown["share"].as_f64() > Some(0.2),
        "{unknown}"
    );
    assert!(agent.scull("status").contains("The state was unknown for "));
    assert_eq!(agent.jobs_to_stop(), [""; 0]);

    set_state(&cluster, &format!("100 0 120 50 {pid}\n0 0 70 0 {pid}\n"));
    assert_eq!(job.ending(), "CANCELLED");
    let told = "GPU 0 on n3 is at full use with no sign of work. GPU 1 on n3 is idle.";
    assert!(job.output().contains(told), "{}", job.output());
    let suspects = &agent.wait_for_stop(&job.id, "done")["progress"]["suspects"];
    assert_eq!([&suspects[0]["node"], &suspects[0]["reason"]], ["n3", "GPU 1 on n3 is idle"]);
}

#[test]
fn the_probe_leaves_the_driver_alone_while_no_program_uses_a_gpu_and_during_a_prolog() {
    let cluster = Cluster::with_gpus();
    let (agent, _) = probed(&cluster, "");
    let starts_in_some_ticks = || {
        let starts = || cluster.read("home/scratch/gpus.starts").lines().count();
        agent.wait_for_tick();
        let before = starts();
        (0..2).for_each(|_| agent.wait_for_tick());
        starts() - before
    };
    let check = agent.wait_for_check("probes", |check| check["kinds"].is_array());
    assert!(check["kinds"][0]["can_judge"].to_string().contains("NVIDIA GPUs"), "{check}");
    assert_eq!(starts_in_some_ticks(), 0);

    let job = cluster.submit("alice", "--gres=gpu:1", SLEEPS_ON_GPU);
    set_gpus(&cluster, &[(90, 300, &*pid_of(&job)); 2]);
    agent.wait_for_progress("alice", &job, "progressing");
    assert!(starts_in_some_ticks() > 0);
    assert_eq!(
        cluster.run(
            "root",
            "find /proc/$(pgrep --oldest --exact scull-probe)/fd -lname '/dev/nvidia*'"
        ),
        ""
    );

    let prolog = cluster.path("home/scratch/prolog");
    cluster.write("home/scratch/prolog", "#!/bin/sh\n: >$0.began; exec /bin/sleep 600\n");
    let configure = format!(
        "chmod 755 {0}; echo Prolog={0} >>$SLURM_CONF; scontrol reconfigure",
        prolog.display()
    );
    cluster.run("root", &configure);
    cluster.submit("bob", "-w n4", "true");
    wait_until("the prolog", || prolog.with_extension("began").exists());
    assert_eq!(starts_in_some_ticks(), 0);
}

#[test]
fn on_amds_gpus_use_is_work_and_a_deadlock_beside_rocms_own_thread_is_stuck() {
    let cluster = Cluster::with_gpus();
    cluster.compile("cc -g -pthread", "gpu/host.c", "host");
    cluster.compile("cc -shared -fPIC", "gpu/runtime.c", "libhsa-runtime64.so.1");
    let put = |file: &str, text: &str| {
        let file = format!("home/scratch/class/{file}");
        cluster.run(
            "root",
            &format!("echo '{text}' | install -D /dev/stdin {file}.new && mv {file}.new {file}"),
        );
    };
    put("kfd/kfd/topology/nodes/1/gpu_id", "5100");
    put("kfd/kfd/topology/nodes/1/properties", "drm_render_minor 128");
    put("drm/renderD128/device/gpu_busy_percent", "80");
    put("drm/renderD128/device/hwmon/hwmon2/power1_average", "300000000");
    cluster.run("root", "mknod -m 666 /dev/kfd c 1 3");
    let agent = Agent::enforcing(&cluster, BY_PROBE);
    agent.start_probe(
        r#"unshare --mount sh -c 'mount --bind home/scratch/class /sys/class; exec "$@"' -"#,
    );
    let script = "exec ../scratch/host /dev/kfd ../scratch/libhsa-runtime64.so.1 await_events";
    let job = cluster.submit("alice", "-w n3 --gres=gpu:1", script);
    put(&format!("kfd/kfd/proc/{}/queues/0/gpuid", pid_of(&job)), "5100");
    assert_progresses(&agent, &job, 3);

    put("drm/renderD128/device/gpu_busy_percent", "0");
    assert_eq!(job.ending(), "CANCELLED");
    assert!(job.output().contains("is waiting for a lock, at host.c:"), "{}", job.output());
}

#[test]
fn the_probe_finds_unused_gpus_and_shards_and_leaves_a_working_mig_instance_alone() {
    let cluster = Cluster::with_gpus();
    let times = "gpu.idle = { warn = \"3s\", stop = \"8s\" }\ngpu.partly_idle.warn = \"3s\"";
    let (agent, _) = probed(&cluster, times);
    let half = cluster.submit("alice", "-w n3 --gres=gpu:2", SLEEPS_ON_GPU);
    let on_mig = cluster.submit("bob", "-w n4 --gres=gpu:1", SLEEPS);
    set_gpus(&cluster, &[(90, 300, &pid_of(&half)), (-1, 200, &pid_of(&on_mig))]);
    let in_short_steps = "while srun sleep 2; do :; done";
    let unused = cluster.submit("carol", "-w n7 --gres=gpu:2", in_short_steps);
    let shard = cluster.submit("dave", "-w n8 --gres=shard:1", SLEEPS);

    assert_eq!([unused.ending(), shard.ending()], ["CANCELLED"; 2]);
    assert_eq!(unused.output().matches("This is a warning").count(), 1, "{}", unused.output());
    assert!(unused.output().contains("has not used its 2 GPUs"), "{}", unused.output());
    half.wait_for_output("has not used 1 of its 2 GPUs");
    assert_eq!([half.state(), on_mig.state()], ["RUNNING"; 2]);
    assert!(!on_mig.output().contains("scull:"), "{}", on_mig.output());
    // One tick with no evidence of idle GPUs calls a stop off, and the job then gets a new notice.
    let mut to_stop = agent.jobs_to_stop();
    to_stop.dedup();
    assert_eq!(to_stop, [unused.id, shard.id]);
}

#[test]
fn by_exporters_a_cpu_phase_is_only_warned_and_a_shard_is_not_judged_by_its_idle_cpus() {
    let cluster = Cluster::with_gpus();
    let series = "power.job_cpu.preset = \"jobstats\"\npower.job_gpu.preset = \"jobstats\"";
    let agent =
        Agent::enforcing(&cluster, &format!("{IDLE_RULE}{series}\ngpu.idle.warn = \"12s\""));
    // Slurm may give both the same number, by which the exporter tells GPUs apart.
    let on = |gpu, more| {
        format!("SLURM_JOB_GPUS={gpu} exec srun env SLURM_JOB_GPUS={gpu} {more} simulated-rank")
    };
    let shard = cluster.submit("alice", "-w n3 --gres=shard:1", &on(0, "SIMULATED_GPU=1"));
    let on_cpus = cluster.submit("bob", "-w n3 -G1", &on(1, ""));

    on_cpus.wait_for_output("while its CPUs are busy. This is only a warning");
    let status = agent.scull("status");
    assert!(status.contains("GPUs idle for"), "{status}");
    assert!(agent.scull(&format!("explain {}", on_cpus.id)).contains("gpu-idle"));
    assert_eq!([shard.state(), on_cpus.state(), shard.output()], ["RUNNING", "RUNNING", ""]);
    assert_eq!(agent.jobs_to_stop(), [""; 0]);
}

#[test]
fn a_fall_in_node_power_is_not_held_against_a_gpu_job_whose_cpus_work() {
    let cluster = Cluster::with_gpus();
    // By this limit every node is near idle.
    let series = "power.job_cpu.preset = \"jobstats\"\npower.job_gpu.preset = \"jobstats\"\ndynamic.detectors = [\"idle_rule\"]\ndynamic.idle_rule = { ticks = 5, below_watts = 999, below_percent = 5 }";
    let agent = Agent::enforcing(&cluster, series);
    let on_cpus = cluster.submit("alice", "-w n3 --exclusive -G1", "srun simulated-rank");
    on_cpus.part(".0").wait_until_running();
    let twin = cluster.submit("bob", "-w n1 --exclusive", "srun simulated-rank");
    assert_eq!([twin.ending(), on_cpus.state()], ["CANCELLED", "RUNNING"]);
    assert_eq!(agent.jobs_to_stop(), [twin.id]);
}

#[test]
fn a_gpu_job_whose_gpus_are_not_read_is_only_warned_for_a_fall_in_power() {
    let cluster = Cluster::with_gpus();
    let agent = Agent::enforcing(&cluster, IDLE_RULE);
    let with_gpu = cluster.hang("alice", "-w n3 -G1");
    with_gpu.wait_for_output("it may be at work on its CPUs");
    let twin = cluster.hang("bob", "-w n1");
    assert_eq!([twin.ending(), with_gpu.state()], ["CANCELLED", "RUNNING"]);
    assert_eq!(agent.jobs_to_stop(), [twin.id]);
}

#[test]
fn use_by_a_process_outside_the_job_starts_its_idle_time_again() {
    let cluster = Cluster::with_gpus();
    let (agent, _) = probed(&cluster, "gpu.idle = { warn = \"20s\" }");
    cluster.spawn("root", "sh -c 'exec sleep infinity </dev/nvidia0'");
    set_gpus(&cluster, &[(95, 300, "1")]);
    let job = cluster.submit("alice", "-w n3 --gres=gpu:1", SLEEPS);
    job.wait_until_running();
    let began = cluster.clock();
    for (percent, turn) in [95, 0].repeat(4).into_iter().zip(1..) {
        set_gpus(&cluster, &[(percent, 300, "1")]);
        cluster.wait_for_clock(began + 4 * turn);
    }
    agent.wait_for_tick();
    assert!(!job.output().contains("scull:"), "{}", job.output());
    set_gpus(&cluster, &[(0, 70, "1")]);
    job.wait_for_output("has not used its GPU for");
}
