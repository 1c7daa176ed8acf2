//! Reads that may never return, as of a process that is stuck in an exec, or of a sick
//! GPU. Nothing can interrupt one, so its thread is left behind, and its subject is skipped until
//! that ends.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

/// What a read is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    /// What the kernel counts for a process.
    Process(i32),
    Gpus,
    Power,
    Fabric,
}

/// Runs reads in a thread that it can do without.
pub struct Timeouts {
    patience: Duration,
    left_behind: HashMap<Subject, JoinHandle<()>>,
}

struct Batch<I, T> {
    waiting: VecDeque<(usize, I)>,
    results: Vec<Option<T>>,
    /// The read in hand. Taking this away tells its thread that it was left behind.
    current: Option<usize>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Timeouts {
    /// One that gives each read at least this long.
    pub fn new(patience: Duration) -> Timeouts {
        Timeouts { patience, left_behind: HashMap::new() }
    }

    /// `None` if it blocked or panicked, now or earlier.
    pub fn one<T: Send + 'static>(
        &mut self,
        subject: Subject,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.each(vec![(subject, read)], |read| read()).pop()?
    }

    /// The same for many, which share a thread.
    pub fn each<I: Send + 'static, T: Send + 'static>(
        &mut self,
        items: Vec<(Subject, I)>,
        read: fn(I) -> T,
    ) -> Vec<Option<T>> {
        self.left_behind.retain(|_, thread| !thread.is_finished());
        let is_skipped = |subject| self.left_behind.contains_key(&subject);
        let (subjects, items): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let waiting = items.into_iter().enumerate().filter(|it| !is_skipped(subjects[it.0]));
        let results = subjects.iter().map(|_| None).collect();
        let batch =
            Arc::new(Mutex::new(Batch { waiting: waiting.collect(), results, current: None }));
        while !lock(&batch).waiting.is_empty() {
            let ((alive, ended), own) = (mpsc::channel::<()>(), batch.clone());
            let work = move || {
                let _alive = alive;
                work_through(&own, read);
            };
            let Ok(thread) = thread::Builder::new().spawn(work) else { break };
            let mut seen = None;
            while ended.recv_timeout(self.patience / 2) == Err(mpsc::RecvTimeoutError::Timeout) {
                let mut batch = lock(&batch);
                if let Some(place) = batch.current.take_if(|&mut it| Some(it) == seen) {
                    self.left_behind.insert(subjects[place], thread);
                    break;
                }
                seen = batch.current;
            }
        }
        std::mem::take(&mut lock(&batch).results)
    }
}

fn work_through<I, T>(batch: &Mutex<Batch<I, T>>, read: fn(I) -> T) {
    let mut shared = lock(batch);
    while let Some((place, item)) = shared.waiting.pop_front() {
        shared.current = Some(place);
        drop(shared);
        let result = read(item);
        shared = lock(batch);
        if shared.current.take_if(|&mut it| it == place).is_none() {
            return;
        }
        shared.results[place] = Some(result);
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::PathBuf};

    use super::*;

    #[test]
    fn a_read_that_blocks_costs_its_own_result_until_it_returns() {
        let folder = tempfile::tempdir().unwrap();
        let [good, pipe] = ["good", "pipe"].map(|name| folder.path().join(name));
        fs::write(&good, "text").unwrap();
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut reader = Timeouts::new(Duration::from_secs(2));
        let mut read = |paths: [&PathBuf; 3]| {
            let items = (0..).map(Subject::Process).zip(paths.map(PathBuf::clone)).collect();
            let results = reader.each(items, |path| fs::read_to_string(path).unwrap());
            results.iter().map(Option::is_some).collect::<Vec<_>>()
        };
        assert_eq!(read([&good, &pipe, &good]), [true, false, true]);
        assert_eq!(read([&good; 3]), [true, false, true]);
        fs::write(&pipe, "").unwrap();
        while read([&good; 3]) != [true; 3] {
            thread::yield_now();
        }
    }
}
