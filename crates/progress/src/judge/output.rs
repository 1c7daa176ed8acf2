//! What a job's writes say: whether it has saved anything, and whether it only repeats itself.

use super::thresholds::*;
use crate::{Observation, OutputFile, Process, Usage, known::Role};

/// What a process is doing whose only work is to print the same lines again.
pub(crate) const REPEATING: &str = "printing the same lines again and again";

/// The processes whose writes are their own. A launcher only passes on its ranks' output.
fn writers(seen: &Observation) -> impl Iterator<Item = (&Process, Usage)> + Clone {
    let own = seen.processes.iter().filter(|one| !one.is(Role::Launcher) && !one.is(Role::Monitor));
    own.filter_map(|process| Some((process, process.used?)))
}

/// Whether the job has written any file but the output files up to this kind, which gained `printed`.
fn wrote_beyond(seen: &Observation, kind: OutputFile, printed: u64) -> bool {
    let prints = |process: &Process| process.output.is_some_and(|own| own <= kind);
    let may_have_stored = |used: &Usage| {
        used.stored_bytes > 0 || seen.output.has_uncounted_files && used.written_bytes > 0
    };
    let (mut written, mut stored) = (0_u64, 0_u64);
    // The file that `tee` writes is one more that the job prints to.
    let counts = |process: &Process| kind == OutputFile::Slurms || process.command != "tee";
    for (process, used) in writers(seen).filter(|(one, used)| counts(one) && may_have_stored(used))
    {
        if !prints(process) && used.stored_bytes > 0 {
            return true;
        }
        written = written.saturating_add(used.written_bytes);
        stored = stored.saturating_add(used.stored_bytes);
    }
    // What is written through a mapping shows only as stored.
    let restored = if seen.output.has_mapped_files { 0 } else { RESTORED_BYTES };
    written.saturating_sub(printed) > seen.output.unexplained_bytes
        || stored.saturating_sub(printed) > restored
}

/// Whether the job may have saved some of its work since the look before. Results may go to its
/// output too, if that grows faster than any log.
pub fn wrote_file(seen: &Observation) -> bool {
    let printed = seen.output.slurms_bytes;
    let is_data =
        printed as f32 > REAL_WRITES_PER_S * seconds(seen) && seen.output.repeated_lines == 0;
    is_data || wrote_beyond(seen, OutputFile::Slurms, printed)
}

fn seconds(seen: &Observation) -> f32 {
    seen.seconds.unwrap_or(0.0).max(1.0)
}

/// Whether the output on this node only repeats itself. srun may pass a line on a look late.
pub(super) fn repeats(seen: &Observation) -> bool {
    seen.output.repeated_lines >= REPEATED_LINES
        && seen.output.quiet_looks <= 1
        && !wrote_beyond(seen, OutputFile::Own, seen.output.bytes)
}

fn is_light(used: Usage, seen: &Observation) -> bool {
    used.cpu_s <= RETRYING_CORES * seconds(seen) + CPU_ROUNDING_S
        && used.children_s <= STARTUP_S_PER_FAULT * used.children_faults as f32 + CPU_ROUNDING_S
        && used.read_bytes as f32 <= REAL_READS_PER_S * seconds(seen)
}

/// Whether all that a process does could be to try something again and print that it has.
pub(super) fn may_only_retry(process: &Process, seen: &Observation) -> bool {
    let Some(used) = process.used else { return false };
    let mut threads = process.inside().into_iter().flat_map(|inside| &inside.threads);
    let computes = threads.any(|thread| {
        let samples = thread.samples.as_ref();
        samples.is_some_and(|all| {
            all.sum(|spot| spot.computing) as f32 > COMPUTING * all.count() as f32
        })
    });
    let only_prints = used.cpu_s + used.children_s < PRINTING_S_PER_LINE * seen.output.lines as f32
        && used.read_bytes == 0;
    let is_part = used.written_bytes > 0 || Some(process.age_s) < seen.seconds;
    is_part && !computes && (is_light(used, seen) || only_prints)
}

/// The same of all of a job's processes on a node, of which this one showed work.
pub(super) fn may_all_only_retry(worker: &Process, seen: &Observation) -> bool {
    may_only_retry(worker, seen)
        && seen.output.bytes == 0
        && writers(seen).all(|(_, used)| is_light(used, seen) && used.stored_bytes == 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Output;

    fn process(
        command: &str,
        output: Option<OutputFile>,
        [written_bytes, stored_bytes]: [u64; 2],
    ) -> Process {
        let used = Some(Usage { written_bytes, stored_bytes, ..Usage::default() });
        Process { command: command.into(), output, used, age_s: 600.0, ..Process::default() }
    }

    /// Slurm's output file has gained 900 bytes.
    fn seen(processes: &[Process]) -> Observation {
        let output = Output { slurms_bytes: 900, bytes: 900, ..Output::default() };
        Observation {
            seconds: Some(60.0),
            processes: processes.into(),
            output,
            ..Observation::default()
        }
    }

    #[test]
    fn the_smallest_file_is_a_save_and_the_jobs_output_or_a_monitors_log_is_none() {
        let slurms = Some(OutputFile::Slurms);
        let srun = process("srun", slurms, [5000, 4096]);
        for (processes, has_saved) in [
            (vec![process("solve", slurms, [900, 4096])], false),
            (vec![process("solve", slurms, [901, 8192])], true),
            (vec![process("solve", slurms, [900, 50 << 20])], true),
            (vec![srun.clone(), process("solve", None, [900, 0])], false),
            (vec![srun, process("solve", None, [10, 4096])], true),
            (vec![process("solve", Some(OutputFile::Own), [10, 4096])], true),
            (vec![process("vmstat", Some(OutputFile::Own), [80, 4096])], false),
        ] {
            assert_eq!(wrote_file(&seen(&processes)), has_saved, "{processes:?}");
        }
    }

    #[test]
    fn a_small_store_may_be_a_save_if_a_file_is_mapped() {
        let mut mapped = seen(&[process("solve", Some(OutputFile::Slurms), [900, 1 << 20])]);
        assert!(!wrote_file(&mapped));
        mapped.output.has_mapped_files = true;
        assert!(wrote_file(&mapped));
    }

    #[test]
    fn lines_that_tee_copies_to_a_log_are_still_repeats() {
        let tee = process("tee", Some(OutputFile::Slurms), [1800, 8192]);
        let mut through_tee = seen(&[process("solve", None, [900, 0]), tee]);
        through_tee.output.repeated_lines = 20;
        assert!(repeats(&through_tee));
    }

    #[test]
    fn where_the_kernel_counts_no_stores_any_write_beyond_the_output_may_be_a_save() {
        let mut on_gpfs = seen(&[process("solve", Some(OutputFile::Slurms), [950, 0])]);
        assert!(!wrote_file(&on_gpfs));
        on_gpfs.output.has_uncounted_files = true;
        assert!(wrote_file(&on_gpfs));
    }
}
