//! The kernel's lines that need no learning. docs/guide/logs.md lists them.
//!
//! A user can name a process anything of up to 15 bytes, and the kernel repeats that name, even at
//! the start of a line. So each pattern matches only from the start, and needs more than such a name
//! and the kernel's next word.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use scull_cluster::Timestamp;
use serde::Serialize;

/// A fault that a node's log showed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NodeFault {
    /// When.
    pub at: Timestamp,
    /// Where.
    pub node: String,
    /// What, in scull's words: the line may name another user's process.
    pub fault: String,
    /// Whether the line came by a way that no user can write to.
    pub vouched: bool,
    /// Whether it counts as a failure of the node.
    pub counts: bool,
}

/// What a fault says of its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The hardware has failed, and no user can cause that.
    Failure,
    /// The hardware or its driver was in trouble, and may have got over it.
    Warning,
    /// A program can cause it.
    Program,
}

use Severity::*;

/// After NVIDIA's catalogue of Xid errors.
const XIDS: [(u32, Severity, &str); 26] = [
    (8, Program, "the GPU stopped processing"),
    (13, Program, "an exception in the graphics engine"),
    (31, Program, "a GPU memory page fault"),
    (32, Warning, "a corrupt command stream"),
    (38, Warning, "a firmware error"),
    (43, Program, "a program was stopped after a fault"),
    (45, Program, "cleaning up after a program or an earlier error"),
    (48, Failure, "an uncorrectable GPU memory error"),
    (61, Warning, "a microcontroller warning"),
    (62, Warning, "a microcontroller halted"),
    (63, Warning, "a row of GPU memory is to be remapped"),
    (64, Failure, "bad GPU memory could not be remapped"),
    (68, Program, "an exception in the video decoder"),
    (69, Program, "a class error in the graphics engine"),
    // A healthy GPU reports this when its peer fails.
    (74, Warning, "an NVLink error"),
    (79, Failure, "the GPU has fallen off the bus"),
    (92, Warning, "many corrected GPU memory errors"),
    (94, Warning, "a GPU memory error that was contained"),
    (95, Failure, "a GPU memory error that was not contained"),
    (109, Program, "a context switch timed out"),
    (119, Warning, "the GPU's firmware did not answer"),
    (120, Warning, "an error in the GPU's firmware"),
    (140, Failure, "an unrecovered GPU memory error"),
    (143, Warning, "the GPU failed to start"),
    (149, Warning, "an NVLink error"),
    (154, Warning, "the GPU or the node needs a reset"),
];

const LINES: [(&str, Severity, &str); 17] = [
    (
        r"EDAC MC\d+: \d+ UE (memory [\w ]*error on |\w[ -~]* page:0x[0-9a-f]+ offset:0x)",
        Failure,
        "an uncorrected memory error",
    ),
    (r"mce: Uncorrected hardware memory error", Failure, "an uncorrected memory error"),
    (
        r"(Memory failure|MCE): 0x[0-9a-f]+: (Killing|Sending SIGBUS to) ",
        Failure,
        "an uncorrected memory error",
    ),
    (
        r"mce: \[Hardware Error\]: CPU \d+: Machine Check Exception",
        Failure,
        "a machine check exception",
    ),
    (
        r"\[Hardware Error\]: (Uncorrected, software \w+|System Fatal) error",
        Failure,
        "a machine check exception",
    ),
    (r"\{\d+\}\[Hardware Error\]: event severity: fatal", Failure, "a fatal hardware error"),
    (
        r"\{\d+\}\[Hardware Error\]: event severity: recoverable",
        Warning,
        "a recoverable hardware error",
    ),
    (
        r"\w+ [0-9a-f:.]{12,}: (AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)",
        Failure,
        "a fatal PCIe error",
    ),
    (
        r"NVRM: GPU (at )?[0-9a-f:.]{12,}:? (GPU )?has fallen off the bus",
        Failure,
        "the GPU has fallen off the bus",
    ),
    (
        r"NVRM: The NVIDIA GPU [0-9a-f:.]{12,}[ -~]* fallen off the bus",
        Failure,
        "the GPU has fallen off the bus",
    ),
    (
        r"nvme nvme\d+: (controller is down|Device not ready|Removing after probe failure|Disabling device after reset failure)",
        Failure,
        "an NVMe disk stopped answering",
    ),
    (
        r"mlx5_core [0-9a-f:.]{12,}: \S+ ?\S* device's health compromised",
        Warning,
        "a network card stopped answering",
    ),
    (r"((NMI )?watchdog: )?(CPU\d+: )?Watchdog detected hard LOCKUP", Warning, "a CPU locked up"),
    (r"LustreError: \d+:\d+:\([\w.]+:\d+:\w+\(\)\) LBUG", Warning, "a bug in Lustre"),
    (r"(NMI )?watchdog: BUG: soft lockup", Program, "a CPU was stuck in the kernel"),
    (
        r"(Memory cgroup out|Out) of memory: Kill",
        Program,
        "a process was killed for lack of memory",
    ),
    (r"(blk_update_request: )?(I/O|critical medium) error, dev ", Program, "a disk error"),
];

