//! What the scripts of jobs that look sick run. Each costs a call to slurmctld.

use std::collections::{HashMap, HashSet};

use scull_policy::decision::Run;

/// When a file system hangs, every job looks sick at once, and slurmctld has trouble enough.
const MOST_READS_A_TICK: usize = 100;

#[derive(Default)]
pub struct Scripts {
    /// For each script read, what it runs if that is idle by design.
    idle_by_design: HashMap<Run, Option<&'static str>>,
    reads_left: usize,
}

impl Scripts {
    pub fn begin_tick(&mut self, running: &HashSet<Run>) {
        self.idle_by_design.retain(|run, _| running.contains(run));
        self.reads_left = MOST_READS_A_TICK;
    }

    /// Whether this script is to be read now, which uses up one of the tick's reads.
    pub fn take_turn(&mut self, run: &Run) -> bool {
        let is_due = !self.has_read(run) && self.reads_left > 0;
        self.reads_left -= usize::from(is_due);
        is_due
    }

    pub fn note(&mut self, run: Run, idle_by_design: Option<&'static str>) {
        self.idle_by_design.insert(run, idle_by_design);
    }

    pub fn has_read(&self, run: &Run) -> bool {
        self.idle_by_design.contains_key(run)
    }

    pub fn idle_by_design(&self, run: &Run) -> Option<&'static str> {
        *self.idle_by_design.get(run)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_sick_jobs_are_read_a_hundred_a_tick_and_each_once() {
        let sick: HashSet<_> = (0..250).map(|id| Run { id: id.to_string(), start: 0 }).collect();
        let mut scripts = Scripts::default();
        let reads = [(); 4].map(|()| {
            scripts.begin_tick(&sick);
            let due: Vec<_> = sick.iter().filter(|run| scripts.take_turn(run)).collect();
            due.iter().for_each(|&run| scripts.note(run.clone(), None));
            due.len()
        });
        assert_eq!(reads, [100, 100, 50, 0]);
        assert!(sick.iter().all(|run| scripts.has_read(run)));
    }
}
