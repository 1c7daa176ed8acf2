//! Unwinding of native stacks.

use scull_stacks::{Files, Stacks};

use crate::process::{Program, frame, own_names, until};

#[test]
fn a_thread_at_rest_is_unwound_however_its_program_was_built() {
    for options in ["-O0", "-O2", "-O2 -no-pie", "-O2 -static", "-O2 -fno-omit-frame-pointer"] {
        let program = Program::compile(&format!("cc {options}"), "waits.c");
        let frames = program.start("plain").frames();
        assert!(own_names(&frames).ends_with(&["inner", "outer", "main"]), "{options}: {frames:?}");
        assert_eq!(frames[0].function.as_deref(), Some("pause"));
        assert_eq!(frames.last().unwrap().function.as_deref(), Some("_start"));
    }
}

#[test]
fn old_return_addresses_in_a_frame_are_not_taken_for_its_caller() {
    let program = Program::compile("cc -O2", "waits.c");
    assert_eq!(
        own_names(&program.start("alloca").frames()),
        ["inner", "sized_at_run_time", "main"]
    );
}

#[test]
fn a_callers_registers_are_recovered_after_its_callee_has_overwritten_them() {
    let program = Program::compile("cc -O2", "waits.c");
    let frames = program.start("registers").frames();
    let [rbx, _, r12, _, _, r15] = frame(&frames, "holds").saved;
    assert_eq!([rbx, r12, r15], [Some(0x1111), Some(0x2222), Some(0x3333)]);
    assert_eq!(frames[0].saved, [None; 6]);
}

#[test]
fn a_stack_is_followed_through_a_signal_handler_and_through_generated_code() {
    let program = Program::compile("cc -O2", "waits.c");
    assert_eq!(own_names(&program.start("signal").frames()), ["inner", "handler", "main"]);
    let frames = program.start("generated").frames();
    assert_eq!(&*frames[2].library, "generated code");
    assert_eq!(own_names(&frames), ["inner", "generates", "main"]);
}

#[test]
fn a_deep_stack_ends_after_96_frames() {
    assert_eq!(Program::compile("cc -O2", "waits.c").start("deep").frames().len(), 96);
}

#[test]
fn a_sample_in_the_vdso_leads_to_its_caller() {
    let program = Program::compile("cc -O2", "waits.c");
    let process = program.start("clock");
    let space = process.space();
    let sample =
        until(|| Some(process.interrupt()).filter(|at| space.library_at(at.ip) == "[vdso]"));
    let frames = Stacks::new(&space, &mut Files::default()).native(&sample);
    assert_eq!(own_names(&frames), ["reads_clock", "main"]);
    frame(&frames, "clock_gettime");
}

#[test]
fn the_sampled_stack_counts_and_not_what_is_there_now() {
    let program = Program::compile("cc -O2", "waits.c");
    let process = program.start("plain");
    let (mut sample, space) = (process.at_rest(process.pid), process.space());
    sample.stack = vec![0; 4096];
    space.read(sample.stack_pointer(), &mut sample.stack);
    drop(process);
    let frames = Stacks::new(&space, &mut Files::default()).native(&sample);
    assert_eq!(own_names(&frames), ["inner", "outer", "main"]);
}

#[test]
fn a_deleted_program_keeps_its_functions_and_a_pipe_in_its_place_is_not_opened() {
    let program = Program::compile("cc -O2", "waits.c");
    let process = program.start("plain");
    program.shell("rm program; mkfifo program 'program (deleted)'");
    let frames = process.frames();
    assert_eq!(own_names(&frames), ["inner", "outer", "main"]);
}

#[test]
fn code_whose_file_cannot_be_opened_is_unwound_from_memory() {
    let program = Program::compile("cc -O2", "waits.c");
    let process = program.start("plain");
    let space = process.space_with(&process.maps().replace("/libc.so.6", "/libc.so.6 (deleted)"));
    let frames = Stacks::new(&space, &mut Files::default()).native(&process.at_rest(process.pid));
    assert_eq!(own_names(&frames), ["inner", "outer", "main"]);
}
