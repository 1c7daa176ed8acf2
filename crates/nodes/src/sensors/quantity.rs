//! What a sensor measures, which decides what a bad reading is and whether load can explain it.

use std::sync::LazyLock;

use regex::RegexSet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// Power, current, utilisation: how hard the node works, which is no symptom.
    Load,
    /// A fan's duty or power, or the air flow: how hard the node is cooled. Heat drives it, so it
    /// can't excuse heat.
    Cooling,
    /// How far a chip is from throttling, which repeats its temperature.
    Margin,
    /// The air or water on its way in.
    Inlet,
    Temperature,
    Fan,
    Voltage,
    Other,
}

/// The first that matches a sensor's name and unit counts.
const PATTERNS: [(Quantity, &str); 10] = [
    (Quantity::Cooling, r"fan.*(pwr|power|watts|percent|%)|watts.*fan|duty|pwm|air ?flow|\|cfm$"),
    (Quantity::Margin, r"(^|[^a-z])dts[^a-z]|margin|headroom"),
    (Quantity::Load, r"\|(watts|amps|percent|%|w|a)$"),
    (Quantity::Fan, r"\|rpm$|_rpm"),
    (Quantity::Voltage, r"\|(volts|v)$|_volts"),
    (Quantity::Inlet, r"(ambient|inlet|intake).*(temp|degrees|celsius|°)|temp.*(ambient|inlet)"),
    (Quantity::Temperature, r"(^|[^a-z]|cpu|gpu)temp|degrees|celsius|°|\|c$"),
    (Quantity::Load, r"power|pwr|watts|amperes|util|usage|load|busy|in use"),
    (Quantity::Fan, r"fan|tach"),
    (Quantity::Voltage, r"volt|batt|vbat|\dv\b"),
];

static MATCHER: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(PATTERNS.map(|(_, pattern)| pattern)).unwrap());

impl Quantity {
    pub fn of(name: &str, unit: &str) -> Quantity {
        let found = MATCHER.matches(&format!("{name}|{unit}").to_lowercase()).into_iter().next();
        found.map_or(Quantity::Other, |index| PATTERNS[index].0)
    }

    /// A BMC or an exporter gives 0, 255, 65535 or -999 for a sensor that it can't read. A fan may
    /// really stand still.
    #[inline]
    pub fn can_be(self, value: f64) -> bool {
        match self {
            Quantity::Inlet | Quantity::Temperature => value > 0.0 && value < 250.0,
            Quantity::Voltage => value != 0.0 && value != 255.0 && (-60.0..=600.0).contains(&value),
            Quantity::Fan => (0.0..65_535.0).contains(&value),
            Quantity::Load | Quantity::Cooling => (0.0..1e30).contains(&value),
            Quantity::Margin | Quantity::Other => {
                value.abs() < 1e30 && ![-999.0, -9999.0].contains(&value)
            }
        }
    }

    /// Whether more of it rightly brings more of `other`.
    pub fn drives(self, other: Quantity) -> bool {
        matches!(
            (self, other),
            (Quantity::Load, Quantity::Temperature | Quantity::Fan)
                | (Quantity::Cooling, Quantity::Fan)
        )
    }

    pub fn is_symptom(self) -> bool {
        !matches!(self, Quantity::Load | Quantity::Cooling | Quantity::Margin)
    }

    /// Sensors read in steps, so most of a kind may agree exactly, and a step off is nothing.
    pub fn least_spread(self, centre: f64, is_whole: bool) -> f64 {
        match self {
            Quantity::Inlet | Quantity::Temperature => 1.5,
            Quantity::Fan => 0.05 * centre.abs(),
            _ => (0.01 * centre.abs()).max(f64::from(is_whole)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Quantity::*, *};

    #[test]
    fn a_sensor_is_known_by_its_unit_or_else_its_name() {
        for (name, unit, quantity) in [
            ("PSU1 FAN_A DUTY", "percent", Cooling),
            ("CPU 1 DTS", "", Margin),
            ("CPU Utilization", "percent", Load),
            ("Power Supply Temp", "degrees C", Temperature),
            ("ipmi_temperature_celsius Inlet Temp", "", Inlet),
            ("ipmi_voltage_volts Power Good", "", Voltage),
            ("CMOS Battery", "", Voltage),
            ("cpu_temp", "", Temperature),
            ("smartctl_device_attribute sda Current_Pending_Sector", "", Other),
        ] {
            assert_eq!(Quantity::of(name, unit), quantity, "{name}");
        }
    }
}
