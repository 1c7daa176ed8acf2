//! Decodes the tables in which CPython's code objects map instructions to lines.
//!
//! Each function takes an instruction's offset in bytes. It gives that instruction's line relative
//! to the code's first line, or `None` if it has no line.

/// In 3.10's table, this change of line marks instructions that have no line.
const NO_LINE: i8 = -128;
/// A number has six bits in each byte, so one that fits 32 bits has at most this many bytes.
const LONGEST_NUMBER: u32 = 6;

/// In 3.9, each pair of bytes says after how many bytes the line changes, and by how much.
pub fn in_3_9(table: &[u8], offset: u64) -> Option<i64> {
    let (mut start, mut line) = (0, 0);
    for &[length, change] in table.as_chunks().0 {
        start += u64::from(length);
        if start > offset {
            break;
        }
        line += i64::from(change as i8);
    }
    Some(line)
}

/// In 3.10, each pair of bytes gives the length of a range and the change of line at its start.
pub fn in_3_10(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for &[length, change] in table.as_chunks().0 {
        let change = Some(change as i8).filter(|&change| change != NO_LINE);
        end += u64::from(length);
        line += i64::from(change.unwrap_or(0));
        if offset < end {
            return change.map(|_| line);
        }
    }
    None
}

/// Since 3.11, an entry starts with a byte that has its top bit set. That byte holds the entry's
/// form and its number of instructions. The columns that follow it are not needed here.
pub fn since_3_11(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (form, instructions) = (entry[0] >> 3 & 0xf, (entry[0] & 7) + 1);
        let change = match form {
            0..=9 => Some(0),
            10..=12 => Some(i64::from(form - 10)),
            13 | 14 => Some(signed_number(&entry[1..])),
            _ => None,
        };
        end += 2 * u64::from(instructions);
        line += change.unwrap_or(0);
        if offset < end {
            return change.map(|_| line);
        }
    }
    None
}

/// The low bits come first, bit 6 of a byte says that more follow, and the lowest bit is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (place, byte) in (0..LONGEST_NUMBER).zip(bytes) {
        number |= i64::from(byte & 0x3f) << (6 * place);
        if byte & 0x40 == 0 {
            break;
        }
    }
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}
