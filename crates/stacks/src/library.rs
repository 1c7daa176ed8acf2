//! What has been learnt from each program's or library's file, kept for all of a job's processes.

use std::{
    cell::{Cell, OnceCell, RefCell},
    hash::Hash,
    rc::Rc,
    sync::Arc,
};

use foldhash::HashMap;
use nix::sys::stat::{FileStat, makedev};
use procfs::process::{MMapPath, MemoryMap};

use crate::{
    address_space::{AddressSpace, is_memory, path_of},
    call_frames::{CallFrames, Row},
    elf::{Elf, Source},
    instructions::Instruction,
    lines::DebugInfo,
    symbols::{self, Definition, Functions, Imports},
};

/// Each file stays open, and a process may usually have 1,024 open files.
const MOST_FILES: usize = 256;
/// All files' tables of symbols and frames may take this many bytes together.
const TABLES_ALLOWANCE: u64 = 48 << 20;
/// All files' debug information may take this many bytes together, once it is decompressed.
const DEBUG_ALLOWANCE: u64 = 64 << 20;
/// A file's cache starts afresh when it holds this many answers.
const MOST_REMEMBERED: usize = 8192;
/// A library is mapped in about five parts.
const MOST_PARTS: usize = 16;

/// A device's major and minor numbers, and an inode on it.
type FileId = ((i32, i32), u64);

/// The files that have been read so far, by device and inode.
pub struct Files {
    /// A file that is not ELF has `None`.
    known: HashMap<FileId, Option<Rc<Library>>>,
    tables: Rc<Allowance>,
    pub(crate) debug_allowance: Allowance,
}

impl Default for Files {
    fn default() -> Files {
        Files {
            known: HashMap::default(),
            tables: Rc::new(Allowance(TABLES_ALLOWANCE.into())),
            debug_allowance: Allowance(DEBUG_ALLOWANCE.into()),
        }
    }
}

impl Files {
    pub(crate) fn library(
        &mut self,
        space: &AddressSpace,
        mapping: &MemoryMap,
    ) -> Option<Rc<Library>> {
        let key = (mapping.dev, mapping.inode);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let read = |source| Some(Rc::new(Library::new(Elf::read(source)?, self.tables.clone())));
        match (self.known.len() < MOST_FILES).then(|| open(space, mapping)).flatten() {
            Some(file) => self.known.entry(key).or_insert(read(file)).clone(),
            // This is not kept, because it can be read only while this one process lives.
            None => read(in_memory(space, mapping)?),
        }
    }
}

/// Opens the very file that is mapped, and nothing that has since been put in its place.
fn open(space: &AddressSpace, mapping: &MemoryMap) -> Option<Source> {
    let MMapPath::Path(path) = &mapping.pathname else { return None };
    let is_mapped = |facts: &FileStat| {
        let is_on_device = facts.st_dev == makedev(mapping.dev.0 as u64, mapping.dev.1 as u64);
        // An overlay shows another device than its mapping does.
        let is_public = facts.st_mode & nix::libc::S_IROTH != 0;
        facts.st_ino == mapping.inode && (is_on_device || is_public)
    };
    let paths = [space.path(path), path_of(&space.program)];
    paths.iter().find_map(|path| Source::open(path, is_mapped))
}

fn in_memory(space: &AddressSpace, code: &MemoryMap) -> Option<Source> {
    if !matches!(code.pathname, MMapPath::Path(_) | MMapPath::Vdso) || !is_memory(code) {
        return None;
    }
    let parts = space.mappings.iter().filter(|mapping| {
        (mapping.dev, mapping.inode) == (code.dev, code.inode) && mapping.pathname == code.pathname
    });
    let parts = parts.take(MOST_PARTS).map(|part| {
        let (start, end) = part.address;
        (part.offset..part.offset.saturating_add(end.saturating_sub(start)), start)
    });
    Some(Source::Memory(space.memory.clone(), parts.collect()))
}

/// How many more bytes may be kept in memory.
pub struct Allowance(Cell<u64>);

impl Allowance {
    /// Takes this many bytes, if so many are left.
    pub fn take(&self, bytes: u64) -> bool {
        let left = self.0.get().checked_sub(bytes);
        left.inspect(|&left| self.0.set(left)).is_some()
    }
}

/// Answers that need not be worked out again.
pub struct Remembered<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Remembered<K, V> {
    fn default() -> Self {
        Remembered(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Remembered<K, V> {
    pub fn get_or(&self, key: K, work_out: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let answer = work_out();
        let mut answers = self.0.borrow_mut();
        if answers.len() >= MOST_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, answer.clone());
        answer
    }
}

/// What a file says about one address in its code.
pub struct Place {
    pub function: Option<Arc<str>>,
    pub row: Option<Row>,
}

/// One file. All addresses here are the linked ones, which are the same in every process.
pub struct Library {
    pub elf: Elf,
    pub debug_info: OnceCell<Option<DebugInfo>>,
    pub instructions: Remembered<u64, Instruction>,
    allowance: Rc<Allowance>,
    call_frames: OnceCell<Option<CallFrames>>,
    functions: OnceCell<Functions>,
    imports: OnceCell<Imports>,
    places: Remembered<u64, Rc<Place>>,
    /// By the start of the function.
    names: Remembered<u64, Option<Arc<str>>>,
    definitions: Remembered<&'static str, Option<Definition>>,
}

impl Library {
    fn new(elf: Elf, allowance: Rc<Allowance>) -> Library {
        Library {
            elf,
            allowance,
            debug_info: OnceCell::new(),
            instructions: Remembered::default(),
            call_frames: OnceCell::new(),
            functions: OnceCell::new(),
            imports: OnceCell::new(),
            places: Remembered::default(),
            names: Remembered::default(),
            definitions: Remembered::default(),
        }
    }

    pub fn place(&self, address: u64) -> Rc<Place> {
        self.places.get_or(address, || {
            let frames =
                self.call_frames.get_or_init(|| CallFrames::read(&self.elf, &self.allowance));
            let row = frames.as_ref().and_then(|frames| frames.row(&self.elf, address));
            Rc::new(Place { function: self.function(address), row })
        })
    }

    fn function(&self, address: u64) -> Option<Arc<str>> {
        let read = || Functions::read(&self.elf, &self.allowance).unwrap_or_default();
        let functions = self.functions.get_or_init(read);
        let name = || functions.name(&self.elf, address).map(Arc::from);
        self.names.get_or(functions.start_of(address)?, name)
    }

    /// The name of the function whose address the dynamic linker puts in this slot.
    pub fn import(&self, slot: u64) -> Option<String> {
        self.imports.get_or_init(|| Imports::read(&self.elf, &self.allowance)).name(&self.elf, slot)
    }

    pub fn definition(&self, name: &'static str) -> Option<Definition> {
        self.definitions.get_or(name, || symbols::definition(&self.elf, name))
    }
}
