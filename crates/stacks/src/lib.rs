//! Reads another process's stacks without pausing it.
//!
//! The caller hands over the process's memory and root directory as open files, so this crate needs
//! no privileges. Nothing in that memory or in the process's files is trusted: every loop, length
//! and allocation here has a limit.

mod address_space;
mod call_frames;
mod control_flow;
mod elf;
mod instructions;
mod library;
mod lines;
mod loops;
mod mpi;
mod names;
mod processor;
mod python;
mod sample;
mod symbols;
mod unwind;

use std::{rc::Rc, sync::Arc};

use foldhash::HashMap;
use procfs::process::{MMPermissions, MMapPath};

pub use crate::{
    address_space::AddressSpace, instructions::Instruction, library::Files, lines::SourceLine,
    loops::Loop, sample::Sample, unwind::NativeFrame,
};
use crate::{
    library::{Library, Place},
    python::Interpreter,
    symbols::Definition,
};

/// A name is looked for in no more of a process's files than this.
const MOST_SEARCHED_FILES: usize = 8;

/// Reads one process's stacks. It opens a library's file only once a stack leads there.
pub struct Stacks<'a> {
    /// The process's memory.
    pub space: &'a AddressSpace,
    files: &'a mut Files,
    /// The code that stacks have led to, by the start of its mapping.
    modules: HashMap<u64, Rc<Module>>,
    /// The outer `None` means that it has not been looked for yet.
    interpreter: Option<Option<Interpreter>>,
}

/// One mapping of code in one process.
struct Module {
    name: Arc<str>,
    /// Generated code has none.
    library: Option<Rc<Library>>,
    /// What is added to the library's linked addresses in this process.
    bias: u64,
}

impl Module {
    fn linked(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    fn place(&self, address: u64) -> Option<Rc<Place>> {
        Some(self.library.as_ref()?.place(self.linked(address)))
    }

    /// The addresses, in this process, of the function that holds this address.
    fn function_around(&self, address: u64) -> Option<std::ops::Range<u64>> {
        let place = self.place(address)?;
        let linked = &place.row.as_ref()?.function;
        Some(linked.start.wrapping_add(self.bias)..linked.end.wrapping_add(self.bias))
    }
}

impl<'a> Stacks<'a> {
    /// Pass the same `files` for all of a job's processes, so that each file is parsed once.
    pub fn new(space: &'a AddressSpace, files: &'a mut Files) -> Self {
        Stacks { space, files, modules: HashMap::default(), interpreter: None }
    }

    /// The address of one of Python's own variables, such as `PyFloat_Type`.
    pub fn python_variable(&mut self, name: &'static str) -> Option<u64> {
        Some(self.definition(name, "libpython")?.address)
    }

    fn module_at(&mut self, address: u64) -> Option<Rc<Module>> {
        let mapping = self.space.code_at(address)?;
        let load = || {
            let library = self.files.library(self.space, mapping);
            let bias = library.as_ref().and_then(|library| library.elf.bias(mapping));
            let name = self.space.library_at(address).into();
            Rc::new(Module { name, library: bias.and(library), bias: bias.unwrap_or(0) })
        };
        Some(self.modules.entry(mapping.address.0).or_insert_with(load).clone())
    }

    /// Finds a variable or function in the program, or else in a library whose name has this prefix.
    /// The program comes first, because the linker may have moved a library's variable into it.
    fn definition(&mut self, name: &'static str, library_prefix: &str) -> Option<Definition> {
        let space = self.space;
        let code = space.mappings.iter().filter(|mapping| {
            mapping.perms.contains(MMPermissions::EXECUTE)
                && matches!(mapping.pathname, MMapPath::Path(_))
        });
        // The program is the first file, unless the kernel has put libraries below it.
        let is_searched = |&(place, start): &(usize, u64)| {
            let file = space.library_at(start);
            place == 0 || file.starts_with(library_prefix) || !file.contains(".so")
        };
        let starts = code.map(|mapping| mapping.address.0).enumerate();
        starts.filter(is_searched).take(MOST_SEARCHED_FILES).find_map(|(_, start)| {
            let module = self.module_at(start)?;
            let linked = module.library.as_ref()?.definition(name)?;
            Some(Definition { address: linked.address.wrapping_add(module.bias), ..linked })
        })
    }
}
