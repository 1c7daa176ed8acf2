//! Looks at a machine's jobs, each in a thread of its own. A look that is slow or blocked is left
//! to run, so that it costs only its own job's evidence.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use scull_progress::{Look, Observation};

use crate::job_watch::{JobWatch, Scene};

/// So many looks are under way at once, which bounds the readers' memory.
const AT_ONCE: usize = 3;
/// A look that has taken longer than this no longer holds up the next one.
const TURN: Duration = Duration::from_secs(1);

type Finished<Key> = (Key, JobWatch, (Look, Observation));

/// The jobs that are being followed.
pub struct Watches<Key> {
    /// When each was last begun, and its watch, unless a look has that now.
    by_key: HashMap<Key, (Option<Instant>, Option<JobWatch>)>,
    channel: (Sender<Finished<Key>>, Receiver<Finished<Key>>),
}

impl<Key> Default for Watches<Key> {
    fn default() -> Self {
        Watches { by_key: HashMap::new(), channel: mpsc::channel() }
    }
}

impl<Key: Clone + Eq + Hash + Send + 'static> Watches<Key> {
    /// What `keep` makes of a look at each job. A look that ends after `patience` counts for the
    /// next call, unless a newer one has ended by then.
    pub fn look<Kept>(
        &mut self,
        mut scenes: Vec<(Key, Scene)>,
        patience: Duration,
        keep: impl Fn(Look, Observation, Option<&JobWatch>) -> Kept,
    ) -> Vec<(Key, Kept)> {
        let deadline = Instant::now() + patience;
        let mut earlier = std::mem::take(&mut self.by_key);
        let fresh = || (None, Some(JobWatch::default()));
        self.by_key = scenes
            .iter()
            .map(|(key, _)| (key.clone(), earlier.remove(key).unwrap_or_else(fresh)))
            .collect();
        scenes.sort_by_key(|(key, _)| self.by_key[key].0);
        let (mut results, mut running) = (HashMap::new(), HashMap::new());
        let mut waiting = scenes.iter();
        let mut timeout = Duration::ZERO;
        while Instant::now() < deadline {
            if let Ok((key, watch, (look, observation))) = self.channel.1.recv_timeout(timeout) {
                running.remove(&key);
                if let Some(slot) = self.by_key.get_mut(&key) {
                    results.insert(key, keep(look, observation, Some(slot.1.insert(watch))));
                }
                timeout = Duration::ZERO;
                continue;
            }
            while running.values().filter(|began: &&Instant| began.elapsed() < TURN).count()
                < AT_ONCE
                && let Some((key, scene)) = waiting.next()
            {
                running.extend(self.begin(key, scene).map(|began| (key.clone(), began)));
            }
            if running.is_empty() {
                break;
            }
            timeout = TURN / 4;
        }
        let result = |(key, scene): (Key, Scene)| {
            let kept = results.remove(&key).unwrap_or_else(|| {
                let (look, observation) = scene.unread();
                keep(look, observation, None)
            });
            (key, kept)
        };
        scenes.into_iter().map(result).collect()
    }

    /// Gives when it began, unless the job's last look is still under way.
    fn begin(&mut self, key: &Key, scene: &Scene) -> Option<Instant> {
        let (began, watch) = self.by_key.get_mut(key)?;
        let (mut own, key, scene, sender) =
            (watch.take()?, key.clone(), scene.clone(), self.channel.0.clone());
        let look = move || {
            // A panic costs the job its history, and not its later looks.
            let seen = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| own.look(&scene)));
            let (own, seen) =
                seen.map_or_else(|_| (JobWatch::default(), scene.unread()), |seen| (own, seen));
            sender.send((key, own, seen)).ok();
        };
        if thread::Builder::new().spawn(look).is_err() {
            *watch = Some(JobWatch::default());
            return None;
        }
        Some(*began.insert(Instant::now()))
    }
}
