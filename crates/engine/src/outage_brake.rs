//! Holds acts back while so much looks sick at once that the cause is likely elsewhere.

use scull_cluster::{Alert, count};

use crate::Brake;

/// What looks sick. Each holds back the acts that rest on its own evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// Running steps, by their detectors.
    Steps,
    /// Nodes, by their sensors.
    Sensors,
    /// Nodes, by their logs.
    Predictions,
}

/// The brake for one kind of outage.
#[derive(Debug, Clone)]
pub struct OutageBrake {
    outage: Outage,
    looks_until_calm: u32,
}

impl OutageBrake {
    /// One that is on or off.
    pub fn new(outage: Outage, is_on: bool) -> OutageBrake {
        OutageBrake { outage, looks_until_calm: is_on.into() }
    }

    /// Whether acts are held back.
    pub fn is_on(&self) -> bool {
        self.looks_until_calm > 0
    }

    /// What it holds acts back as, while it is on.
    pub fn brake(&self) -> Option<Brake> {
        self.is_on().then_some(match self.outage {
            Outage::Steps => Brake::ManySick,
            Outage::Sensors => Brake::ManyOutliers,
            Outage::Predictions => Brake::ManyPredicted,
        })
    }

    /// Takes in how many look sick now, of which `many` make an outage. Gives an alert when the
    /// brake comes on or off.
    pub fn observe(&mut self, sick: usize, many: usize) -> Option<Alert> {
        // Jobs come back from an outage one by one, and the last are no sicker than the first.
        let calm_after = if self.outage == Outage::Steps { 10 } else { 1 };
        let was_on = self.is_on();
        self.looks_until_calm =
            if sick >= many { calm_after } else { self.looks_until_calm.saturating_sub(1) };
        (self.is_on() != was_on).then(|| self.alert(sick))
    }

    fn alert(&self, sick: usize) -> Alert {
        let (headline, advice, all_clear) = match self.outage {
            Outage::Steps => (
                format!("{} look hung at once", count(sick as u64, "running step")),
                "Suspect the file system or the sensors. Nothing is stopped until it passes.",
                "few jobs look hung now, so stops resume",
            ),
            Outage::Sensors => (
                "Many nodes have unusual readings at once".to_owned(),
                "Suspect the sensors or the cooling. No more outliers are left out until it passes; see `scull nodes rank`.",
                "few nodes have unusual readings now, so outliers are left out again",
            ),
            Outage::Predictions => (
                "Many nodes are predicted to fail at once".to_owned(),
                "Suspect the network, a file system or the cooling. No prediction is acted on until it passes; see `scull logs status`.",
                "few nodes are predicted to fail now, so predictions are acted on again",
            ),
        };
        match self.is_on() {
            true => Alert { headline, advice: Some(advice.into()) },
            false => Alert { headline: all_clear.to_owned(), advice: None },
        }
    }
}
