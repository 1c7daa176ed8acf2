//! The node's power, from the best meter that the kernel offers.

use std::path::{Path, PathBuf};

use crate::sysfs::{find, number, text};

/// The hwmon drivers that measure a whole node, unlike those of a GPU or one supply.
const NODE_METERS: [&str; 2] = ["power_meter", "aem"];

/// One reading of a meter.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    /// A whole node's watts, and the meter's name.
    Node(&'static str, f64),
    /// The watts of Grace's processors and their memory, without the GPUs.
    Grace(f64),
    /// The microjoules that each package and its memory have used, and where that count wraps.
    Rapl(Vec<[f64; 2]>),
}

impl Reading {
    /// From under a root such as `/sys`.
    pub fn take(sys: &Path) -> Option<Reading> {
        let is_named = |folder: &PathBuf, names: &[&str]| {
            names.iter().any(|name| text(folder.join("name")).starts_with(name))
        };
        let cray = || number(sys.join("cray/pm_counters/power"));
        // Older drivers keep their files with the device.
        let folders = find(sys, "class/hwmon/*").flat_map(|hwmon| [hwmon.join("device"), hwmon]);
        let meters = folders.filter(|folder| is_named(folder, &NODE_METERS)).filter_map(|folder| {
            let microwatts =
                ["power1_average", "power1_input"].map(|name| number(folder.join(name)));
            let watts = microwatts.into_iter().flatten().reduce(f64::max)? / 1e6;
            Some((text(folder.join("power1_oem_info")), watts))
        });
        let hwmon = || Reading::of_meters(&meters.collect::<Vec<_>>());
        // The other zones are parts of a package, or overlap them all.
        let rapl = || {
            let zones = find(sys, "class/powercap/intel-rapl:*")
                .filter(|it| is_named(it, &["package", "dram"]));
            let read = |it: PathBuf| {
                Some([number(it.join("energy_uj"))?, number(it.join("max_energy_range_uj"))?])
            };
            zones
                .map(read)
                .collect::<Option<Vec<_>>>()
                .filter(|it| !it.is_empty())
                .map(Reading::Rapl)
        };
        let cray = cray().filter(|&watts| watts > 0.0).map(|watts| Reading::Node("Cray", watts));
        cray.or_else(hwmon).or_else(rapl)
    }

    /// From each ACPI or AEM meter's label and watts. Grace has several meters for each socket, which
    /// overlap. That of a whole module has the GPU too, and only Grace Hopper has one.
    fn of_meters(meters: &[(String, f64)]) -> Option<Reading> {
        let sum = |kind: &str| {
            let mut sockets = meters.iter().filter(|(label, _)| label.starts_with(kind));
            let total =
                sockets.try_fold(0.0, |sum, &(_, watts)| (watts > 0.0).then_some(sum + watts));
            total.filter(|&watts| watts > 0.0)
        };
        if meters.iter().any(|(label, _)| label.contains(" Power Socket ")) {
            let modules = sum("Module Power").map(|watts| Reading::Node("Grace's modules", watts));
            return modules.or_else(|| sum("Grace Power").map(Reading::Grace));
        }
        let mut watts = meters.iter().map(|&(_, watts)| watts);
        watts.find(|&watts| watts > 0.0).map(|watts| Reading::Node("hwmon", watts))
    }

    pub fn meter(&self) -> &'static str {
        match self {
            Reading::Node(name, _) => name,
            Reading::Grace(_) => "Grace's processors",
            Reading::Rapl(_) => "RAPL",
        }
    }

    /// The watts in the `seconds` since `before`. RAPL and Grace lack the GPUs, whose watts are `None` if the
    /// node has some that can't be read.
    pub fn watts(&self, before: Option<&Reading>, seconds: f64, gpus: Option<f64>) -> Option<f64> {
        match (self, before) {
            (Reading::Node(_, watts), _) => Some(*watts),
            (Reading::Grace(watts), _) => Some(watts + gpus?),
            (Reading::Rapl(now), Some(Reading::Rapl(before))) if now.len() == before.len() => {
                let used = now
                    .iter()
                    .zip(before)
                    .map(|([now, top], [then, _])| (now - then).rem_euclid(*top));
                Some(used.sum::<f64>() / 1e6 / seconds + gpus?)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::write;

    #[test]
    fn rapl_adds_packages_memory_and_gpus_across_a_wrap() {
        let sys = tempfile::tempdir().unwrap();
        let take = |joules: [u32; 3]| {
            for ((zone, name), joules) in
                [("0", "package-0"), ("0:0", "core"), ("0:1", "dram")].iter().zip(joules)
            {
                let energy = format!("{joules}000000\n");
                let files = [
                    ("name", *name),
                    ("energy_uj", &energy),
                    ("max_energy_range_uj", "65000000000\n"),
                ];
                write(sys.path(), &format!("class/powercap/intel-rapl:{zone}"), &files);
            }
            Reading::take(sys.path()).unwrap()
        };
        let (before, now) = (take([64_000, 1, 100]), take([5000, 4000, 700]));
        let watts = [Some(50.0), None].map(|gpus| now.watts(Some(&before), 60.0, gpus));
        assert_eq!(watts, [Some(100.0 + 10.0 + 50.0), None]);
    }

    #[test]
    fn graces_sockets_are_added_up_and_its_overlapping_meters_are_not() {
        let sys = tempfile::tempdir().unwrap();
        let watts_with = |meters: &[(&str, u32)]| {
            for (label, watts) in meters {
                let microwatts = format!("{watts}000000\n");
                let files = [
                    ("name", "power_meter\n"),
                    ("power1_oem_info", label),
                    ("power1_average", &microwatts),
                ];
                write(sys.path(), &format!("class/hwmon/{label}/device"), &files);
            }
            Reading::take(sys.path()).and_then(|reading| reading.watts(None, 60.0, Some(7.0)))
        };
        assert_eq!(watts_with(&[("CPU Power Socket 0", 80), ("SysIO Power Socket 0", 1)]), None);
        let processors = [("Grace Power Socket 0", 100), ("Grace Power Socket 1", 120)];
        assert_eq!(watts_with(&processors), Some(227.0));
        let modules = [("Module Power Socket 0", 400), ("Module Power Socket 1", 500)];
        assert_eq!(watts_with(&modules), Some(900.0));
    }

    #[test]
    fn crays_counter_comes_before_an_acpi_meter_and_a_gpus_sensor_is_no_meter() {
        let sys = tempfile::tempdir().unwrap();
        let after = |folder, files: &[_]| {
            write(sys.path(), folder, files);
            Reading::take(sys.path())
        };
        assert_eq!(
            after("class/hwmon/hwmon0", &[("name", "amdgpu\n"), ("power1_average", "90000000\n")]),
            None
        );
        let acpi = [("name", "power_meter\n"), ("power1_average", "312000000\n")];
        assert_eq!(after("class/hwmon/hwmon1/device", &acpi), Some(Reading::Node("hwmon", 312.0)));
        let cray = [("power", "455 W 1700000000000000 us\n")];
        assert_eq!(after("cray/pm_counters", &cray), Some(Reading::Node("Cray", 455.0)));
    }
}
