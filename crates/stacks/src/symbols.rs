//! A file's symbols: its functions by address, its definitions by name, and what it imports.

use object::{
    LittleEndian as LE,
    elf::{
        R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, Rela64,
        SHN_UNDEF, SHT_DYNSYM, SHT_RELA, SHT_SYMTAB, STT_FUNC, SectionType, Sym64,
    },
};

use crate::{
    elf::{Elf, Section, until_nul},
    library::Allowance,
    names::readable,
};

/// A larger table of symbols or relocations is left unread. libtorch's are about 10 MB.
const LARGEST_TABLE: u64 = 64 << 20;
/// A search by name holds all of a table's names for a moment. Python's and MPI's are under 1 MB.
const LARGEST_SEARCHED_NAMES: u64 = 4 << 20;
/// Mangled C++ names can be this long.
const LONGEST_SYMBOL: usize = 2048;
/// No more names than this are compared for one function.
const MOST_ALIASES: usize = 16;
/// libtorch imports about 20,000 names.
const MOST_IMPORTS: usize = 1 << 17;

type Symbol = Sym64<LE>;

/// Where a variable or function is.
#[derive(Clone, Copy)]
pub struct Definition {
    pub address: u64,
    pub size: u64,
}

struct Function {
    address: u64,
    size: u32,
    /// The place of its name among the table's names.
    name: u32,
}

/// A file's functions in the order of their addresses. Their names stay in the file.
#[derive(Default)]
pub struct Functions {
    sorted: Vec<Function>,
    names_offset: u64,
}

impl Functions {
    pub fn read(elf: &Elf, allowance: &Allowance) -> Option<Functions> {
        let most = |table: &Section| table.sh_size.get(LE) as usize / size_of::<Symbol>();
        let mut tables = [SHT_SYMTAB, SHT_DYNSYM].into_iter().filter_map(|kind| table(elf, kind));
        let table =
            tables.find(|table| allowance.take((most(table) * size_of::<Function>()) as u64))?;
        let mut sorted = Vec::with_capacity(most(table));
        let is_function = |symbol: &Symbol| symbol.st_type() == STT_FUNC && is_defined(symbol);
        sorted.extend(elf.table(table).filter(is_function).map(|symbol| Function {
            address: symbol.st_value.get(LE),
            size: symbol.st_size.get(LE) as u32,
            name: symbol.st_name.get(LE),
        }));
        sorted.shrink_to_fit();
        sorted.sort_unstable_by_key(|function| (function.address, function.name));
        Some(Functions { sorted, names_offset: elf.linked_to(table)?.sh_offset.get(LE) })
    }

    /// Where the function that holds this linked address starts.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.aliases(address).next().map(|function| function.address)
    }

    /// Of several names for one function, it gives the one that the user would have written.
    pub fn name(&self, elf: &Elf, address: u64) -> Option<String> {
        let aliases = self.aliases(address);
        let names = aliases.filter_map(|function| name_at(elf, self.names_offset, function.name));
        let best = names.min_by_key(|name| {
            let is_mpi = name.starts_with("MPI_") && name.contains(char::is_lowercase);
            (!is_mpi, !name.starts_with("mpi_"), name.starts_with('_'), name.len())
        });
        best.map(|name| readable(&name))
    }

    fn aliases(&self, address: u64) -> impl Iterator<Item = &Function> {
        let below = &self.sorted[..self.sorted.partition_point(|next| next.address <= address)];
        let start = below.last().map(|function| function.address);
        let aliases = below.iter().rev().take_while(move |alias| Some(alias.address) == start);
        aliases.take(MOST_ALIASES).filter(move |alias| address - alias.address < alias.size.into())
    }
}

/// The slots that the dynamic linker fills with addresses, each with its symbol's number.
#[derive(Default)]
pub struct Imports(Vec<(u64, u32)>);

impl Imports {
    pub fn read(elf: &Elf, allowance: &Allowance) -> Imports {
        let tables = [".rela.plt", ".rela.dyn"].into_iter().filter_map(|name| elf.section(name));
        let tables = tables.filter(|table| is_usable(table, SHT_RELA));
        let relocations = tables.flat_map(|table| elf.table::<Rela64<LE>>(table));
        let imports = relocations.filter(|relocation| {
            [R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT]
                .contains(&relocation.r_type(LE, false))
        });
        let slots = imports.map(|import| (import.r_offset.get(LE), import.r_sym(LE, false)));
        let mut slots: Vec<_> = slots.take(MOST_IMPORTS).collect();
        slots.sort_unstable();
        if allowance.take(size_of_val(&slots[..]) as u64) {
            Imports(slots)
        } else {
            Imports::default()
        }
    }

    /// The name that the program asked for, whichever variant the linker then chose.
    pub fn name(&self, elf: &Elf, slot: u64) -> Option<String> {
        let (_, number) = self.0[self.0.binary_search_by_key(&slot, |import| import.0).ok()?];
        let table = table(elf, SHT_DYNSYM)?;
        let within = u64::from(number) * size_of::<Symbol>() as u64;
        let symbol: Symbol = elf.source.entry(table.sh_offset.get(LE).checked_add(within)?)?;
        let names_offset = elf.linked_to(table)?.sh_offset.get(LE);
        name_at(elf, names_offset, symbol.st_name.get(LE)).map(|name| readable(&name))
    }
}

/// Finds what the file itself defines under this name.
pub fn definition(elf: &Elf, name: &str) -> Option<Definition> {
    [SHT_DYNSYM, SHT_SYMTAB].into_iter().find_map(|kind| {
        let table = table(elf, kind)?;
        let names = elf.contents(elf.linked_to(table)?, LARGEST_SEARCHED_NAMES)?;
        let has_name = |symbol: &Symbol| {
            let rest = names.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            rest.strip_prefix(name.as_bytes()).is_some_and(|after| after.first() == Some(&0))
        };
        let symbol = elf.table(table).filter(is_defined).find(has_name)?;
        Some(Definition { address: symbol.st_value.get(LE), size: symbol.st_size.get(LE) })
    })
}

fn table(elf: &Elf, kind: SectionType) -> Option<&Section> {
    elf.sections.iter().find(|section| is_usable(section, kind))
}

fn is_usable(section: &Section, kind: SectionType) -> bool {
    section.sh_type.get(LE) == kind && section.sh_size.get(LE) <= LARGEST_TABLE
}

fn is_defined(symbol: &Symbol) -> bool {
    symbol.st_shndx.get(LE) != SHN_UNDEF
}

/// The name comes without a version such as `@@GLIBC_2.34`.
fn name_at(elf: &Elf, names_offset: u64, place: u32) -> Option<String> {
    let mut bytes = [0; LONGEST_SYMBOL];
    elf.source.read(names_offset.checked_add(place.into())?, &mut bytes);
    let name = until_nul(&bytes).split(|&byte| byte == b'@').next()?;
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}
