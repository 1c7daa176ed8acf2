//! Reads the stacks of CPython 3.9 to 3.14. Only names of functions and files, line numbers, and
//! whether a call was given a timeout, ever leave this module.

mod layout;
mod line_table;
mod objects;
mod threads;

use std::collections::HashMap;

use self::{layout::Layout, objects::Objects, threads::ThreadState};
use crate::{AddressSpace, SourceLine, Stacks, symbols::Definition};

const LIBRARY_PREFIX: &str = "libpython";
const MOST_FRAMES: usize = 128;
/// The interpreter puts frames of its own between those that are shown.
const MOST_WALKED_FRAMES: usize = 3 * MOST_FRAMES;
const MOST_INTERPRETERS: usize = 64;
const MOST_THREADS: usize = 4096;
/// All threads' frames in one process may hold this many bytes of names together.
const MOST_TEXT: usize = 8 << 20;

/// Where a process's Python is, and how its structures are laid out.
#[derive(Clone, Copy)]
pub(crate) struct Interpreter {
    /// This is `_PyRuntime`, from which everything else can be reached.
    runtime: Definition,
    code_type: u64,
    string_type: u64,
    none: u64,
    layout: Layout,
}

impl Stacks<'_> {
    /// Python's frames for each thread that has any, innermost first and at most 128. It is `None`
    /// if the process runs no Python that can be read.
    ///
    /// `threads` holds each thread's id and its stack pointer, or 0 if that is unknown. The main
    /// thread comes first.
    ///
    /// Since 3.11 a function has its qualified name, such as `Event.wait`, and before that `wait`.
    pub fn python(&mut self, threads: &[(i32, u64)]) -> Option<HashMap<i32, Vec<SourceLine>>> {
        let interpreter = self.interpreter()?;
        let states = interpreter.thread_states(self.space)?;
        let mut objects = Objects::new(self.space, interpreter);
        let (mut stacks, mut text) = (HashMap::new(), 0);
        for (thread, state) in threads::pair(self.space, threads, &states) {
            let frames = interpreter.frames(self.space, &mut objects, state.frame);
            text +=
                frames.iter().map(|frame| frame.file.len() + frame.function.len()).sum::<usize>();
            if text > MOST_TEXT {
                break;
            }
            if !frames.is_empty() {
                stacks.insert(thread, frames);
            }
        }
        Some(stacks)
    }

    /// Whether a futex at this address belongs to Python's global interpreter lock.
    pub fn is_interpreter_lock(&mut self, address: u64) -> bool {
        let runtime = self.interpreter().map(|interpreter| interpreter.runtime);
        runtime.is_some_and(|runtime| address.wrapping_sub(runtime.address) < runtime.size)
    }

    fn interpreter(&mut self) -> Option<Interpreter> {
        if self.interpreter.is_none() {
            self.interpreter = Some(self.find_interpreter());
        }
        self.interpreter?
    }

    fn find_interpreter(&mut self) -> Option<Interpreter> {
        let space = self.space;
        let mut find = |name| self.definition(name, LIBRARY_PREFIX);
        let runtime = find("_PyRuntime")?;
        // Before 3.11 there is no `Py_Version`, so a function that each version added tells them apart.
        let minor = match find("Py_Version") {
            Some(version) => (space.int_at(version.address)? >> 16) as u8,
            None if find("PyIter_Send").is_some() => 10,
            None => find("PyCMethod_New").map(|_| 9)?,
        };
        Some(Interpreter {
            runtime,
            code_type: find("PyCode_Type")?.address,
            string_type: find("PyUnicode_Type")?.address,
            none: find("_Py_NoneStruct")?.address,
            layout: Layout::of(minor, space, runtime.address)?,
        })
    }
}

impl Interpreter {
    /// The threads that are in Python code, newest first.
    fn thread_states(&self, space: &AddressSpace) -> Option<Vec<ThreadState>> {
        let layout = &self.layout;
        let first = pointer(space, self.runtime.address, layout.first_interpreter)?;
        let interpreters =
            list(space, Some(first), layout.next_interpreter).take(MOST_INTERPRETERS);
        let states = interpreters.flat_map(|interpreter| {
            list(space, pointer(space, interpreter, layout.first_thread), layout.next_thread)
        });
        let states = states.take(MOST_THREADS).filter_map(|state| {
            let mut frame = pointer(space, state, layout.current_frame)?;
            if let Some(offset) = layout.frame_in_c_frame {
                frame = pointer(space, frame, offset)?;
            }
            let native_id = layout.native_id.and_then(|offset| pointer(space, state, offset));
            Some(ThreadState::new(space, pointer(space, state, layout.pthread)?, native_id, frame))
        });
        Some(states.collect())
    }

    fn frames(
        &self,
        space: &AddressSpace,
        objects: &mut Objects,
        innermost: u64,
    ) -> Vec<SourceLine> {
        let frames =
            list(space, Some(innermost), self.layout.previous_frame).take(MOST_WALKED_FRAMES);
        frames.filter_map(|frame| objects.line_of(frame)).take(MOST_FRAMES).collect()
    }
}

/// The pointer at this offset in a structure, unless it is null.
fn pointer(space: &AddressSpace, structure: u64, offset: u64) -> Option<u64> {
    space.word_at(structure.checked_add(offset)?).filter(|&address| address != 0)
}

/// The members of a linked list. It may be a circle, so the caller must stop at some point.
fn list(space: &AddressSpace, first: Option<u64>, link: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(first, move |&member| pointer(space, member, link))
}
