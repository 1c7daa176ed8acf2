//! Every `scull` and `sacct` command that the manual shows is run, as the agent's user.

use std::fs;

use scull_tests::{Agent, Cluster, IDLE_RULE, manual, repository, samples, wait_until};

/// These need what a test cluster lacks, and have tests of their own. Here only their flags are tried.
const NEED_MORE: [&str; 5] =
    ["train dynamic", "job-archive/", "--job-nodes 64", "--record", "--replay"];

/// The files that the manual's commands name.
const FILES: &str = r#"
    now=$(date +%s)
    echo 'JobID|User|Submit|Start|End|Timelimit|NNodes|AllocCPUS|State' >past.txt
    awk -v now=$now 'BEGIN { for (n = 1; n <= 2000; n++) { t = now - 900 * n - 9000; k = 1 + int(4 * rand())
        print 1000 + n "|u" n % 7 "|" t "|" t "|" t + 600 "|2:00:00|" k "|" k "|" (k == 4 ? "FAILED" : "COMPLETED") } }' >>past.txt
    echo '900|ann|2026-01-01T10:00:00|2026-01-01T10:00:00|2026-01-01T11:00:00|2:00:00|4|FAILED' >nohead.txt
    sed '1s/JobID/id/; 1s/Start/began/; 1s/Timelimit/limit/; s/2:00:00/7200/' past.txt >other.csv
    gzip <past.txt >older.json.gz
    (echo time,node; for n in {1..60}; do echo $((now - 9000 * n * n)),n$((n % 9)); done) >faults.csv
    (echo time,node,watts; for n in {1..20}; do echo $((now + 60 * n)),n1,$((200 + n)); done) >power.csv
    mkdir sdr-dumps; for n in {0..8}; do echo 'CMOS Battery | 3.1 Volts | ok' >sdr-dumps/n$n.txt; done
    scull logs simulate --nodes 30 --days 35 >messages; tail -500 messages >today.log
"#;

#[test]
fn every_command_in_the_manual_runs() {
    let cluster = Cluster::unused();
    let agent = Agent::configure_enforcing(&cluster, &format!("{IDLE_RULE}nodes = {{}}"));
    cluster.run("slurm", FILES);
    fs::copy(repository().join("models/dynamic.onnx"), cluster.path("home/slurm/mine.onnx"))
        .unwrap();
    agent.scull("import past.txt");
    agent.start();
    let good = cluster.submit("bob", "--exclusive", "srun simulated-rank --seconds 8");
    let warned = cluster.hang("alice", "--scull=notify");
    warned.wait_for_output("This is only a warning");
    wait_until("a job with its power", || agent.history().contains(&good.id));
    agent.scull("train static");

    let mut tried = 0;
    for (path, page) in manual() {
        for sample in samples(&page, "sh") {
            cluster.run("slurm", "cp past.txt jobs.txt");
            let sample = sample.replace("\\\n", " ");
            for line in
                sample.lines().filter(|it| it.starts_with("scull ") || it.starts_with("sacct "))
            {
                let command = line.split(" #").next().unwrap_or(line);
                let job = if command.contains("logs job") { &good.id } else { &warned.id };
                let mut command =
                    command.replace(" 12", &format!(" {job}")).replace("cpn-07", "n1");
                // At the tests' tick of a second, all of the past would take 20,000 requests.
                command = command.replace("import-power --days 90", "import-power --days 1");
                if NEED_MORE.iter().any(|it| line.contains(it)) {
                    command += " --help";
                }
                let ran = cluster.try_run("slurm", &format!("SCULL_CONFIG=scull.toml {command}"));
                assert!(ran.succeeded, "{}: {line}\n{}{}", path.display(), ran.stdout, ran.stderr);
                tried += 1;
            }
        }
    }
    assert!(tried > 50);
}
