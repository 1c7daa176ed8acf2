//! How a running job has asked to be told to checkpoint.

use std::time::Duration;

use scull_cluster::{ActiveJob, Allocation, Change, Recipient, Timestamp, WholeStep, printable};
use scull_submission::SignalRequest;

use crate::{Choices, choice_of, comment_values};

/// The steps that mpiexec and mpirun start. A signal to one may kill it, or never reach its ranks.
const LAUNCHERS: [&str; 4] = ["hydra_pmi_proxy", "hydra_bstrap_proxy", "orted", "prted"];

pub(crate) fn is_launcher(step: &WholeStep) -> bool {
    step.parts.iter().any(|part| LAUNCHERS.contains(&part.name.as_str()))
}

/// MPICH's launcher passes only USR1 on, and dies of USR2.
fn dies_of(step: &WholeStep, signal: &str) -> bool {
    signal != "USR1" && step.parts.iter().any(|part| part.name.starts_with("hydra"))
}

/// What the job as a whole asked for: its flag, or else its comment.
pub fn asked_by<'a>(leader: &'a ActiveJob, choices: &'a Choices) -> Option<&'a str> {
    let flag = choice_of(choices, leader, None).and_then(|choice| choice.checkpoint.as_deref());
    flag.or_else(|| comment_values(&leader.comment, "scull-checkpoint").next())
}

/// For a job with no [`CheckpointRequest`] that did ask: how it asked, and why it gets no signal.
pub fn unmet(allocation: &Allocation, choices: &Choices) -> Option<(String, String)> {
    let asked: String = asked_by(allocation.leader(), choices)?.chars().take(40).collect();
    let why = match SignalRequest::parse(&asked) {
        Ok(None) => return None,
        Err(error) => error.to_string(),
        Ok(Some(asked)) if allocation.steps.iter().any(|it| dies_of(it, asked.signal)) => {
            "MPICH's mpiexec passes only USR1 on to its ranks".to_owned()
        }
        Ok(_) if allocation.steps.iter().any(is_launcher) => {
            "its ranks run under mpiexec or mpirun, which scull reaches only if sbatch is given \
             --scull-checkpoint=USR1 or USR2, and the script itself runs the launcher (not under \
             timeout or setsid), has no trap for that signal, and runs no step beside it that refuses the signal"
                .to_owned()
        }
        Ok(Some(asked)) if asked.to_shell => "it has no batch shell; leave B: out".to_owned(),
        Ok(_) => "no srun step that takes the signal is running; B: before it would send it to \
                  the script"
            .to_owned(),
    };
    Some((printable(&asked), printable(&why)))
}

/// A signal, with its step, or none for the script.
pub(crate) type Signal<'a> = (Option<&'a WholeStep>, SignalRequest);

/// Sends a job a signal that it asked for.
pub fn signal_to(job: &ActiveJob, (step, asked): Signal<'_>) -> Change {
    let to = match step {
        _ if asked.to_shell => Recipient::Shell,
        Some(step) => Recipient::Step(step.ids()),
        // With no step, whatever the script runs stands in for one.
        None => Recipient::Script,
    };
    Change::Signal { job: job.id.clone(), to, signal: asked.signal }
}

/// The signals on which a job saves its state.
pub struct CheckpointRequest<'a> {
    /// The job.
    pub allocation: &'a Allocation,
    /// Never empty.
    pub signals: Vec<Signal<'a>>,
    /// What a checkpoint takes.
    pub cost: Duration,
}

