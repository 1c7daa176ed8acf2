//! Questions that cost a call to Slurm each, and so are asked only of a job that looks sick.

use std::collections::{HashMap, HashSet};

use scull_cluster::{Run, Target};
use scull_engine::{JobPolicy, Script};
use scull_slurm::Client;

/// When a file system hangs, every job looks sick at once, and slurmctld has trouble enough.
const MOST_READS_A_TICK: usize = 100;

#[derive(Default)]
pub struct Scripts {
    /// Each job that has been looked at. Its script is unread if it could not have exempted it.
    known: HashMap<Run, Script>,
    reads_left: usize,
}

impl Scripts {
    pub fn begin_tick(&mut self, running: &HashSet<Run>) {
        self.known.retain(|run, _| running.contains(run));
        self.reads_left = MOST_READS_A_TICK;
    }

    /// What its script runs. `None` if it `needs_no_steps`, and has run some unseen.
    pub fn look(
        &mut self,
        slurm: &Client,
        target: &Target<'_>,
        policy: JobPolicy,
        needs_no_steps: bool,
    ) -> Option<Script> {
        self.look_with(target.job().run(), policy.script_may_exempt, || {
            let jobs: Vec<_> =
                target.allocation.components.iter().filter(|_| needs_no_steps).collect();
            match slurm.finished_steps(&jobs) {
                Err(_) => Some(Script::Unread),
                Ok(steps) if !steps.is_empty() => None,
                Ok(_) if policy.script_may_exempt => Some(slurm.script_of(target.job())),
                Ok(_) => Some(Script::Ordinary),
            }
        })
    }

    fn look_with(
        &mut self,
        run: Run,
        may_exempt: bool,
        ask: impl FnOnce() -> Option<Script>,
    ) -> Option<Script> {
        match self.known.get(&run) {
            Some(Script::Unread) if !may_exempt => return Some(Script::Ordinary),
            Some(&script) if script != Script::Unread => return Some(script),
            _ if self.reads_left == 0 => return Some(Script::Unread),
            _ => self.reads_left -= 1,
        }
        let script = ask()?;
        if script == Script::Unread {
            // Each further question would wait out its own timeout.
            self.reads_left /= 4;
        } else {
            self.known.insert(run, if may_exempt { script } else { Script::Unread });
        }
        Some(script)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_sick_jobs_are_read_a_hundred_a_tick_and_each_once() {
        let sick: HashSet<_> =
            (0..250).map(|id| Run { id: id.to_string().into(), start: 0 }).collect();
        let mut scripts = Scripts::default();
        let read = [(); 3].map(|()| {
            scripts.begin_tick(&sick);
            let looks = sick
                .iter()
                .map(|run| scripts.look_with(run.clone(), true, || Some(Script::Ordinary)));
            looks.filter(|&it| it == Some(Script::Ordinary)).count()
        });
        assert_eq!(read, [100, 200, 250]);
    }

    #[test]
    fn a_script_that_could_not_be_read_is_asked_for_again() {
        let (run, head) = (Run { id: "7".into(), start: 0 }, Script::IdleByDesign("a head job"));
        let mut scripts = Scripts::default();
        let looks = [Script::Unread, head, Script::Unread].map(|answer| {
            scripts.begin_tick(&[run.clone()].into());
            scripts.look_with(run.clone(), true, || Some(answer))
        });
        assert_eq!(looks, [Script::Unread, head, head].map(Some));
    }
}
