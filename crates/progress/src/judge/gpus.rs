//! What a job's GPUs say of its progress. A kernel that waits for other ranks and one that does light
//! work both show as full use with no memory activity. So a GPU counts as waiting only while the host
//! is busy with a collective, and the GPU keeps reading the host's memory.

use super::{process::Judged, thread::View, thresholds::POLLING_HOST_PER_S};
use crate::{GpuReading, GpuState, Kind, Observation, known::Role};

impl GpuReading {
    /// It is `None` if the driver doesn't say how much the GPU is used.
    fn state(&self) -> Option<GpuState> {
        Some({ self.earlier }.push(self.percent? as f32, self.memory_percent, self.watts))
    }
}

/// A GPU that may be the job's, and plainly works.
pub(super) fn working(seen: &Observation) -> Option<u32> {
    let mut gpus = seen.gpus.iter().flatten();
    gpus.find(|gpu| gpu.state() == Some(GpuState::Working)).map(|gpu| gpu.index)
}

/// The GPUs that the job has to itself.
pub(super) fn own(seen: &Observation) -> Vec<(u32, GpuState)> {
    let own = seen.gpus.iter().flatten().filter(|gpu| gpu.is_own);
    own.filter_map(|gpu| Some((gpu.index, gpu.state()?))).collect()
}

fn spinning(gpus: &[(u32, GpuState)]) -> Option<u32> {
    gpus.iter().find(|(_, state)| *state == GpuState::Spinning).map(|&(index, _)| index)
}

fn threads_of_collectives<'a>(work: &[&Judged<'a>]) -> impl Iterator<Item = View<'a>> {
    let threads = work.iter().filter_map(|judged| judged.process.inside()).flat_map(View::all);
    threads.filter(|View { thread, .. }| {
        Role::Collectives.has_thread(&thread.name)
            || thread.stack.iter().any(|frame| Role::Collectives.has_frame(frame))
    })
}

/// A GPU that runs a light kernel, in a job that has no library to make it wait for other ranks.
pub(super) fn in_long_kernel(gpus: &[(u32, GpuState)], work: &[&Judged<'_>]) -> Option<u32> {
    let is_all_seen = work.iter().all(|judged| judged.doubt.is_none());
    let has_no_collectives = is_all_seen && threads_of_collectives(work).next().is_none();
    spinning(gpus).filter(|_| has_no_collectives)
}

/// Why the GPUs could be working unseen.
pub(super) fn doubt(
    seen: &Observation,
    gpus: &[(u32, GpuState)],
    work: &[&Judged<'_>],
) -> Option<&'static str> {
    let insides = work.iter().filter_map(|judged| judged.process.inside());
    let uses_gpu =
        insides.flat_map(|inside| &inside.devices).any(|name| Role::Gpu.has_device(name));
    let is_unread = |gpus: &Vec<GpuReading>| gpus.iter().any(|gpu| gpu.percent.is_none());
    let awaits_gpu =
        |judged: &&&Judged<'_>| judged.waits.iter().any(|(_, wait)| wait.kind == Kind::OnGpu);
    let spinners = gpus.iter().filter(|(_, state)| *state == GpuState::Spinning).count();
    // A copy to or from a GPU shows as no use at all.
    let is_copying = |gpu: &GpuReading| {
        gpu.is_own
            && gpu.state() == Some(GpuState::Idle)
            && gpu.host_reads_per_s >= Some(POLLING_HOST_PER_S.start)
    };
    let awaits_idle_gpu = work.iter().filter(awaits_gpu).count() > spinners
        && (spinners == 0 || spinners < gpus.len());
    if uses_gpu && seen.gpus.as_ref().is_none_or(is_unread) {
        Some("its GPUs can't be read")
    } else if awaits_idle_gpu || seen.gpus.iter().flatten().any(is_copying) {
        Some("it waits for a GPU that may be copying")
    } else if spinners == 0 {
        None
    } else {
        let is_pending = threads_of_collectives(work).any(View::is_busy);
        let mut spin =
            seen.gpus.iter().flatten().filter(|gpu| gpu.state() == Some(GpuState::Spinning));
        let poll_host = spin.all(|gpu| {
            gpu.host_reads_per_s.is_some_and(|reads| POLLING_HOST_PER_S.contains(&reads))
        });
        (!is_pending || !poll_host)
            .then_some("its GPU's kernel may be waiting for other ranks, or doing light work")
    }
}
