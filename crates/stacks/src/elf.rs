//! An ELF file's headers. Everything else in it is read in pieces, when it is needed.

use std::{
    fs::File,
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

use nix::{
    libc::{O_NONBLOCK, O_PATH, S_IFMT, S_IFREG},
    sys::stat::{FileStat, fstat},
};
use object::{
    LittleEndian as LE, Pod,
    elf::{FileHeader64, PT_LOAD, ProgramHeader64, SectionHeader64},
    pod,
    read::elf::FileHeader,
};
use procfs::process::MemoryMap;

use crate::address_space::path_of;

/// A linked file has a few dozen segments and sections.
const MOST_HEADERS: u16 = 512;
const LARGEST_SECTION_NAMES: u64 = 64 << 10;
/// A long table is read in pieces of this many entries, so that it is never in memory whole.
const ENTRIES_AT_ONCE: u64 = 4096;

pub type Section = SectionHeader64<LE>;

/// Where an ELF file's bytes come from.
pub enum Source {
    File(File),
    /// The vdso has no file, and a deleted library's cannot be opened. The parts that are mapped
    /// are still in the process's memory: each is a range of the file, with its address.
    Memory(Arc<File>, Vec<(Range<u64>, u64)>),
}

impl Source {
    /// The path's owner may have put a device or a pipe there, so it is checked before it is opened.
    pub fn open(path: &Path, is_wanted: impl Fn(&FileStat) -> bool) -> Option<Source> {
        let handle = File::options().read(true).custom_flags(O_PATH).open(path).ok()?;
        // The standard library also asks for the time of birth, which some FUSE mounts never give.
        let facts = fstat(&handle).ok()?;
        if facts.st_mode & S_IFMT != S_IFREG || !is_wanted(&facts) {
            return None;
        }
        let file = File::options().read(true).custom_flags(O_NONBLOCK).open(path_of(&handle));
        file.ok().map(Source::File)
    }

    /// Gives how many bytes it could read.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> usize {
        match self {
            Source::File(file) => file.read_at(bytes, offset).unwrap_or(0),
            Source::Memory(memory, parts) => {
                let part = parts.iter().find(|(range, _)| range.contains(&offset));
                let Some((range, address)) = part else { return 0 };
                let length = (range.end - offset).min(bytes.len() as u64) as usize;
                let address = address.wrapping_add(offset - range.start);
                memory.read_at(&mut bytes[..length], address).unwrap_or(0)
            }
        }
    }

    /// The caller must have put a limit on the length.
    pub fn bytes(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(length).ok()?];
        (self.read(offset, &mut bytes) == bytes.len()).then_some(bytes)
    }

    pub fn array<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(offset, &mut bytes) == N).then_some(bytes)
    }

    /// The caller must have put a limit on the count.
    fn entries<T: Pod>(&self, offset: u64, count: u64) -> Option<Vec<T>> {
        let bytes = self.bytes(offset, count * size_of::<T>() as u64)?;
        Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }

    pub fn entry<T: Pod>(&self, offset: u64) -> Option<T> {
        self.entries(offset, 1)?.pop()
    }
}

pub struct Elf {
    pub source: Source,
    pub segments: Vec<ProgramHeader64<LE>>,
    pub sections: Vec<Section>,
    section_names: Vec<u8>,
}

impl Elf {
    pub fn read(source: Source) -> Option<Elf> {
        let header: FileHeader64<LE> = source.entry(0)?;
        if !header.is_supported() || !header.is_little_endian() {
            return None;
        }
        let count = |stated: u16| u64::from(stated.min(MOST_HEADERS));
        let segments = source.entries(header.e_phoff.get(LE), count(header.e_phnum.get(LE)))?;
        let sections: Vec<Section> = source
            .entries(header.e_shoff.get(LE), count(header.e_shnum.get(LE)))
            .unwrap_or_default();
        let section_names =
            sections.get(usize::from(header.e_shstrndx.get(LE).0)).and_then(|names| {
                source.bytes(
                    names.sh_offset.get(LE),
                    names.sh_size.get(LE).min(LARGEST_SECTION_NAMES),
                )
            });
        Some(Elf { source, segments, sections, section_names: section_names.unwrap_or_default() })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            let rest = self.section_names.get(section.sh_name.get(LE) as usize..);
            rest.is_some_and(|rest| until_nul(rest) == name.as_bytes())
        })
    }

    /// The section that this one refers to, such as a symbol table's names.
    pub fn linked_to(&self, section: &Section) -> Option<&Section> {
        self.sections.get(section.sh_link.get(LE) as usize)
    }

    /// A section's bytes, unless there are more than `limit` of them.
    pub fn contents(&self, section: &Section, limit: u64) -> Option<Vec<u8>> {
        let size = Some(section.sh_size.get(LE)).filter(|&size| size <= limit)?;
        self.source.bytes(section.sh_offset.get(LE), size)
    }

    /// A table's entries. The caller must have put a limit on the section's size.
    pub fn table<T: Pod>(&self, section: &Section) -> impl Iterator<Item = T> {
        let entry_size = size_of::<T>() as u64;
        let (offset, count) = (section.sh_offset.get(LE), section.sh_size.get(LE) / entry_size);
        let piece = move |first: u64| {
            let offset = offset.checked_add(first * entry_size)?;
            self.source.entries(offset, ENTRIES_AT_ONCE.min(count - first))
        };
        (0..count).step_by(ENTRIES_AT_ONCE as usize).map_while(piece).flatten()
    }

    fn loaded(&self) -> impl DoubleEndedIterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == PT_LOAD)
    }

    /// Where the byte with this linked address is in the file.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.loaded().find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr.get(LE))?;
            let offset = segment.p_offset.get(LE).checked_add(within)?;
            (within < segment.p_filesz.get(LE)).then_some(offset)
        })
    }

    /// What is added to the file's linked addresses in this mapping of its code.
    pub fn bias(&self, mapping: &MemoryMap) -> Option<u64> {
        let page_mask = !(procfs::page_size() - 1);
        // Segments may share a page of the file, so only those with code are considered.
        let segment = self.loaded().rfind(|segment| {
            let start = segment.p_offset.get(LE);
            let bytes = start & page_mask..start.saturating_add(segment.p_filesz.get(LE));
            segment.p_flags.get(LE).contains(object::elf::PF_X) && bytes.contains(&mapping.offset)
        })?;
        let file_start = segment.p_vaddr.get(LE).wrapping_sub(segment.p_offset.get(LE));
        Some(mapping.address.0.wrapping_sub(file_start.wrapping_add(mapping.offset)))
    }
}

/// The C string at the start of these bytes.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}
