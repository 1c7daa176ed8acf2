//! What the plugin tells the agent, checked against what Slurm itself records.

use scull_protocol::{Answer, Moment, StepStart, Submission};
use scull_tests::{Cluster, StandIn, wait_until};

#[test]
fn a_submission_is_described_as_slurm_reads_it() {
    let cluster = Cluster::with_gpus();
    let agent = StandIn::start(&cluster, |_| Answer::Pass);
    cluster.write(
        "home/alice/job.sh",
        "#!/bin/sh\n#SBATCH -J 'a name' -p debug --time=1:30 # two minutes\n\
         #SBATCH --nodes 2 --ntasks-per-node=2 -c2 --gres=gpu:1 -A Physics\ntrue\n#SBATCH -t 9\n",
    );
    cluster.write("home/alice/plain.sh", "#!/bin/sh\n#SBATCH -p main -N1 -n1 -t5\ntrue\n");
    let lines = [
        "sbatch job.sh -N 7",
        "sbatch <job.sh",
        "SBATCH_TIMELIMIT=0-1 SBATCH_PARTITION=main SBATCH_JOB_NAME=variable sbatch job.sh",
        "SBATCH_TIMELIMIT=7 sbatch --exclude n1 -t 0:4:00 --job=given -N1 job.sh",
        "sbatch --comment 'run 4, scull=off' ./plain.sh",
        "sbatch <plain.sh",
        "sbatch -p main -N1 -n3 -t1 --wrap true",
        "SALLOC_TIMELIMIT=3 SALLOC_PARTITION=debug salloc -N2 -n2 /bin/true -n 9",
        "salloc -p main -N1 -n1 -t1 </dev/null",
    ];
    for (index, line) in (0..).zip(lines) {
        cluster.run("alice", line);
        let job = cluster.nth_job("alice", index);
        assert_eq!(job.ending(), "COMPLETED", "{line}");
        wait_until("the job's size", || !job.field("reqtres").is_empty());
        let number = |field| job.field(field).parse::<u32>().unwrap();
        let resources = job.field("reqtres");
        let recorded = Submission {
            name: job.field("jobname"),
            comment: Some(job.field("comment")).filter(|comment| !comment.is_empty()),
            account: Some(job.field("account")).filter(|account| !account.is_empty()),
            partition: Some(job.field("partition")),
            time_limit_s: Some(i64::from(number("timelimitraw")) * 60),
            nodes: Some(number("reqnodes")),
            cpus: Some(number("reqcpus")),
            gpus: resources.split(',').find_map(|r| r.strip_prefix("gres/gpu=")?.parse().ok()),
            cpu_khz: None,
            array: false,
            ..Submission::default()
        };
        let Moment::Submit(sent) = agent.take().remove(0).moment else { panic!("{line}") };
        // Slurm records no digest of the work.
        assert_eq!(Submission { work: None, ..sent }, recorded, "{line}");
    }

    cluster.run("alice", "sbatch --test-only job.sh");
    assert_eq!(agent.take(), []);
}

#[test]
fn the_owner_asks_once_for_a_launch_and_once_for_each_step() {
    let cluster = Cluster::shared();
    let agent = StandIn::start(&cluster, |_| Answer::Pass);
    let script = "srun /bin/true\nsrun -J solve -N2 -n3 -w n2,n3 --cpu-freq=2000000 true -J x";
    let job = cluster.submit("bob", "-J outer -w n[1-3] -N3 -n12", script);
    assert_eq!(job.ending(), "COMPLETED");
    cluster.run("bob", "srun -w n5 hostname; SLURM_JOB_NAME=named srun -w n6 hostname");
    cluster.wait_until_idle();

    let first = cluster.first_job_id();
    let recorded = |job_id: u32, number, cpu_khz| {
        let step = cluster.job("bob", &format!("{job_id}.{number}"));
        Moment::Step(StepStart {
            job_id,
            number,
            name: step.field("jobname"),
            nodes: step.field("nnodes").parse().unwrap(),
            tasks: step.field("ntasks").parse().ok(),
            cpu_khz,
        })
    };
    let (askers, requests): (Vec<_>, Vec<_>) = agent.take_with_askers().into_iter().unzip();
    assert_eq!(askers, [cluster.uid("bob"); 6]);
    let after_submit: Vec<_> = requests.into_iter().skip(1).map(|r| r.moment).collect();
    let expected = [
        Moment::Launch { job_id: first },
        recorded(first, 0, None),
        recorded(first, 1, Some(2_000_000)),
        recorded(first + 1, 0, None),
        recorded(first + 2, 0, None),
    ];
    assert_eq!(after_submit, expected);
}

#[test]
fn each_component_of_a_heterogeneous_step_asks_once() {
    let cluster = Cluster::shared();
    let agent = StandIn::start(&cluster, |_| Answer::Pass);
    let script = "srun true : hostname; srun --het-group=0,1 -J both true";
    let job = cluster.submit("bob", "-N2 -n4 : -N3 -n3", script);
    assert_eq!(job.part("+0").ending(), "COMPLETED");
    let mut steps: Vec<_> = (agent.take().into_iter())
        .filter_map(|request| match request.moment {
            Moment::Step(step) => {
                let component = step.job_id - cluster.first_job_id();
                Some(format!("+{component}.{} {} {}", step.number, step.name, step.nodes))
            }
            _ => None,
        })
        .collect();
    steps.sort();
    assert_eq!(steps, ["+0.0 true 2", "+0.1 both 2", "+1.0 hostname 3", "+1.1 both 3"]);
}
