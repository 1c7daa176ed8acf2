//! What a loop calls, and whether it computes.

use scull_stacks::{Files, Loop, Stacks};

use crate::process::{Program, frame, own_names, until};

const BUILDS: [&str; 5] = [
    "cc -O0",
    "cc -O2",
    "cc -O2 -fno-plt",
    "cc -O2 -no-pie",
    "cc -O2 -fcf-protection -Wl,-z,ibtplt,-z,now",
];

fn loop_in(program: &Program, function: &str) -> Option<Loop> {
    let process = program.start(function);
    let address = frame(&process.frames(), function).address;
    let mut found = Stacks::new(&process.space(), &mut Files::default()).loop_at(address)?;
    found.calls.sort();
    Some(found)
}

#[test]
fn a_loop_names_what_it_calls_itself_and_through_small_functions() {
    for build in BUILDS {
        let program = Program::compile(build, "loops.c");
        let calls = |function| loop_in(&program, function).unwrap().calls.join(" ");
        assert_eq!(calls("deadline"), "pause rests time", "{build}");
        assert_eq!(calls("file"), "access pause rests", "{build}");
        assert_eq!(calls("wrapped"), "elapsed gettimeofday microseconds pause rests", "{build}");
        assert_eq!(calls("nested"), "pause rests", "{build}");
        assert_eq!(loop_in(&program, "once"), None, "{build}");
        assert!(loop_in(&program, "cycles").unwrap().reads_cycle_counter, "{build}");
        assert!(!loop_in(&program, "file").unwrap().reads_cycle_counter, "{build}");
    }
}

#[test]
fn a_loop_that_adds_computes_and_a_spin_inside_such_a_loop_does_not() {
    for build in ["cc -O0", "cc -O2"] {
        let program = Program::compile(build, "loops.c");
        for (function, computes) in [("adds", true), ("spins", false)] {
            let process = program.start(function);
            let (space, mut files) = (process.space(), Files::default());
            let mut stacks = Stacks::new(&space, &mut files);
            until(|| {
                own_names(&stacks.native(&process.interrupt())).contains(&function).then_some(())
            });
            for _ in 0..8 {
                let ip = process.interrupt().ip;
                assert_eq!(stacks.instruction_at(ip).computes, computes, "{build}: {function}");
                assert!(!stacks.instruction_at(ip).follows_system_call);
                assert_eq!(stacks.loop_at(ip), Some(Loop::default()));
            }
        }
    }
}

#[test]
fn a_thread_at_rest_follows_a_system_call() {
    let program = Program::compile("cc -O2", "loops.c");
    let process = program.start("once");
    let ip = process.at_rest(process.pid).ip;
    assert!(
        Stacks::new(&process.space(), &mut Files::default()).instruction_at(ip).follows_system_call
    );
}
