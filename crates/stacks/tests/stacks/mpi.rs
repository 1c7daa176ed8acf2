//! The level of thread support that MPI provides.

use std::process::Command;

use scull_stacks::{Files, Stacks};

use crate::process::{Process, Program};

fn level(process: &Process) -> Option<u8> {
    Stacks::new(&process.space(), &mut Files::default()).mpi_thread_level()
}

#[test]
fn the_level_is_the_one_that_mpi_told_the_program() {
    for compiler in ["mpicc.openmpi", "mpicc.mpich"] {
        let program = Program::compile(compiler, "level.c");
        for wanted in ["0", "1", "3"] {
            let mut command = Command::new(&program.path);
            // Open MPI would otherwise start a daemon, and leave its files behind.
            command
                .env("OMPI_MCA_ess_singleton_isolated", "1")
                .env("TMPDIR", program.directory.path());
            let process = Process::start(command.arg(wanted));
            assert_eq!(level(&process), Some(process.greeting.parse().unwrap()), "{compiler}");
        }
    }
}

#[test]
fn a_program_without_mpi_has_no_level() {
    assert_eq!(level(&Program::compile("cc", "waits.c").start("plain")), None);
}
