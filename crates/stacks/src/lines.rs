//! Finds the file and line of native code in its debug information.

use std::{io::Read, path::Path, rc::Rc};

use gimli::{EndianRcSlice, LittleEndian, SectionId};
use object::{
    LittleEndian as LE,
    elf::{CompressionHeader64, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD, SHF_COMPRESSED},
};
use procfs::process::MMapPath;

use crate::{
    AddressSpace, Stacks,
    elf::{Elf, Section, Source, until_nul},
    library::Allowance,
    names::{LONGEST_PATH, printable, readable},
};

/// These sections are enough for functions and lines. The large ones about variables are not read.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
/// No more inlined calls than this are given for one address.
const MOST_INLINED: usize = 32;
/// A link to a separate debug file holds a file's name and a checksum.
const LARGEST_LINK: u64 = 512;
const LARGEST_BUILD_ID: u64 = 128;
/// The system's own libraries have large debug files, and their lines mean nothing to a user.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// Python's own C code has about 30 MB of debug information, and its Python frames say more.
const INTERPRETERS: [&str; 2] = ["python3", "libpython3"];

pub type DebugInfo = addr2line::Context<EndianRcSlice<LittleEndian>>;

/// A place in a program's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The function's name.
    pub function: String,
    /// The file's whole path, as the compiler or interpreter knew it.
    pub file: String,
    /// The first line is 1. It is 0 for Python code that belongs to no line.
    pub line: u32,
    /// Whether it is a call in Python whose argument `timeout` is `None`.
    pub has_no_timeout: bool,
}

impl Stacks<'_> {
    /// The source lines of a frame's `address`, with inlined calls innermost first. It is empty if
    /// the file has no debug information, or more than fits into the 64 MiB that all files share.
    pub fn lines(&mut self, address: u64) -> Vec<SourceLine> {
        self.find_lines(address).unwrap_or_default()
    }

    fn find_lines(&mut self, address: u64) -> Option<Vec<SourceLine>> {
        let module = self.module_at(address)?;
        if INTERPRETERS.iter().any(|prefix| module.name.starts_with(prefix)) {
            return None;
        }
        let library = module.library.as_ref()?;
        let debug_info = library.debug_info.get_or_init(|| {
            let allowance = &self.files.debug_allowance;
            let separate = || load(&separate_file(self.space, address, &library.elf)?, allowance);
            load(&library.elf, allowance).or_else(separate)
        });
        let mut frames =
            debug_info.as_ref()?.find_frames(module.linked(address)).skip_all_loads().ok()?;
        let frames = std::iter::from_fn(|| frames.next().ok()?).take(MOST_INLINED);
        let lines = frames.filter_map(|frame| {
            let location = frame.location?;
            let symbol = || module.place(address)?.function.as_deref().map(String::from);
            let function = frame.function.as_ref().and_then(function_name).or_else(symbol);
            Some(SourceLine {
                has_no_timeout: false,
                function: function.unwrap_or_else(|| "?".into()),
                file: printable(location.file?.chars(), LONGEST_PATH),
                line: location.line?,
            })
        });
        Some(lines.collect())
    }
}

fn function_name(
    function: &addr2line::FunctionName<EndianRcSlice<LittleEndian>>,
) -> Option<String> {
    let name = function.raw_name().ok()?;
    let language = function.language.and_then(|language| language.static_string());
    let is_fortran = language.is_some_and(|language| language.contains("Fortran"));
    Some(match &*name {
        "MAIN__" => "main program".into(),
        // Fortran compilers add an underscore to the name of a procedure that is in no module.
        name if is_fortran => readable(name.strip_suffix('_').unwrap_or(name)),
        name => readable(name),
    })
}

fn load(elf: &Elf, allowance: &Allowance) -> Option<DebugInfo> {
    elf.section(SectionId::DebugInfo.name())?;
    let mut total = 0_u64;
    for section in NEEDED.iter().filter_map(|id| elf.section(id.name())) {
        let unpacked = compression(elf, section).map_or(0, |header| header.ch_size.get(LE));
        total = total.checked_add(unpacked.max(section.sh_size.get(LE)))?;
    }
    if !allowance.take(total) {
        return None;
    }
    let dwarf = gimli::Dwarf::load(|id| {
        let bytes = match elf.section(id.name()).filter(|_| NEEDED.contains(&id)) {
            Some(section) => contents(elf, section).ok_or(())?,
            None => Rc::default(),
        };
        Ok::<_, ()>(EndianRcSlice::new(bytes, LittleEndian))
    });
    DebugInfo::from_dwarf(dwarf.ok()?).ok()
}

fn compression(elf: &Elf, section: &Section) -> Option<CompressionHeader64<LE>> {
    let is_compressed = section.sh_flags.get(LE).contains(SHF_COMPRESSED);
    is_compressed.then(|| elf.source.entry(section.sh_offset.get(LE)))?
}

/// The caller has checked the section's sizes against the allowance.
fn contents(elf: &Elf, section: &Section) -> Option<Rc<[u8]>> {
    let (offset, size) = (section.sh_offset.get(LE), section.sh_size.get(LE));
    let header = compression(elf, section);
    let length = header.map_or(size, |header| header.ch_size.get(LE)) as usize;
    // The bytes are read straight into their final place, so that they are never held twice.
    let mut shared: Rc<[u8]> = std::iter::repeat_n(0, length).collect();
    let bytes = Rc::get_mut(&mut shared)?;
    let Some(header) = header else {
        return (elf.source.read(offset, bytes) == length).then_some(shared);
    };
    let stored = elf.source.bytes(offset, size)?;
    let packed = stored.get(size_of_val(&header)..)?;
    match header.ch_type.get(LE) {
        ELFCOMPRESS_ZLIB => flate2::bufread::ZlibDecoder::new(packed).read_exact(bytes).ok()?,
        ELFCOMPRESS_ZSTD => {
            ruzstd::decoding::FrameDecoder::new().decode_all(packed, bytes).ok()?;
        }
        _ => return None,
    }
    Some(shared)
}

/// The debug file that a stripped file names, if it lies beside it and is from the same build.
fn separate_file(space: &AddressSpace, address: u64, elf: &Elf) -> Option<Elf> {
    let MMapPath::Path(path) = &space.code_at(address)?.pathname else { return None };
    if SYSTEM_DIRECTORIES.iter().any(|directory| path.starts_with(directory)) {
        return None;
    }
    let link = elf.contents(elf.section(".gnu_debuglink")?, LARGEST_LINK)?;
    let name = Path::new(str::from_utf8(until_nul(&link)).ok()?).file_name()?;
    let build_id = |elf: &Elf| elf.contents(elf.section(".note.gnu.build-id")?, LARGEST_BUILD_ID);
    let directory = path.parent()?;
    [directory.join(name), directory.join(".debug").join(name)].iter().find_map(|candidate| {
        let separate = Elf::read(Source::open(&space.path(candidate), |_| true)?)?;
        (build_id(&separate) == build_id(elf)).then_some(separate)
    })
}
