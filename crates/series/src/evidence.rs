//! No evidence, no kill: when a step may not be judged at all.

use std::fmt;

use super::PowerSeries;

/// A node with only gaps for this many ticks is masked out.
pub(crate) const SILENT_TICKS: usize = 5;
const UNJUDGED_TICKS: usize = 2;

/// Why a step was not scored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoEvidence {
    /// It is in its first two ticks.
    TooYoung,
    /// More than a fifth of its nodes have no reading of their own.
    #[allow(missing_docs)]
    Masked { masked: usize, nodes: usize },
}

impl fmt::Display for NoEvidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NoEvidence::TooYoung => write!(f, "the step has only just started"),
            NoEvidence::Masked { masked, nodes } => {
                write!(f, "{masked} of its {nodes} nodes have lately had no reading of their own")
            }
        }
    }
}

/// Whether the step could be judged when it was `ticks` ticks old.
pub fn evidence_at(series: &PowerSeries, ticks: usize) -> Result<(), NoEvidence> {
    if ticks <= UNJUDGED_TICKS {
        return Err(NoEvidence::TooYoung);
    }
    let recent = ticks.saturating_sub(SILENT_TICKS)..ticks;
    let masked = series.rows().filter(|row| row[recent.clone()].iter().all(|w| w.is_nan())).count();
    let nodes = series.nodes().len();
    if nodes == 0 || masked * 5 > nodes {
        return Err(NoEvidence::Masked { masked, nodes });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: &[(f32, usize)] = &[(200.0, 20)];
    const DIES_AT_10: &[(f32, usize)] = &[(200.0, 10), (0.0, 10)];

    #[test]
    fn a_step_is_first_judged_at_its_third_tick() {
        let series = PowerSeries::of_runs(&[BUSY]);
        assert_eq!(evidence_at(&series, 2), Err(NoEvidence::TooYoung));
        assert_eq!(evidence_at(&series, 3), Ok(()));
    }

    #[test]
    fn five_gaps_mask_a_node_and_more_than_a_fifth_masked_is_no_evidence() {
        let four = PowerSeries::of_runs(&[BUSY, BUSY, BUSY, DIES_AT_10]);
        assert_eq!(evidence_at(&four, 14), Ok(()));
        assert_eq!(evidence_at(&four, 15), Err(NoEvidence::Masked { masked: 1, nodes: 4 }));
        let five = PowerSeries::of_runs(&[BUSY, BUSY, BUSY, BUSY, DIES_AT_10]);
        assert_eq!(evidence_at(&five, 20), Ok(()));
    }
}