impl<'a> CheckpointRequest<'a> {
    /// A step's own flag comes before its job's, and that before the comment. `None` also while
    /// nothing runs that has asked: a signal meant for a step would kill the script.
    pub fn of(
        allocation: &'a Allocation,
        choices: &Choices,
        usual_cost: Duration,
    ) -> Option<CheckpointRequest<'a>> {
        let leader = allocation.leader();
        let of_job = asked_by(leader, choices);
        let of_step = |step: &'a WholeStep| {
            let jobs = step.parts.iter().filter_map(|part| allocation.component(&part.job_id));
            let own: Vec<_> =
                jobs.filter_map(|job| choice_of(choices, job, Some(step.number))).collect();
            // A step that the plugin failed to report may have said `none`.
            let inherited =
                of_job.filter(|_| !own.is_empty() || choice_of(choices, leader, None).is_none());
            (Some(step), own.iter().find_map(|it| it.checkpoint.as_deref()).or(inherited))
        };
        let cost_of = |asked: SignalRequest| {
            asked.cost_s.map_or(usual_cost, |it| Duration::from_secs(it.into()))
        };
        let mut request =
            CheckpointRequest { allocation, signals: Vec::new(), cost: Duration::ZERO };
        for (step, text) in allocation.steps.iter().map(of_step).chain([(None, of_job)]) {
            let Some(Ok(Some(asked))) = text.map(SignalRequest::parse) else { continue };
            let target =
                (step.filter(|_| !asked.to_shell), SignalRequest { cost_s: None, ..asked });
            let is_there = if asked.to_shell {
                !leader.interactive
            } else {
                step.is_some_and(|it| !is_launcher(it))
            };
            if is_there && !request.signals.contains(&target) {
                request.signals.push(target);
                request.cost = request.cost.max(cost_of(asked));
            }
        }
        if let Some(Ok(Some(asked))) = of_job.map(SignalRequest::parse)
            && request.may_signal_all(choices, asked)
        {
            request.signals = vec![(None, SignalRequest { cost_s: None, ..asked })];
            request.cost = request.cost.max(cost_of(asked));
        }
        (!request.signals.is_empty()).then_some(request)
    }

    /// Whether the script may be running mpirun, and nothing that runs would die of the signal. On
    /// one node mpirun starts no step.
    fn may_signal_all(&self, choices: &Choices, asked: SignalRequest) -> bool {
        let (leader, steps) = (self.allocation.leader(), &self.allocation.steps);
        let takes_it = |step| match is_launcher(step) {
            true => !dies_of(step, asked.signal),
            false => {
                self.signals.iter().any(|it| it.0 == Some(step) && it.1.signal == asked.signal)
            }
        };
        let has_had_no_step = steps.is_empty() && choice_of(choices, leader, Some(0)).is_none();
        choice_of(choices, leader, None).is_some_and(|it| it.script_ignores_signal)
            && (has_had_no_step || steps.iter().any(is_launcher))
            && steps.iter().all(takes_it)
    }

    /// Since when all that would get a signal has run. A program needs a moment to set its handler.
    pub fn since(&self) -> Timestamp {
        let gets_one = |step: &&WholeStep| {
            self.signals.iter().any(|(to, it)| to.map_or(!it.to_shell, |to| to == *step))
        };
        self.allocation
            .steps
            .iter()
            .filter(gets_one)
            .map(|step| step.start)
            .fold(self.allocation.leader().start, i64::max)
    }

    /// What a checkpoint takes, in seconds.
    pub fn cost_s(&self) -> i64 {
        self.cost.as_secs() as i64
    }

    /// Its first signal as the owner asked for it, such as `B:USR1`.
    pub fn signal_name(&self) -> String {
        let (_, SignalRequest { signal, to_shell, .. }) = self.signals[0];
        format!("{}{signal}", if to_shell { "B:" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{ActiveStep, RawJobId};

    use super::*;
    use crate::{Choice, ChoiceKey};

    fn signals(
        comment: &str,
        flags: &[(Option<u32>, u32, &str)],
        steps: u32,
    ) -> Vec<(Option<u32>, &'static str)> {
        let job = ActiveJob {
            id: "7".into(),
            raw_id: RawJobId(7),
            uid: 1000,
            comment: comment.into(),
            ..ActiveJob::default()
        };
        let name =
            |number| comment.strip_prefix("runs ").filter(|_| number == 0).unwrap_or("").into();
        let step = |number| ActiveStep {
            job_id: "7".into(),
            number,
            name: name(number),
            ..ActiveStep::default()
        };
        let allocation = &Allocation::group(vec![job], (0..steps).map(step).collect())[0];
        let choice = |&(step, uid, flag): &(_, _, &str)| {
            let choice = Choice {
                checkpoint: (!flag.is_empty()).then(|| flag.into()),
                script_ignores_signal: comment.starts_with("runs "),
                ..Choice::default()
            };
            (ChoiceKey { job: RawJobId(7), step, uid }, choice)
        };
        let request =
            CheckpointRequest::of(allocation, &flags.iter().map(choice).collect(), Duration::ZERO);
        request
            .iter()
            .flat_map(|it| &it.signals)
            .map(|(step, it)| (step.map(|it| it.number), it.signal))
            .collect()
    }

    #[test]
    fn all_of_a_job_is_signalled_for_mpirun_only_if_nothing_would_die_of_it() {
        let (job, first) = ((None, 1000, "usr2"), (Some(0), 1000, ""));
        assert_eq!(signals("runs orted", &[job], 0), [(None, "USR2")], "on one node");
        assert_eq!(signals("runs orted", &[job, first, (Some(1), 1000, "")], 2), [(None, "USR2")]);
        assert_eq!(signals("runs orted", &[job, first, (Some(1), 1000, "none")], 2), []);
        assert_eq!(signals("runs orted", &[job, first], 0), [], "between steps");
        assert_eq!(signals("runs hydra_pmi_proxy", &[job, first], 1), []);
    }

    #[test]
    fn only_what_its_own_owner_named_gets_a_signal() {
        let job = (None, 1000, "usr1");
        assert_eq!(signals("", &[(None, 1001, "usr1")], 1), [], "another user's word");
        assert_eq!(signals("", &[job], 0), [], "between steps");
        assert_eq!(signals("", &[job], 1), [], "a step that went unreported");
        assert_eq!(signals("scull-checkpoint=HUP", &[], 1), [(Some(0), "HUP")], "no plugin");
        assert_eq!(signals("scull-checkpoint=B:USR2", &[], 2), [(None, "USR2")]);
        let steps = [job, (Some(0), 1000, ""), (Some(1), 1000, "none"), (Some(2), 1000, "term")];
        assert_eq!(
            signals("scull-checkpoint=HUP", &steps, 3),
            [(Some(0), "USR1"), (Some(2), "TERM")]
        );
    }
}