/// In the lines above that a program can cause. Whatever a model's settings say, it acts on none.
pub(crate) const PROVOKABLE: [&str; 4] =
    ["soft lockup", "of memory: Kill", "I/O error", "critical medium error"];

/// The kernel's uptime, where it is left in.
const START: &str = r"^(?-u)(?:\[ *\d+\.\d+\] )?";

fn patterns() -> impl Iterator<Item = String> {
    LINES.iter().map(|(pattern, ..)| format!("{START}{}", pattern.replace(r"\S", "[!-~]")))
}

/// What a line of the kernel's says is wrong, if it is a known one.
pub fn known_fault(message: &str) -> Option<(Severity, String)> {
    static XID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(
            r"{START}NVRM: Xid \((?:PCI:)?[0-9a-fA-F:.]+(?: GPU-C?I:\d+)*\): (\d{{1,3}}),"
        ))
        .unwrap()
    });
    static OTHERS: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(patterns()).unwrap());
    if let Some(found) = XID.captures(message) {
        let number: u32 = found[1].parse().ok()?;
        return Some(match XIDS.iter().find(|it| it.0 == number) {
            Some((_, severity, words)) => (*severity, format!("GPU error Xid {number}, {words}")),
            None => (Program, format!("GPU error Xid {number}")),
        });
    }
    let (_, severity, words) = LINES[OTHERS.matches(message).into_iter().next()?];
    Some((severity, words.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_its_own_severity_whatever_a_user_names_their_process() {
        for (line, severity) in [
            (
                "NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', GPU has fallen off the bus.",
                Some(Failure),
            ),
            (
                "[ 812.345678] NVRM: Xid (0000:03:00): 48, An uncorrectable double bit error",
                Some(Failure),
            ),
            (
                "NVRM: Xid (PCI:0000:3b:00): 74, NVLink: fatal error detected on link 2",
                Some(Warning),
            ),
            (
                "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=Xid (0): 79, x, Ch 00000008",
                Some(Program),
            ),
            ("NVRM: Xid (PCI:0000:3b:00): 999, new", Some(Program)),
            ("EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0", Some(Failure)),
            ("EDAC MC1: 1 CE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0", None),
            (
                "pcieport 0000:00:03.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=x",
                Some(Failure),
            ),
            ("pcieport 0000:00:03.0: PCIe Bus Error: severity=Corrected, type=Physical", None),
            (
                "mlx5_core 0000:5e:00.0: poll_health:825:(pid 0): device's health compromised",
                Some(Warning),
            ),
            ("Out of memory: Killed process 7 (EDAC MC0: 1 UE) total-vm:1kB", Some(Program)),
            ("EDAC MC0: 1 UE [77]: segfault at 0 ip 0000", None),
            ("EDAC MC0: 1 UE invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0", None),
            ("EDAC MC0: 1 UE [7]: segfault at 0 in a page:0x1 offset:0x1[4+1]", None),
            ("EDAC MC0: 1 UE on mc#0csrow#2 (csrow:2 page:0x0 offset:0x0 grain:64)", Some(Failure)),
            ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=7, Contained", Some(Warning)),
            (
                "Memory failure: 0x3710b3: Sending SIGBUS to a.out:2103 due to hardware",
                Some(Failure),
            ),
            ("Memory failure: invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0", None),
            ("[Hardware Error]: Uncorrected, software restartable error.", Some(Failure)),
            ("[Hardware Error]: Corrected error, no action required.", None),
            ("nvme nvme0: Disabling device after reset failure: -19", Some(Failure)),
            ("Watchdog detected hard LOCKUP on cpu 3", Some(Warning)),
            ("NVRM: Xid (0): [79]: segfault at 0 ip 0000", None),
            ("traps: a[7] NVRM: Xid (PCI:0000:3b:00): 79, x", None),
        ] {
            assert_eq!(known_fault(line).map(|it| it.0), severity, "{line}");
        }
    }
}
