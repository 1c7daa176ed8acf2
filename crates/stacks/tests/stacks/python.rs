//! Python's stacks, compared with what Python itself says they are.
//!
//! `SCULL_TEST_PYTHONS` may name further interpreters, with colons between them.

use std::{collections::HashMap, env, path::Path, process::Command};

use scull_stacks::{Files, SourceLine, Stacks};

use crate::process::{Process, Program, source, until};

/// Adding this to the threads' ids makes them look as they do from outside a container.
const OTHER_NAMESPACE: i32 = 10_000_000;

fn pythons() -> Vec<String> {
    let further = env::var("SCULL_TEST_PYTHONS").unwrap_or_default();
    let all = ["/usr/bin/python3"].into_iter().chain(further.split(':'));
    all.filter(|path| !path.is_empty()).map(String::from).collect()
}

fn check(command: &mut Command, way: &str) {
    let mut process = Process::start(command.arg(source("waits.py")).arg(way));
    let mut fields = process.greeting.split(';');
    process.pid = fields.next().unwrap().parse().unwrap();
    let mut expected = HashMap::<i32, Vec<SourceLine>>::new();
    for frame in fields {
        let [thread, function, file, line, timeout] = frame.split(',').collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        let line = SourceLine {
            function: function.into(),
            file: file.into(),
            line: line.parse().unwrap(),
            has_no_timeout: timeout == "None",
        };
        expected.entry(thread.parse().unwrap()).or_default().push(line);
    }
    assert_eq!(expected.len(), 4);

    let ids = until(|| Some(process.threads()).filter(|ids| ids.len() == expected.len()));
    let threads: Vec<_> = ids.iter().map(|&id| (id, process.at_rest(id).stack_pointer())).collect();
    let (space, mut files) = (process.space(), Files::default());
    for (shift, knows_stacks) in [(0, true), (0, false), (OTHER_NAMESPACE, true)] {
        let told: Vec<_> = threads
            .iter()
            .map(|&(id, top)| (id + shift, if knows_stacks { top } else { 0 }))
            .collect();
        let found = Stacks::new(&space, &mut files).python(&told).unwrap();
        let found: HashMap<_, _> =
            found.into_iter().map(|(id, lines)| (id - shift, lines)).collect();
        assert_eq!(found, expected, "{command:?} {told:x?}");
    }
}

#[test]
fn every_thread_has_the_frames_that_python_itself_reports() {
    for python in pythons() {
        check(&mut Command::new(python), "threads");
    }
}

#[test]
fn a_forked_child_has_them_too_whichever_thread_forked() {
    for python in pythons() {
        for way in ["fork", "fork in a thread"] {
            check(Command::new(&python).arg("-Wignore"), way);
        }
    }
}

#[test]
fn a_python_that_another_program_has_loaded_is_read() {
    let program = Program::compile("cc", "embeds.c");
    let ask = "from sysconfig import get_config_var as get; \
               print(f\"{get('LIBDIR')}/libpython{get('LDVERSION')}.so.1.0\", end='')";
    for python in pythons() {
        let library = Command::new(&python).args(["-c", ask]).output().unwrap().stdout;
        let library = String::from_utf8(library).unwrap();
        // Not every Python comes with a shared library.
        if Path::new(&library).exists() {
            check(Command::new(&program.path).args([library, python]), "threads");
        }
    }
}

#[test]
fn a_thread_that_waits_for_the_interpreter_lock_is_told_from_others() {
    // Builds without the lock have names that end in "t".
    for python in pythons().iter().filter(|python| !python.ends_with('t')) {
        let process = Process::start(Command::new(python).arg(source("waits.py")).arg("lock"));
        let (space, mut files) = (process.space(), Files::default());
        let mut stacks = Stacks::new(&space, &mut files);
        let waiter = process.threads()[1];
        until(|| stacks.is_interpreter_lock(process.system_call(waiter)[0]).then_some(()));
        assert!(!stacks.is_interpreter_lock(process.at_rest(process.pid).stack_pointer()));
    }
}

#[test]
fn a_program_in_c_has_no_python() {
    let program = Program::compile("cc", "waits.c");
    let process = program.start("plain");
    assert_eq!(
        Stacks::new(&process.space(), &mut Files::default()).python(&[(process.pid, 0)]),
        None
    );
}
