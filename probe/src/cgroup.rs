//! What a job's cgroup counts, under v1 or v2, where Slurm has made one.

use std::path::{Path, PathBuf};

use crate::sysfs::text;

/// Version 1 has a huge number where there is no limit.
const NO_LIMIT: u64 = 1 << 60;

/// A job's folder in each hierarchy.
#[derive(Default)]
pub struct JobCgroup(Vec<PathBuf>);

impl JobCgroup {
    /// From the `cgroup` file of a process in one of the job's steps, under a root such as `/sys/fs/cgroup`.
    pub fn of(file: &str, root: &Path) -> JobCgroup {
        let folder = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            Some(root.join(controllers).join(path.split_once("/step_")?.0))
        };
        JobCgroup(file.lines().filter_map(folder).collect())
    }

    pub fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    fn read(&self, name: &str) -> Option<String> {
        self.0.iter().map(|folder| text(folder.join(name))).find(|text| !text.is_empty())
    }

    /// All that the job has used on this node, with its steps that have ended.
    pub fn cpu_s(&self) -> Option<f64> {
        let of_v1 = || Some(self.read("cpuacct.usage")?.parse::<f64>().ok()? / 1e9);
        of_v1().or_else(|| Some(value(&self.read("cpu.stat")?, "usage_usec")? as f64 / 1e6))
    }

    /// The most that the kernel has ever charged it, and the page cache's part of what it is charged now.
    pub fn peak_and_cache(&self) -> Option<(u64, u64)> {
        let peak = self.read("memory.max_usage_in_bytes").or_else(|| self.read("memory.peak"))?;
        let now = self.read("memory.usage_in_bytes").or_else(|| self.read("memory.current"))?;
        Some((peak.parse().ok()?, now.parse::<u64>().ok()?.saturating_sub(self.memory()?.0)))
    }

    /// The memory that the kernel can't take back, and the limit.
    pub fn memory(&self) -> Option<(u64, Option<u64>)> {
        let counts = self.read("memory.stat")?;
        let held =
            ["total_rss", "total_shmem", "anon", "shmem", "pagetables", "slab_unreclaimable"];
        let is_v1 = value(&counts, held[0]).is_some();
        let held = if is_v1 { &held[..2] } else { &held[2..] };
        let limit = value(&counts, "hierarchical_memory_limit")
            .or_else(|| self.read("memory.max")?.parse().ok());
        Some((
            held.iter().filter_map(|name| value(&counts, name)).sum(),
            limit.filter(|&bytes| bytes < NO_LIMIT),
        ))
    }
}

fn value(counts: &str, name: &str) -> Option<u64> {
    counts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs::write;

    #[test]
    fn the_jobs_time_and_memory_are_read_under_v1_and_v2_and_its_page_cache_is_not() {
        let root = tempfile::tempdir().unwrap();
        let v1 = "rss 1\nshmem 1\nhierarchical_memory_limit 9000\ntotal_cache 7000\ntotal_rss 500\ntotal_shmem 40\n";
        write(root.path(), "memory/slurm/job_7", &[("memory.stat", v1)]);
        write(
            root.path(),
            "cpu,cpuacct/slurm/job_7",
            &[("cpuacct.usage", "2500000000\n"), ("cpu.stat", "nr_periods 0\n")],
        );
        let v2 = [
            ("memory.stat", "anon 500\nfile 7000\nshmem 40\nanon_thp 400\n"),
            ("memory.max", "max\n"),
            ("memory.peak", "9000\n"),
            ("memory.current", "7540\n"),
            ("cpu.stat", "usage_usec 2500000\n"),
        ];
        write(root.path(), "scope/job_8", &v2);
        let read = |file| {
            let cgroup = JobCgroup::of(file, root.path());
            (cgroup.cpu_s(), cgroup.memory())
        };
        let of_v1 = "4:memory:/slurm/job_7/step_0/task_1\n2:cpu,cpuacct:/slurm/job_7/step_0\n0::/";
        assert_eq!(read(of_v1), (Some(2.5), Some((540, Some(9000)))));
        assert_eq!(read("0::/scope/job_8/step_batch/user/task_0"), (Some(2.5), Some((540, None))));
        assert_eq!(read("0::/system.slice/slurmd.service"), (None, None));
        let of_v2 = JobCgroup::of("0::/scope/job_8/step_batch", root.path());
        assert_eq!(of_v2.peak_and_cache(), Some((9000, 7000)));
    }
}
