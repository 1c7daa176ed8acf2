//! A random share of the jobs that scull would stop are left alone, so that someone can know how
//! the others would have ended.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;

/// Whether the draw named `ticket` spares its job. The same ticket always draws alike, and without
/// the site's secret nobody can tell how. The chance is the same for every job: one that rose with
/// the size asked for would be its owner's to steer.
pub fn is_spared(secret: &[u8; 16], ticket: &str, chance: f32) -> bool {
    let mut hasher = SipHasher24::new_with_key(secret);
    hasher.write(ticket.as_bytes());
    ((hasher.finish() >> 11) as f64) < f64::from(chance) * (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_job_has_the_same_chance_whatever_the_secret() {
        for ticket in (0..450).map(|id| id.to_string()) {
            let spared = (0..10_000u128)
                .filter(|secret| is_spared(&secret.to_be_bytes(), &ticket, 0.1))
                .count();
            // 4.5 standard deviations.
            assert!((865..=1135).contains(&spared), "job {ticket}: {spared}");
        }
    }

    #[test]
    fn a_tenth_of_jobs_is_spared_and_which_depends_on_the_secret() {
        let spared = |secret| {
            (0..20_000)
                .filter(|id| is_spared(&[secret; 16], &id.to_string(), 0.1))
                .collect::<Vec<_>>()
        };
        assert!((1850..2150).contains(&spared(1).len()));
        assert!(spared(1) == spared(1) && spared(1) != spared(2));
        assert!(!is_spared(&[1; 16], "7", 0.0) && is_spared(&[1; 16], "7", 1.0));
    }
}
