//! AMD's GPUs, from the files of the amdgpu driver. Nothing is held open.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Glance;
use crate::sysfs::{find, name_of, number, text};

/// Those that ROCm can use, in its order. From under a root such as `/sys`.
pub fn glance(sys: &Path) -> Vec<Glance> {
    let kfd = sys.join("class/kfd/kfd");
    let processes = find(&kfd, "proc/*")
        .filter_map(|folder| Some((name_of(&folder).parse::<u32>().ok()?, folder)));
    let queues = processes
        .flat_map(|(pid, folder)| find(&folder, "queues/*/gpuid").map(move |gpu| (text(gpu), pid)));
    let mut pids = queues.unique().into_group_map();
    let of_gpu = |node: PathBuf| {
        // The processors are nodes too, and have the id 0.
        let id = Some(text(node.join("gpu_id"))).filter(|id| id != "0")?;
        let properties = text(node.join("properties"));
        let minor = properties.lines().find_map(|line| line.strip_prefix("drm_render_minor "))?;
        let (device, pids) =
            (sys.join(format!("class/drm/renderD{minor}/device")), pids.remove(&id));
        let value = |name| number(device.join(name));
        // A GPU that no process is on may be powered down, and then says nothing.
        let percent =
            |name| value(name).or(pids.is_none().then_some(0.0)).map(|percent| percent as f32);
        let meters = find(&device, "hwmon/*")
            .flat_map(|meter| ["power1_average", "power1_input"].map(|name| meter.join(name)));
        Some(Glance {
            percent: percent("gpu_busy_percent"),
            memory_percent: percent("mem_busy_percent"),
            watts: { meters }.find_map(number).map(|microwatts| (microwatts / 1e6) as f32),
            memory_bytes: value("mem_info_vram_used").map(|bytes| bytes as u64),
            host_reads_per_s: None,
            pids: Some(pids.unwrap_or_default()),
        })
    };
    let nodes =
        find(&kfd, "topology/nodes/*").sorted_by_key(|node| name_of(node).parse::<u32>().ok());
    nodes.filter_map(of_gpu).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::write;

    #[test]
    fn each_gpu_has_its_use_power_and_processes_and_a_processor_is_no_gpu() {
        let sys = tempfile::tempdir().unwrap();
        let write =
            |folder: &str, files: &[_]| write(sys.path(), &format!("class/{folder}"), files);
        for (node, id, minor) in [(0, "0\n", 0), (2, "5100\n", 128), (10, "6200\n", 136)] {
            let properties = format!("simd_count 440\ndrm_render_minor {minor}\n");
            crate::sysfs::write(
                sys.path(),
                &format!("class/kfd/kfd/topology/nodes/{node}"),
                &[("gpu_id", id), ("properties", &properties)],
            );
        }
        write("kfd/kfd/proc/812/queues", &[("0/gpuid", "5100\n"), ("1/gpuid", "5100\n")]);
        let busy = [
            ("gpu_busy_percent", "97\n"),
            ("mem_busy_percent", "31\n"),
            ("hwmon/hwmon4/power1_input", "412000000\n"),
        ];
        write("drm/renderD128/device", &busy);

        let unused = Glance {
            percent: Some(0.0),
            memory_percent: Some(0.0),
            pids: Some(vec![]),
            ..Glance::default()
        };
        let used = Glance {
            percent: Some(97.0),
            memory_percent: Some(31.0),
            watts: Some(412.0),
            pids: Some(vec![812]),
            ..Glance::default()
        };
        assert_eq!(glance(sys.path()), [used, unused]);
    }
}
