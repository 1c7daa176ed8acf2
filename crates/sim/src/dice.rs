//! The simulator's random draws, all from one seed.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

/// A seeded source of the draws.
pub struct Dice(ChaCha8Rng);

impl Dice {
    /// The same seed gives the same draws.
    pub fn new(seed: u64) -> Dice {
        Dice(ChaCha8Rng::seed_from_u64(seed))
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f32) -> bool {
        self.0.random::<f32>() < probability
    }

    /// Any number from `low` to `high`, each as likely as the next.
    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.0.random::<f32>()
    }

    /// Every doubling from `low` to `high` is as likely as the next.
    pub fn scale(&mut self, low: f32, high: f32) -> f32 {
        self.between(low.ln(), high.ln()).exp()
    }

    /// Like `scale`, for a whole number from `low` to `high`.
    pub fn count(&mut self, low: usize, high: usize) -> usize {
        (self.scale(low as f32, high as f32 + 1.0) as usize).clamp(low, high.max(low))
    }

    /// A whole number from 0 up to `limit`, which is left out.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit.max(1))
    }

    /// Normal noise around 0.
    pub fn noise(&mut self, deviation: f32) -> f32 {
        deviation * self.0.sample::<f32, _>(StandardNormal)
    }

    /// The time until something that comes at random, once in `mean` on average.
    pub fn wait(&mut self, mean: f32) -> f32 {
        mean * self.0.sample::<f32, _>(Exp1)
    }

    /// One of these.
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }
}
