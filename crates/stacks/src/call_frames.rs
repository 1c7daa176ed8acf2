//! Looks up in `.eh_frame` how to get from a function's registers to its caller's.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use object::{LittleEndian as LE, elf::PT_GNU_EH_FRAME};

use crate::{elf::Elf, library::Allowance, sample::REGISTERS};

/// The record of even a huge function is some kilobytes.
const LARGEST_RECORD: u32 = 256 << 10;
/// A file without an index is read whole, up to this size. Static programs are linked that way.
const LARGEST_UNINDEXED: u64 = 16 << 20;
/// Real expressions are under 20 bytes.
const LONGEST_EXPRESSION: usize = 64;
/// Linkers all write version 1, with a four-byte count and four-byte offsets from the index's start.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const INDEX_HEADER_BYTES: u64 = 12;
const INDEX_ENTRY_BYTES: u64 = 8;

/// How to find a value of the caller's. The frame's base is the caller's stack pointer.
pub enum Rule {
    Undefined,
    /// A register's value, plus an offset.
    Register(usize, i64),
    /// The value is stored at this offset from the frame's base.
    StoredAt(i64),
    /// The value is the frame's base plus this offset.
    Offset(i64),
    StoredAtExpression(Box<[u8]>),
    Expression(Box<[u8]>),
}

/// The rules that hold at one address.
pub struct Row {
    /// The linked addresses of the whole function.
    pub function: Range<u64>,
    pub base: Rule,
    /// The registers that differ in the caller, by DWARF's numbers.
    pub registers: Vec<(usize, Rule)>,
    /// If so, the caller made no call but was interrupted by a signal.
    pub is_signal: bool,
}

/// An index of a file's records, which describe one function each.
pub enum CallFrames {
    /// The file has a sorted index at this address, which is searched where it lies.
    InFile { address: u64, offset: u64, count: u64 },
    /// Each function's address and its record's, sorted.
    Built(Vec<(u64, u64)>),
}

impl CallFrames {
    pub fn read(elf: &Elf, allowance: &Allowance) -> Option<CallFrames> {
        CallFrames::in_file(elf).or_else(|| CallFrames::build(elf, allowance))
    }

    fn in_file(elf: &Elf) -> Option<CallFrames> {
        let index =
            elf.segments.iter().find(|segment| segment.p_type.get(LE) == PT_GNU_EH_FRAME)?;
        let (address, offset) = (index.p_vaddr.get(LE), index.p_offset.get(LE));
        let header: [u8; INDEX_HEADER_BYTES as usize] = elf.source.array(offset)?;
        let count = u32::from_le_bytes(*header.last_chunk()?).into();
        header.starts_with(&INDEX_FORMAT).then_some(CallFrames::InFile { address, offset, count })
    }

    fn build(elf: &Elf, allowance: &Allowance) -> Option<CallFrames> {
        let section = elf.section(".eh_frame")?;
        let bytes = elf.contents(section, LARGEST_UNINDEXED)?;
        let start = section.sh_addr.get(LE);
        let (frames, bases) = (eh_frame(&bytes), BaseAddresses::default().set_eh_frame(start));
        let (mut entries, mut index) = (frames.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(record) = partial.parse(EhFrame::cie_from_offset)
            {
                index.push((record.initial_address(), start.wrapping_add(record.offset() as u64)));
            }
        }
        index.sort_unstable();
        allowance.take(size_of_val(&index[..]) as u64).then_some(CallFrames::Built(index))
    }

    /// The address of the record of the last function that starts at or below this address.
    fn record_for(&self, elf: &Elf, wanted: u64) -> Option<u64> {
        match *self {
            CallFrames::Built(ref index) => {
                Some(index[..index.partition_point(|entry| entry.0 <= wanted)].last()?.1)
            }
            CallFrames::InFile { address, offset, count } => {
                let (mut low, mut high, mut found) = (0, count, None);
                while low < high {
                    let middle = low.midpoint(high);
                    let place =
                        offset.checked_add(INDEX_HEADER_BYTES + middle * INDEX_ENTRY_BYTES)?;
                    let entry = i64::from_le_bytes(elf.source.array(place)?);
                    let (function, record) = (i64::from(entry as i32), entry >> 32);
                    if address.wrapping_add_signed(function) <= wanted {
                        (low, found) = (middle + 1, Some(address.wrapping_add_signed(record)));
                    } else {
                        high = middle;
                    }
                }
                found
            }
        }
    }

    pub fn row(&self, elf: &Elf, address: u64) -> Option<Row> {
        let record_address = self.record_for(elf, address)?;
        let (bytes, record_offset) = with_common_part(elf, record_address)?;
        let start = record_address.wrapping_sub(record_offset as u64);
        let (frames, bases) = (eh_frame(&bytes), BaseAddresses::default().set_eh_frame(start));
        let record = frames
            .fde_from_offset(&bases, EhFrameOffset(record_offset), EhFrame::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = record.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;

        let copy = |expression: &UnwindExpression<usize>| {
            let code = bytes.get(expression.offset..)?.get(..expression.length)?;
            (code.len() <= LONGEST_EXPRESSION).then(|| Box::from(code))
        };
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Rule::Register(register.0.into(), *offset)
            }
            CfaRule::Expression(expression) => Rule::Expression(copy(expression)?),
        };
        let mut registers = Vec::new();
        for (register, rule) in row.registers() {
            let number = usize::from(register.0);
            let rule = match rule {
                _ if number > REGISTERS => continue,
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => Rule::StoredAt(*offset),
                RegisterRule::ValOffset(offset) => Rule::Offset(*offset),
                RegisterRule::Register(other) => Rule::Register(other.0.into(), 0),
                RegisterRule::Expression(code) => Rule::StoredAtExpression(copy(code)?),
                RegisterRule::ValExpression(code) => Rule::Expression(copy(code)?),
                _ => Rule::Undefined,
            };
            registers.push((number, rule));
        }
        let function = record.initial_address()..record.end_address();
        Some(Row { function, base, registers, is_signal: record.is_signal_trampoline() })
    }
}

fn eh_frame(bytes: &[u8]) -> EhFrame<EndianSlice<'_, LittleEndian>> {
    let mut frames = EhFrame::new(bytes, LittleEndian);
    frames.set_address_size(8);
    if cfg!(target_arch = "aarch64") {
        // Its records say where return addresses are signed.
        frames.set_vendor(gimli::Vendor::AArch64);
    }
    frames
}

/// Makes a tiny `.eh_frame` of one function's record (its FDE) and the part that it shares with
/// others (its CIE). It also gives where in that the function's record starts.
fn with_common_part(elf: &Elf, record_address: u64) -> Option<(Vec<u8>, usize)> {
    let mut record = record_at(elf, record_address)?;
    // After its length, a record says how far back from that field the shared part is.
    let distance = record.get_mut(4..)?.first_chunk_mut()?;
    let field_address = record_address.checked_add(4)?;
    let mut bytes =
        record_at(elf, field_address.checked_sub(u32::from_le_bytes(*distance).into())?)?;
    let record_offset = bytes.len();
    *distance = (record_offset as u32 + 4).to_le_bytes();
    bytes.append(&mut record);
    Some((bytes, record_offset))
}

fn record_at(elf: &Elf, address: u64) -> Option<Vec<u8>> {
    let offset = elf.offset_of(address)?;
    let length = u32::from_le_bytes(elf.source.array(offset)?);
    (length <= LARGEST_RECORD).then(|| elf.source.bytes(offset, u64::from(length) + 4))?
}
