//! Compiles and starts the programs that the tests look at.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use scull_stacks::{AddressSpace, Files, NativeFrame, Sample, Stacks};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stacks/programs").join(name)
}

/// The number of the line that holds this text.
pub fn line_of(name: &str, text: &str) -> u32 {
    let source = fs::read_to_string(source(name)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

pub struct Program {
    pub path: PathBuf,
    pub directory: TempDir,
}

impl Program {
    /// `compiler` is a command with its options.
    pub fn compile(compiler: &str, name: &str) -> Program {
        let directory = TempDir::new().unwrap();
        let program = Program { path: directory.path().join("program"), directory };
        program.shell(&format!("{compiler} '{}' -o program", source(name).display()));
        program
    }

    pub fn shell(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.directory).status();
        assert!(status.unwrap().success(), "{script}");
    }

    pub fn start(&self, argument: &str) -> Process {
        Process::start(Command::new(&self.path).arg(argument))
    }
}

pub struct Process {
    child: Child,
    pub pid: i32,
    /// The line that it printed when it was ready.
    pub greeting: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().unwrap();
        let mut greeting = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        assert!(!greeting.is_empty(), "{command:?} ended early");
        Process { pid: child.id() as i32, child, greeting: greeting.trim().into() }
    }

    pub fn space(&self) -> AddressSpace {
        self.space_with(&self.maps())
    }

    pub fn maps(&self) -> String {
        fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap()
    }

    pub fn space_with(&self, maps: &str) -> AddressSpace {
        let path = |name| format!("/proc/{}/{name}", self.pid);
        let open =
            |name| File::options().read(true).custom_flags(nix::libc::O_PATH).open(path(name));
        let places = ["root", "exe"].map(|name| open(name).unwrap());
        AddressSpace::new(File::open(path("mem")).unwrap(), places, maps.as_bytes())
    }

    /// The threads' ids, with the main thread first.
    pub fn threads(&self) -> Vec<i32> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
        let names = tasks.map(|task| task.unwrap().file_name().into_string().unwrap());
        names.map(|name| name.parse().unwrap()).collect()
    }

    /// Waits until the thread rests in one place, and gives the kernel's fields that describe it.
    pub fn system_call(&self, thread: i32) -> Vec<u64> {
        let read =
            || fs::read_to_string(format!("/proc/{}/task/{thread}/syscall", self.pid)).unwrap();
        let text = until(|| {
            let before = read();
            thread::sleep(Duration::from_millis(10));
            (!before.starts_with("running") && before == read()).then_some(before)
        });
        let fields = text.split_whitespace().filter_map(|field| field.strip_prefix("0x"));
        fields.map(|digits| u64::from_str_radix(digits, 16).unwrap()).collect()
    }

    pub fn at_rest(&self, thread: i32) -> Sample {
        let &[stack_pointer, ip] = self.system_call(thread).last_chunk().unwrap();
        Sample::at_rest(ip, stack_pointer)
    }

    /// The main thread's frames, once it rests.
    pub fn frames(&self) -> Vec<NativeFrame> {
        let sample = self.at_rest(self.pid);
        Stacks::new(&self.space(), &mut Files::default()).native(&sample)
    }

    /// Lets a busy process run for a moment, and stops it wherever it then is.
    pub fn interrupt(&self) -> Sample {
        kill(Pid::from_raw(self.pid), Signal::SIGCONT).unwrap();
        thread::sleep(Duration::from_millis(5));
        kill(Pid::from_raw(self.pid), Signal::SIGSTOP).unwrap();
        self.at_rest(self.pid)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

pub fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(began.elapsed() < PATIENCE, "the process never got there");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The names of the frames in the program itself, up to `main`.
pub fn own_names(frames: &[NativeFrame]) -> Vec<&str> {
    let own = frames.iter().filter(|frame| &*frame.library == "program");
    let names: Vec<_> = own.filter_map(|frame| frame.function.as_deref()).collect();
    names.split_inclusive(|&name| name == "main").next().unwrap_or_default().to_vec()
}

pub fn frame<'a>(frames: &'a [NativeFrame], function: &str) -> &'a NativeFrame {
    let found = frames.iter().find(|frame| frame.function.as_deref() == Some(function));
    found.unwrap_or_else(|| panic!("{function} is not in {frames:#x?}"))
}
