//! Follows the files that one job's processes print to, and when the job last wrote any other.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    time::Instant,
};

use scull_progress::{Observation, Output, OutputFile, Process, is_launcher, wrote_file};

use crate::{
    closer_look::open_as_owner,
    job_watch::Scene,
    process_table::{Entry, read_lossy},
    reader::{NewLines, Readers, Request},
    threads::number,
};

/// The lines of so many files are compared. If more of them grow, the job is taken to say something new.
const MOST_FILES_READ: usize = 4;
/// File systems that keep their own cache, or none, so that the kernel counts no write to them.
const UNCOUNTED: [&str; 8] = ["gpfs", "beegfs", "wekafs", "panfs", "dvs", "pvfs2", "fuse", "mmfs"];
/// Those of FUSE that hold no job's files.
const HARMLESS: [&str; 4] = ["fusectl", "fuse.lxcfs", "fuse.gvfsd-fuse", "fuse.portal"];

#[derive(Default)]
pub struct OutputWatch {
    /// How far each file had been written at the last look.
    ends: BTreeMap<PathBuf, u64>,
    /// The hashes of the lines that have been seen.
    known_lines: Vec<u32>,
    latest: Output,
    /// When the job last wrote a file, or else when it was first looked at; and which it was.
    pub saved: Option<(Instant, bool)>,
}

/// One file, and a process that has it open.
struct Open<'a> {
    kind: OutputFile,
    end: u64,
    holder: (&'a Entry, u8),
}

/// Whether the node has a writable file system whose writes the kernel doesn't count.
pub fn has_uncounted_files() -> bool {
    read_lossy("/proc/mounts").lines().any(|mount| {
        let mut fields = mount.split(' ').skip(2);
        let (kind, options) =
            (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        UNCOUNTED.iter().any(|name| kind.starts_with(name))
            && !HARMLESS.contains(&kind)
            && options.starts_with("rw")
    })
}

/// Whether a process has a shared, writable mapping of a file that will outlast it.
fn maps_file(pid: u32) -> bool {
    read_lossy(format!("/proc/{pid}/maps")).lines().any(|mapping| {
        let path = mapping.find('/').map_or("", |start| &mapping[start..]);
        mapping.contains(" rw-s ")
            && !path.is_empty()
            && !path.starts_with("/dev/")
            && !path.ends_with("(deleted)")
    })
}

impl OutputWatch {
    /// Adds the output to an observation that has the processes' counters.
    pub fn look(&mut self, observation: &mut Observation, scene: &Scene, readers: &mut Readers) {
        let files = open_files(observation, scene);
        let mut output = Output { lines: 0, slurms_bytes: 0, bytes: 0, ..self.latest };
        output.has_uncounted_files = scene.machine.has_uncounted_files();
        let gain = |(path, file): (&PathBuf, &Open<'_>)| {
            let first_seen = if observation.seconds.is_some() { 0 } else { file.end };
            file.end.saturating_sub(self.ends.get(path).copied().unwrap_or(first_seen))
        };
        let gains: Vec<_> =
            files.iter().map(|file| (file.1, gain(file))).filter(|(_, bytes)| *bytes > 0).collect();
        for (place, &(file, bytes)) in gains.iter().enumerate() {
            output.bytes += bytes;
            output.slurms_bytes += if file.kind == OutputFile::Slurms { bytes } else { 0 };
            match (place < MOST_FILES_READ).then(|| self.compare(file, bytes, readers)).flatten() {
                Some(NewLines { lines, has_news, .. }) => {
                    output.lines += lines;
                    output.repeated_lines =
                        if has_news { 0 } else { output.repeated_lines + lines };
                }
                None => output.repeated_lines = 0,
            }
        }
        // News in one file is news, whatever the files after it repeat.
        if output.repeated_lines < self.latest.repeated_lines + output.lines {
            output.repeated_lines = 0;
        }
        output.quiet_looks =
            if output.lines > 0 { 0 } else { output.quiet_looks.saturating_add(1) };
        let stores = |process: &&Process| {
            process.output.is_some() && process.used.is_some_and(|used| used.stored_bytes > 0)
        };
        let storing =
            observation.processes.iter().filter(stores).filter(|one| !is_launcher(&one.command));
        output.has_mapped_files = storing.take(MOST_FILES_READ).any(|one| maps_file(one.pid));
        observation.output = output;

        let printers = observation.processes.iter().filter(|process| process.output.is_some());
        let written: u64 = printers.filter_map(|process| Some(process.used?.written_bytes)).sum();
        self.latest = Output {
            unexplained_bytes: (output.bytes + output.unexplained_bytes)
                .saturating_sub(written)
                .min(output.bytes),
            ..output
        };
        self.ends = files.into_iter().map(|(path, file)| (path, file.end)).collect();
        let has_written = wrote_file(observation);
        if has_written || self.saved.is_none() {
            self.saved = Some((Instant::now(), has_written));
        }
    }

    /// Has a reader compare a file's last bytes with the lines before them.
    fn compare(&mut self, file: &Open<'_>, bytes: u64, readers: &mut Readers) -> Option<NewLines> {
        let (owner, handles) =
            open_as_owner(file.holder.0, &[&format!("fd/{}", file.holder.1)]).ok()?;
        let request =
            Request::Output { bytes: file.end - bytes..file.end, known: self.known_lines.clone() };
        let mut found = readers.ask::<Option<NewLines>>(&owner, &request, &handles).ok()??;
        self.known_lines = std::mem::take(&mut found.known);
        Some(found)
    }
}

/// Notes each process's file in the observation. The kernel tells how far a file has been written
/// without asking its file system, which may be down.
fn open_files<'a>(observation: &mut Observation, scene: &'a Scene) -> BTreeMap<PathBuf, Open<'a>> {
    let file_of = |member: &Entry, fd: u8| {
        let path = fs::read_link(format!("/proc/{}/fd/{fd}", member.id.pid)).ok()?;
        (path.is_absolute() && (!path.starts_with("/dev") || path.starts_with("/dev/shm")))
            .then_some(path)
    };
    let tasks = scene.members.iter().filter(|member| scene.tasks.contains(&member.id));
    let slurms: BTreeSet<_> =
        tasks.flat_map(|task| [1, 2].map(|fd| file_of(task, fd))).flatten().collect();
    let mut files = BTreeMap::<_, Open<'_>>::new();
    for (process, member) in observation.processes.iter_mut().zip(&scene.members) {
        for (fd, path) in [1, 2].into_iter().filter_map(|fd| Some((fd, file_of(member, fd)?))) {
            let kind = if slurms.contains(&path) { OutputFile::Slurms } else { OutputFile::Own };
            process.output = process.output.max(Some(kind));
            let end = number(&read_lossy(format!("/proc/{}/fdinfo/{fd}", member.id.pid)), "pos")
                .unwrap_or(0);
            let file = files.entry(path).or_insert(Open { kind, end, holder: (member, fd) });
            file.end = file.end.max(end);
        }
    }
    files
}
