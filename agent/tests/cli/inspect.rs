//! `scull inspect --pid` on real processes. `scripts/bench hangs` has many more.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use scull_tests::{repository, wait_for};
use serde_json::Value;

use crate::Admin;

/// The ids of the user `nobody` and of its group.
const NOBODY: u32 = 65534;

/// It waits at line 5 for a child whose pipe it never reads.
const FULL_PIPE: &str = "\
import subprocess
child = subprocess.Popen(['seq', '1000000'], stdout=subprocess.PIPE)
open('child', 'w').write(str(child.pid))
print('\\n', flush=True)
child.wait()
";

/// It takes a lock twice. Given a port, it has another thread that reads from there.
const LOCKS_TWICE: &str = "\
import socket, sys, threading
for port in sys.argv[1:]:
    peer = socket.create_connection(('127.0.0.1', int(port)))
    threading.Thread(target=peer.recv, args=[1]).start()
lock = threading.Lock()
lock.acquire()
print('\\n', flush=True)
lock.acquire()
";

/// The same in C, in a function that only the executable's symbol table names.
const LOCKS_TWICE_IN_C: &str = r#"
#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void take_lock(void) { pthread_mutex_lock(&lock); }
int main(void) {
    take_lock();
    write(1, "\n\n", 2);
    take_lock();
}
"#;

/// A group of processes that ends with its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL).unwrap();
        self.0.wait().unwrap();
    }
}

/// Once it has printed two lines.
fn spawn(admin: &Admin, command: &mut Command) -> Running {
    command.current_dir(admin.0.path()).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut running = Running(command.process_group(0).spawn().unwrap());
    assert_eq!(BufReader::new(running.0.stdout.as_mut().unwrap()).lines().take(2).count(), 2);
    running
}

fn start(admin: &Admin, script: &str) -> Running {
    let programs = repository().join("tests/programs/hangs");
    spawn(admin, Command::new("sh").args(["-c", script]).env("PROGRAMS", programs))
}

fn alone(admin: &Admin, mode: &str) -> Running {
    start(admin, &format!("cc -O2 $PROGRAMS/alone.c -o alone && exec ./alone {mode}"))
}

fn compile_deadlock(admin: &Admin) -> PathBuf {
    let (source, program) = (admin.write("app.c", LOCKS_TWICE_IN_C), admin.0.path().join("app"));
    let mut compiler = Command::new("cc");
    assert!(
        compiler.arg(source).args(["-pthread", "-o"]).arg(&program).status().unwrap().success()
    );
    program
}

/// The first answer whose state is none of these. What it rests on is saved as `seen.json`.
fn answer_but(passing: &[&str], admin: &Admin, process: &Running) -> Value {
    let inspect = format!("inspect --pid {} --for 3s --record seen.json", process.0.id());
    let has_lasted = |answer: &Value| passing.iter().all(|state| answer["state"] != *state);
    wait_for("an answer", || Some(admin.json(&inspect)).filter(has_lasted))
}

/// The first answer that a loaded machine has left enough evidence for.
fn answer(admin: &Admin, process: &Running) -> Value {
    answer_but(&["unknown"], admin, process)
}

/// The same, once the program has taken its last steps to its wait.
fn answer_at_rest(admin: &Admin, process: &Running) -> Value {
    answer_but(&["unknown", "progressing"], admin, process)
}

#[test]
fn a_dead_spin_is_stuck_and_loops_that_live_in_registers_are_not() {
    let admin = Admin::new();
    let states = ["montecarlo", "float", "writer", "server"]
        .map(|mode| answer(&admin, &alone(&admin, mode))["state"].clone());
    assert_eq!(states, ["progressing", "progressing", "progressing", "idle"]);

    let spin = alone(&admin, "spin");
    let found = answer(&admin, &spin);
    assert!(found["state"] == "stuck" && found["suspects"][0]["pid"] == spin.0.id(), "{found}");
    assert_eq!(found["stacks"][0]["stack"].as_array().unwrap()[..2], ["spin", "main"]);
}

