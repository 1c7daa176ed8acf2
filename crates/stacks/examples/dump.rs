//! Prints the stacks of the processes whose ids it is given, to compare them with another tool's.
//!
//! Usage: dump [--native] PID...

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Write},
};

use scull_stacks::{AddressSpace, Files, Sample, Stacks};

fn main() -> io::Result<()> {
    let (options, pids): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|word| word == "--native");
    let (mut files, mut out) = (Files::default(), BufWriter::new(io::stdout().lock()));
    for pid in pids {
        let path = |name| format!("/proc/{pid}/{name}");
        let places = [File::open(path("root"))?, File::open(path("exe"))?];
        let space = AddressSpace::new(File::open(path("mem"))?, places, &fs::read(path("maps"))?);
        let mut stacks = Stacks::new(&space, &mut files);
        let tasks = fs::read_dir(path("task"))?.flatten();
        let ids = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok());
        let samples: Vec<_> = ids.map(|id| (id, at_rest(&pid, id).unwrap_or_default())).collect();
        let threads: Vec<_> =
            samples.iter().map(|(id, sample)| (*id, sample.stack_pointer())).collect();
        let python = stacks.python(&threads).unwrap_or_default();
        for (id, sample) in &samples {
            writeln!(out, "Thread {id}")?;
            for frame in python.get(id).into_iter().flatten() {
                writeln!(out, "    {} ({}:{})", frame.function, frame.file, frame.line)?;
            }
            for frame in if options.is_empty() { Vec::new() } else { stacks.native(sample) } {
                writeln!(
                    out,
                    "  {} in {}",
                    frame.function.as_deref().unwrap_or("?"),
                    frame.library
                )?;
                for line in stacks.lines(frame.address) {
                    writeln!(out, "    {} ({}:{})", line.function, line.file, line.line)?;
                }
            }
        }
    }
    out.flush()
}

/// The kernel's last two fields are the thread's stack pointer and instruction pointer.
fn at_rest(pid: &str, thread: i32) -> Option<Sample> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    let mut fields = text.split_whitespace().rev();
    let mut next = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    Some(Sample::at_rest(next()?, next()?))
}
