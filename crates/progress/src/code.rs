//! Whose code a frame is, and the library call that a stack waits in.

use crate::{Frame, Region, answer::capital, known::Role};

/// Whose code a frame of machine code is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// The program's own, or that of a library that scull doesn't know.
    Own,
    /// The system's, which both the program and its libraries call.
    System,
    /// That of a library whose calls wait: for ranks, for threads or for a GPU.
    Wait,
}

/// The call into a waiting library that a thread is in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    /// The function's name, or else its library's.
    pub name: String,
    /// What it waits for: messages, the process's own threads, or a GPU.
    pub role: Role,
    /// Its place in the stack.
    pub depth: usize,
    /// Whether the program made it. If not, the thread is the library's own.
    pub has_caller: bool,
}

const WAITING_ROLES: [Role; 3] = [Role::Messages, Role::OwnThreads, Role::Gpu];

impl Code {
    /// In a stack, the innermost frame first, the outermost library call before the program's own
    /// code. Code that a library calls back, such as the body of an OpenMP loop, is the program's.
    pub fn call_in(stack: impl Iterator<Item = Code>) -> Option<usize> {
        let inner = stack.take_while(|&code| code != Code::Own).enumerate();
        inner.filter(|&(_, code)| code == Code::Wait).last().map(|(depth, _)| depth)
    }
}

impl Frame {
    /// Whose code it is.
    pub fn code(&self) -> Code {
        if WAITING_ROLES.iter().any(|role| role.has_frame(self)) {
            Code::Wait
        } else if Role::Plumbing.has_file(&self.library) {
            Code::System
        } else {
            Code::Own
        }
    }

    /// Its function, or else its library in brackets.
    pub fn name(&self) -> String {
        let Some(name) = &self.function else { return format!("({})", self.library) };
        if self.library.is_empty() { name.clone() } else { manual_name(name) }
    }

    /// Its file and line, as in `run.py:5`.
    pub fn line(&self) -> Option<String> {
        self.source.as_ref().map(|(file, line)| format!("{file}:{line}"))
    }

    /// As a stack shows it: `function (file:line)`, where those are known.
    pub fn shown(&self) -> String {
        self.line().map_or_else(|| self.name(), |line| format!("{} ({line})", self.name()))
    }
}

impl Region {
    /// Whether it is the heap, or the variables of anything but a library that waits.
    pub fn is_programs(&self) -> bool {
        match self {
            Region::Heap => true,
            Region::Stack(_) => false,
            Region::Variables(file) => !WAITING_ROLES.iter().any(|role| role.has_file(file)),
        }
    }
}

/// An MPI call has one name in the manual, and many in its Fortran and profiling bindings.
pub(crate) fn manual_name(function: &str) -> String {
    let lower = function.to_lowercase();
    let prefixes = ["mpi_", "pmpi_", "ompi_mpi_"];
    let Some(call) = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)) else {
        return function.to_owned();
    };
    let suffixes = ["_f08ts", "_f08", "_f"];
    let call = suffixes
        .iter()
        .fold(call.trim_end_matches('_'), |call, suffix| call.strip_suffix(suffix).unwrap_or(call));
    format!("MPI_{}", capital(call))
}

impl Call {
    /// The call that a stack is in, the innermost frame first.
    pub fn of(stack: &[Frame], is_asleep: bool) -> Option<Call> {
        let in_library = Code::call_in(stack.iter().map(Frame::code)).and_then(|depth| {
            let role = WAITING_ROLES.into_iter().find(|role| role.has_frame(&stack[depth]))?;
            Some((depth, role))
        });
        let (depth, role) = in_library.or_else(|| {
            // Python that such a library calls back is the program's own code again.
            let is_python = |frame: &Frame| frame.name().starts_with("_PyEval");
            let inner = &stack[..stack.iter().take_while(|frame| !is_python(frame)).count()];
            let depth = inner.iter().rposition(|frame| Role::MessagesAsleep.has_frame(frame))?;
            is_asleep.then_some((depth, Role::Messages))
        })?;
        let frame = &stack[depth];
        let name = match frame.function {
            Some(_) => frame.name(),
            None => frame.library.split('.').next().unwrap_or_default().to_owned(),
        };
        let is_caller = |outer: &Frame| outer.code() == Code::Own && outer.library != frame.library;
        let has_caller = name.starts_with("MPI_") || stack[depth..].iter().any(is_caller);
        // A loop that watches the clock is the program's own, whoever tells it the time.
        (!Role::Clock.has_function(&name)).then_some(Call { name, role, depth, has_caller })
    }

    /// Whether the table gives this very call the role.
    pub fn is(&self, role: Role) -> bool {
        role.has_function(&self.name)
    }

    /// Whether it is known to be an MPI call that returns only when it is done.
    pub fn blocks(&self) -> bool {
        self.name.starts_with("MPI_") && !self.is(Role::Polls) && !self.is(Role::MovesData)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(stack: &[(&str, &str)], is_asleep: bool) -> Option<String> {
        let frame = |&(library, function): &(&str, &str)| Frame {
            library: library.into(),
            function: Some(function.to_owned()).filter(|name| !name.is_empty()),
            ..Frame::default()
        };
        Call::of(&stack.iter().map(frame).collect::<Vec<_>>(), is_asleep).map(|call| call.name)
    }

    #[test]
    fn a_wait_is_named_by_the_call_that_the_program_made() {
        let stack = [
            ("libc.so.6", "poll"),
            ("libevent_core-2.1.so.7", ""),
            ("libopen-pal.so.40", "opal_progress"),
            ("libmpi.so.40", "PMPI_Allreduce"),
            ("lmp", "main"),
        ];
        assert_eq!(call(&stack, false).unwrap(), "MPI_Allreduce");
        assert_eq!(
            call(&[("app", "MPIDI_progress"), ("app", "MPI_Recv")], false).unwrap(),
            "MPI_Recv"
        );
        for binding in ["MPI_Alltoall_f", "pmpi_alltoall_", "mpi_alltoall_f08_", "MPI_ALLTOALL"] {
            assert_eq!(call(&[("libmpi_mpifh.so.40", binding)], false).unwrap(), "MPI_Alltoall");
        }
        assert_eq!(call(&[("libgomp.so.1", ""), ("libc.so.6", "")], true).unwrap(), "libgomp");
    }

    #[test]
    fn a_callback_a_watch_on_the_clock_and_a_library_with_a_like_name_are_no_waits() {
        let body = [("app", "main._omp_fn.0"), ("libgomp.so.1", "GOMP_parallel")];
        let clock = [("[vdso]", ""), ("libmpi.so.40", "PMPI_Wtime"), ("app", "main")];
        for stack in [&body[..], &clock, &[("libmpir.so.23", "mul")], &[("libc.so.6", "memcpy")]] {
            assert_eq!(call(stack, false), None);
        }
        let reducing = [("libtorch_cpu.so", "gloo::sum")];
        assert_eq!(
            [call(&reducing, false).is_some(), call(&reducing, true).is_some()],
            [false, true]
        );
        let hook = [("python3", "_PyEval_EvalFrameDefault"), ("libtorch_cpu.so", "c10d::Reducer")];
        assert_eq!(call(&hook, true), None);
    }
}
