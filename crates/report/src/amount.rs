//! Hours, with what they come to in money and energy.

use std::ops::AddAssign;

use serde::Serialize;

/// Some time of some jobs, in every measure.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Amount {
    /// In the site's unit.
    pub hours: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// `None` where it can't be given.
    pub money: Option<f64>,
    pub kwh: Option<f64>,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Amount) {
        self.hours += more.hours;
        self.cpu_hours += more.cpu_hours;
        self.gpu_hours += more.gpu_hours;
        self.money = more.money.map(|it| it + self.money.unwrap_or(0.0));
        self.kwh = more.kwh.map(|it| it + self.kwh.unwrap_or(0.0));
    }
}