#[test]
fn a_heartbeat_thread_opens_a_dead_spin_and_hides_no_work_that_changes_one_number() {
    let admin = Admin::new();
    let python = |beat: &str, body: &str| {
        let program = format!(
            "import threading, time\ndef beat():\n    while True: time.sleep(1); {beat}\n\
             threading.Thread(target=beat).start()\n\
             x = 1.0\nprint('\\n')\nwhile x: {body}"
        );
        admin.write("loop.py", &program);
        start(&admin, "exec /usr/bin/python3 -u loop.py")
    };
    assert_eq!(answer_at_rest(&admin, &python("pass", "pass"))["state"], "idle");
    assert_eq!(answer(&admin, &python("pass", "x += 0.5"))["state"], "progressing");
    // A heartbeat that writes can't be told from light work.
    assert_eq!(answer(&admin, &python("print('alive')", "pass"))["state"], "progressing");
}

#[test]
fn a_wait_that_nothing_can_interrupt_is_blocked_and_one_on_a_pipe_is_idle() {
    let admin = Admin::new();
    let opening = start(&admin, "mkfifo pipe; echo; echo; exec cat pipe");
    assert_eq!(answer(&admin, &opening)["state"], "idle");
    assert_eq!(answer(&admin, &alone(&admin, "block"))["state"], "blocked");
}

#[test]
fn a_wrong_pid_or_time_is_refused() {
    let admin = Admin::new();
    assert!(admin.complaint("inspect --pid 2000000000", 1).contains("no process 2000000000"));
    assert!(admin.complaint("inspect --pid 1 --for 0s", 2).contains("from 1s to 24h"));
}

#[test]
fn a_full_pipe_beside_a_monitor_is_told_with_its_reader_and_its_line() {
    let admin = Admin::new();
    admin.write("run.py", FULL_PIPE);
    let parent = start(&admin, "vmstat 1 >monitor.log & exec /usr/bin/python3 run.py");
    let found = answer_at_rest(&admin, &parent);
    let child = fs::read_to_string(admin.0.path().join("child")).unwrap();
    let sentences = format!(
        ". Process {child} (seq) is writing to a full pipe. \
         Its only reader, process {}, is waiting for it to exit, at run.py:5.",
        parent.0.id()
    );
    assert_eq!(found["state"], "stuck", "{found}");
    assert!(found["summary"].as_str().unwrap().ends_with(&sentences), "{found}");
}

#[test]
fn a_recording_gives_the_same_answer_elsewhere_once_the_program_has_ended() {
    let (admin, elsewhere) = (Admin::new(), Admin::new());
    admin.write("run.py", FULL_PIPE);
    let live = answer_at_rest(&admin, &start(&admin, "exec /usr/bin/python3 run.py"));
    fs::copy(admin.0.path().join("seen.json"), elsewhere.0.path().join("sent.json")).unwrap();
    assert_eq!(live["state"], "stuck", "{live}");
    assert_eq!(elsewhere.json("inspect --replay sent.json"), live);
    let text = elsewhere.text("inspect --replay sent.json");
    assert_eq!(text.lines().next(), live["summary"].as_str());
    assert!(text.contains("    <module> (run.py:5)"), "{text}");
}

