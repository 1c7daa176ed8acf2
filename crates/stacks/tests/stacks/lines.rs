//! Files and lines of C, C++ and Fortran.

use scull_stacks::{Files, SourceLine, Stacks};

use crate::process::{Program, frame, line_of, source};

fn lines(program: &Program) -> Vec<SourceLine> {
    let process = program.start("plain");
    let (frames, space, mut files) = (process.frames(), process.space(), Files::default());
    let mut stacks = Stacks::new(&space, &mut files);
    frames.iter().flat_map(|frame| stacks.lines(frame.address)).collect()
}

fn at(function: &str, name: &str, mark: &str) -> SourceLine {
    let file = source(name).display().to_string();
    SourceLine { function: function.into(), file, line: line_of(name, mark), has_no_timeout: false }
}

fn in_c() -> [SourceLine; 3] {
    ["inlined", "inner", "outer"].map(|name| at(name, "waits.c", &format!("// in {name}")))
}

#[test]
fn c_has_its_lines_and_inlined_calls_in_every_format() {
    let zstd = "-g -Wl,--compress-debug-sections=zstd";
    for options in ["-gdwarf-4", "-gdwarf-5", "-g -gz", "-g -flto", zstd] {
        let program = Program::compile(&format!("cc -O2 {options}"), "waits.c");
        assert_eq!(lines(&program)[..3], in_c(), "{options}");
    }
}

#[test]
fn a_stripped_program_has_lines_only_while_its_debug_file_is_beside_it() {
    let program = Program::compile("cc -O2 -g", "waits.c");
    program.shell(
        "objcopy --only-keep-debug program debug; objcopy -S --add-gnu-debuglink=debug program",
    );
    assert_eq!(lines(&program)[..3], in_c());
    program.shell("rm debug");
    assert_eq!(lines(&program), []);
}

#[test]
fn debug_information_past_the_limit_gives_no_lines() {
    let program = Program::compile("cc -O2 -g", "waits.c");
    program.shell(
        "objcopy --dump-section .debug_str=names program; truncate -s 65M names
         objcopy --update-section .debug_str=names program; objcopy --compress-debug-sections program",
    );
    assert_eq!(lines(&program), []);
}

#[test]
fn cpp_names_come_without_their_parameters() {
    let program = Program::compile("g++ -O2 -g", "waits.cpp");
    frame(&program.start("").frames(), "grid::Solver<double>::step");
    assert_eq!(lines(&program)[0], at("grid::Solver<double>::step", "waits.cpp", "// in step"));
}

#[test]
fn fortran_names_read_as_they_were_written() {
    let lines = lines(&Program::compile("gfortran -g", "waits.f90"));
    assert_eq!(lines[0], at("grid::step", "waits.f90", "! in step"));
    assert_eq!(lines[1], at("solve", "waits.f90", "! in solve"));
    assert_eq!(lines[2].line, line_of("waits.f90", "! in the program"));
    assert!(["waits", "main program"].contains(&&*lines[2].function), "{lines:?}");
}
