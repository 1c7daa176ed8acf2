//! How a running job has asked to be told to checkpoint.

use scull_checkpoint::Holder;
use scull_policy::{job::Timestamp, level::comment_values, signal::WarningSignal, text::printable};
use scull_protocol::Checkpointing;
use scull_slurm::{ActiveJob, Allocation, WholeStep};

use super::target::{Choices, choice_for};
use crate::config::Checkpoint;

pub const COMMENT_KEY: &str = "scull-checkpoint";
/// The steps that mpiexec and mpirun start. A signal to one may kill it, or never reach its ranks.
const LAUNCHERS: [&str; 4] = ["hydra_pmi_proxy", "hydra_bstrap_proxy", "orted", "prted"];

fn is_launcher(step: &WholeStep) -> bool {
    step.parts.iter().any(|part| LAUNCHERS.contains(&part.name.as_str()))
}

/// What the job as a whole asked for: its flag, or else its comment.
fn asked_by<'a>(leader: &'a ActiveJob, choices: &'a Choices) -> Option<&'a str> {
    let flag = choice_for(choices, leader, None).and_then(|choice| choice.checkpoint.as_deref());
    flag.or_else(|| comment_values(&leader.comment, COMMENT_KEY).next())
}

/// For a job with no [`CheckpointRequest`] that did ask: how it asked, and why it gets no signal.
pub fn unmet(allocation: &Allocation, choices: &Choices) -> Option<(Holder, String)> {
    let asked: String = asked_by(allocation.leader(), choices)?.chars().take(40).collect();
    let why = match Checkpointing::parse(&asked) {
        Ok(None) => return None,
        Err(error) => error.to_string(),
        Ok(_) if allocation.steps.iter().any(is_launcher) => {
            "its ranks run under mpiexec or mpirun; start them with srun, or put B: before the \
             signal and have the script pass it on"
                .to_owned()
        }
        Ok(Some(asked)) if asked.to_shell => "it has no batch shell; leave B: out".to_owned(),
        Ok(_) => "no srun step that takes the signal is running; B: before it would send it to \
                  the script"
            .to_owned(),
    };
    Some((holder(allocation, printable(&asked), 0), printable(&why)))
}

fn holder(allocation: &Allocation, signal: String, cost_s: i64) -> Holder {
    let (leader, resources) = (allocation.leader(), allocation.resources());
    Holder { run: leader.run(), user: leader.user.clone(), resources, signal, cost_s }
}

pub struct CheckpointRequest<'a> {
    allocation: &'a Allocation,
    /// Each with its step, or none for the batch shell. Never empty.
    pub signals: Vec<(Option<&'a WholeStep>, WarningSignal)>,
    pub cost_s: i64,
}

impl<'a> CheckpointRequest<'a> {
    /// A step's own flag comes before its job's, and that before the comment. `None` also while
    /// nothing runs that has asked: a signal meant for a step would kill the script.
    pub fn of(
        allocation: &'a Allocation,
        choices: &Choices,
        config: &Checkpoint,
    ) -> Option<CheckpointRequest<'a>> {
        let leader = allocation.leader();
        let of_job = asked_by(leader, choices);
        let of_step = |step: &'a WholeStep| {
            let jobs = step.parts.iter().filter_map(|part| allocation.component(&part.job_id));
            let own: Vec<_> =
                jobs.filter_map(|job| choice_for(choices, job, Some(step.number))).collect();
            // A step that the plugin failed to report may have said `none`.
            let inherited =
                of_job.filter(|_| !own.is_empty() || choice_for(choices, leader, None).is_none());
            (Some(step), own.iter().find_map(|it| it.checkpoint.as_deref()).or(inherited))
        };
        let mut wish = CheckpointRequest { allocation, signals: Vec::new(), cost_s: 0 };
        for (step, text) in allocation.steps.iter().map(of_step).chain([(None, of_job)]) {
            let Some(Ok(Some(asked))) = text.map(Checkpointing::parse) else { continue };
            let signal = WarningSignal { name: asked.signal, to_shell: asked.to_shell };
            let target = (step.filter(|_| !asked.to_shell), signal);
            let is_there = if asked.to_shell {
                !leader.interactive
            } else {
                step.is_some_and(|it| !is_launcher(it))
            };
            if is_there && !wish.signals.contains(&target) {
                wish.signals.push(target);
                wish.cost_s =
                    wish.cost_s.max(asked.cost_s.map_or(config.cost.as_secs() as i64, i64::from));
            }
        }
        (!wish.signals.is_empty()).then_some(wish)
    }

    /// Since when all that would get a signal has run. A program needs a moment to set its handler.
    pub fn since(&self) -> Timestamp {
        let steps = self.signals.iter().filter_map(|(step, _)| Some(step.as_ref()?.start));
        steps.fold(self.allocation.leader().start, i64::max)
    }

    pub fn holder(&self) -> Holder {
        let (_, WarningSignal { name, to_shell }) = self.signals[0];
        holder(self.allocation, format!("{}{name}", if to_shell { "B:" } else { "" }), self.cost_s)
    }
}

#[cfg(test)]
mod tests {
    use scull_slurm::ActiveStep;
    use scull_store::{Choice, ChoiceKey};

    use super::*;

    fn signals(
        comment: &str,
        flags: &[(Option<u32>, u32, &str)],
        steps: u32,
    ) -> Vec<(Option<u32>, &'static str)> {
        let job = ActiveJob {
            id: "7".into(),
            raw_id: 7,
            uid: 1000,
            comment: comment.into(),
            ..ActiveJob::default()
        };
        let step = |number| ActiveStep { job_id: "7".into(), number, ..ActiveStep::default() };
        let allocation = &Allocation::group(vec![job], (0..steps).map(step).collect())[0];
        let choice = |&(step, uid, flag): &(_, _, &str)| {
            let choice = Choice {
                at: 0,
                level: None,
                step_only: false,
                checkpoint: (!flag.is_empty()).then(|| flag.into()),
            };
            (ChoiceKey { raw_job_id: 7, step, uid }, choice)
        };
        let wish = CheckpointRequest::of(
            allocation,
            &flags.iter().map(choice).collect(),
            &Checkpoint::default(),
        );
        wish.iter()
            .flat_map(|it| &it.signals)
            .map(|(step, it)| (step.map(|it| it.number), it.name))
            .collect()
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