#[test]
fn a_recording_holds_neither_the_programs_data_nor_its_folder() {
    let (admin, secret) = (Admin::new(), "swordfish4711");
    let program = format!(
        "import os\npassword = '{secret}'\nprint('\\n', flush=True)\n\
         os.write(os.pipe()[1], password.encode() * 100000)\n"
    );
    let path = admin.write("run.py", &program);
    let script = format!("TOKEN={secret} exec /usr/bin/python3 {} {secret}", path.display());
    assert_eq!(answer_at_rest(&admin, &start(&admin, &script))["state"], "stuck");
    let recording = fs::read_to_string(admin.0.path().join("seen.json")).unwrap();
    assert!(recording.contains(r#"["run.py",4]"#), "{recording}");
    let folder = admin.0.path().file_name().unwrap().to_str().unwrap();
    for private in [secret, "TOKEN", folder] {
        assert!(!recording.contains(private), "{private} is in {recording}");
    }
}

#[test]
fn a_file_that_cannot_be_replayed_is_refused_with_the_cause() {
    let admin = Admin::new();
    let whole = r#"{"scull_recording":1,"subject":"Job 37","looks":[[{"nothing":"no report"}]]}"#;
    admin.write("sent.json", whole);
    assert_eq!(admin.text("inspect --replay sent.json"), "Job 37 can't be judged: no report.\n");
    let not_whole = "it is not a whole file of `scull inspect --record`";
    for (content, cause) in [
        ("", not_whole),
        (&whole[..50], not_whole),
        (r#"{"jobs":[]}"#, not_whole),
        ("JobID|User\n", not_whole),
        (r#"{"scull_recording":99,"frames":{}}"#, "it was recorded by a later release of scull"),
        (r#"{"scull_recording":1,"subject":"Job 37","looks":7}"#, "it is damaged"),
        (r#"{"scull_recording":1,"subject":"Job 37","looks":[]}"#, "it holds no look"),
    ] {
        admin.write("sent.json", content);
        let complaint = admin.complaint("inspect --replay sent.json", 1);
        assert!(complaint.contains(&format!("can't replay sent.json: {cause}")), "{complaint}");
    }
}

#[test]
fn a_watchdog_a_timeout_or_an_outside_peer_keeps_a_deadlock_from_being_stuck() {
    let state = |script: &str| {
        let admin = Admin::new();
        admin.write("run.py", LOCKS_TWICE);
        answer_at_rest(&admin, &start(&admin, script))["state"].clone()
    };
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = service.local_addr().unwrap().port();
    let _connection = thread::spawn(move || service.accept());
    let scripts = [
        "/usr/bin/python3 run.py; exit",
        "(sleep 600; kill $$) & /usr/bin/python3 run.py; exit",
        "exec timeout 600 /usr/bin/python3 run.py",
        &format!("/usr/bin/python3 run.py {port}; exit"),
    ];
    let states = thread::scope(|scope| {
        scripts.map(|script| scope.spawn(move || state(script))).map(|run| run.join().unwrap())
    });
    assert_eq!(states, ["stuck", "idle", "idle", "idle"]);
}

#[test]
fn a_programs_files_are_read_with_its_owners_rights_and_not_with_roots() {
    let admin = Admin::new();
    if admin.0.path().metadata().unwrap().uid() != 0 {
        println!("skipped: only root can start a program as another user");
        return;
    }
    let program = compile_deadlock(&admin);
    for path in [admin.0.path(), &program] {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let deadlock = spawn(&admin, Command::new(&program).uid(NOBODY).gid(NOBODY));
    let shows_function_if_only_readable_by = |user| {
        chown(&program, Some(user), Some(user)).unwrap();
        fs::set_permissions(&program, Permissions::from_mode(0o500)).unwrap();
        let found = answer_at_rest(&admin, &deadlock);
        assert_eq!(found["state"], "stuck", "{found}");
        fs::read_to_string(admin.0.path().join("seen.json")).unwrap().contains("take_lock")
    };
    assert_eq!([0, NOBODY].map(shows_function_if_only_readable_by), [false, true]);
}

#[test]
fn a_program_whose_symbol_table_claims_a_huge_size_still_gets_its_verdict() {
    const SYMBOL_TABLE: u64 = 2;
    const SYMBOL_BYTES: u64 = 24;
    // One table ends inside the file, which is sparse, and the other far beyond it.
    for symbols in [1 << 26, 1 << 58] {
        let admin = Admin::new();
        let program = compile_deadlock(&admin);
        let mut elf = fs::read(&program).unwrap();
        let field = |offset: u64, bytes: usize| {
            let digits = elf[offset as usize..][..bytes].iter();
            digits.rfold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        let (first, size, count) = (field(0x28, 8), field(0x3a, 2), field(0x3c, 2));
        let mut sections = (0..count).map(|index| first + index * size);
        let table = sections.find(|section| field(section + 4, 4) == SYMBOL_TABLE).unwrap();
        let claimed = (symbols * SYMBOL_BYTES).to_le_bytes();
        elf[table as usize + 32..][..8].copy_from_slice(&claimed);
        fs::write(admin.0.path().join("patch"), elf).unwrap();
        // A file that this process has written may still be open in a child of another test, and
        // then it can't be run. So the program is a copy.
        let deadlock = start(&admin, "cp patch app && truncate -s 2G app && exec ./app");
        let found = answer_at_rest(&admin, &deadlock);
        assert_eq!(found["state"], "stuck", "{found}");
    }
}
