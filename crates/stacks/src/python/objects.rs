//! Reads CPython's frames, code objects and strings.
//!
//! The process runs on meanwhile, so a pointer may be stale. An object's type is checked before it
//! is read, so that none of the job's other data can be taken for a name.

use foldhash::HashMap;

use super::{Interpreter, layout::Position, line_table, pointer};
use crate::{
    AddressSpace, SourceLine,
    names::{LONGEST_NAME, LONGEST_PATH, printable},
};

/// A frame with this owner or a higher one only marks where C called into Python.
const OWNED_BY_INTERPRETER: u8 = 3;
/// Since 3.14, the low bits of a frame's pointers to its code and its variables are flags.
const POINTER_FLAGS: u64 = 7;
/// This holds the lines of a function or module of some 10,000 lines. Later lines come out as 0.
const LONGEST_LINE_TABLE: u64 = 256 << 10;
/// No more bytes of line tables than this are kept for one process.
const MOST_TABLE_BYTES: u64 = 8 << 20;
/// No more code objects than this are read for one process.
const MOST_CODES: usize = 4096;
/// Since 3.13, a class is called through a stub that has this as both its name and its file.
const CONSTRUCTOR_STUB: &str = "__init__";

/// An argument named `timeout` is looked for among so many.
const MOST_ARGUMENTS: u64 = 4;
const TIMEOUT: &str = "timeout";

struct Code {
    name: String,
    file: String,
    first_line: i32,
    line_table: Vec<u8>,
    /// The place of `timeout` among its variables.
    timeout: Option<u64>,
}

/// One process's objects.
pub struct Objects<'a> {
    space: &'a AddressSpace,
    interpreter: Interpreter,
    codes: HashMap<u64, Option<Code>>,
    table_bytes: u64,
}

impl<'a> Objects<'a> {
    pub fn new(space: &'a AddressSpace, interpreter: Interpreter) -> Objects<'a> {
        Objects { space, interpreter, codes: HashMap::default(), table_bytes: 0 }
    }

    /// Where this frame is, unless it is one of the interpreter's own.
    pub fn line_of(&mut self, frame: u64) -> Option<SourceLine> {
        let (space, layout) = (self.space, self.interpreter.layout);
        if let Some(offset) = layout.owner {
            let [owner] = space.array_at(frame.checked_add(offset)?)?;
            if owner >= OWNED_BY_INTERPRETER {
                return None;
            }
        }
        let address = pointer(space, frame, layout.code)? & !POINTER_FLAGS;
        if !self.codes.contains_key(&address) && self.codes.len() < MOST_CODES {
            let code = self.code(address);
            self.codes.insert(address, code);
        }
        let code = self.codes.get(&address)?.as_ref()?;
        if code.name == CONSTRUCTOR_STUB && code.file == CONSTRUCTOR_STUB {
            return None;
        }
        let decode = match layout.position {
            Position::Bytes => line_table::in_3_9,
            Position::Instructions => line_table::in_3_10,
            Position::Pointer(_) => line_table::since_3_11,
        };
        // A frame that has not started yet is before its first instruction.
        let offset = u64::try_from(self.offset_in_code(frame, address)?);
        let relative = offset.map_or(Some(0), |offset| decode(&code.line_table, offset));
        let line = relative.and_then(|line| u32::try_from(line + i64::from(code.first_line)).ok());
        let timeout = code
            .timeout
            .and_then(|place| pointer(space, frame, layout.locals.checked_add(8 * place)?));
        Some(SourceLine {
            has_no_timeout: timeout
                .is_some_and(|value| value & !POINTER_FLAGS == self.interpreter.none),
            function: code.name.clone(),
            file: code.file.clone(),
            line: line.unwrap_or(0),
        })
    }

    /// How many bytes into its code's instructions this frame is.
    fn offset_in_code(&self, frame: u64, code: u64) -> Option<i64> {
        let (space, layout) = (self.space, &self.interpreter.layout);
        let field = frame.checked_add(layout.instruction)?;
        match layout.position {
            Position::Bytes => space.int_at(field).map(i64::from),
            Position::Instructions => Some(2 * i64::from(space.int_at(field)?)),
            Position::Pointer(instructions) => {
                let start = match layout.thread_copies {
                    None => code.checked_add(instructions)?,
                    Some((index, copies)) => {
                        let index = space.int_at(frame.checked_add(index)?)? as u32;
                        // The array of copies begins with its length.
                        pointer(space, pointer(space, code, copies)?, 8 + 8 * u64::from(index))?
                    }
                };
                Some(space.word_at(field)?.wrapping_sub(start) as i64)
            }
        }
    }

    fn has_type(&self, object: u64, wanted: u64) -> bool {
        pointer(self.space, object, self.interpreter.layout.object_type) == Some(wanted)
    }

    fn code(&mut self, code: u64) -> Option<Code> {
        let (space, layout) = (self.space, self.interpreter.layout);
        if !self.has_type(code, self.interpreter.code_type) {
            return None;
        }
        let table = pointer(space, code, layout.line_table)?;
        let length = space.word_at(table.checked_add(layout.bytes_length)?)?;
        let length = length.min(LONGEST_LINE_TABLE).min(MOST_TABLE_BYTES - self.table_bytes);
        self.table_bytes += length;
        Some(Code {
            name: self.string(pointer(space, code, layout.name)?, LONGEST_NAME)?,
            file: self.string(pointer(space, code, layout.file)?, LONGEST_PATH)?,
            first_line: space.int_at(code.checked_add(layout.first_line)?)?,
            line_table: self.bytes(table.checked_add(layout.bytes)?, length as usize)?,
            timeout: self.place_of_timeout(code),
        })
    }

    fn place_of_timeout(&self, code: u64) -> Option<u64> {
        let (space, layout) = (self.space, self.interpreter.layout);
        let names = pointer(space, code, layout.local_names)?;
        // A tuple has its length where bytes have theirs.
        let count = pointer(space, names, layout.bytes_length)?;
        let name = |place: u64| {
            let name = pointer(space, names, layout.tuple_items.checked_add(8 * place)?)?;
            self.string(name, TIMEOUT.len() + 1)
        };
        (0..count.min(MOST_ARGUMENTS)).find(|&place| name(place).as_deref() == Some(TIMEOUT))
    }

    fn string(&self, string: u64, limit: usize) -> Option<String> {
        let (space, layout) = (self.space, &self.interpreter.layout);
        let state =
            space.int_at(string.checked_add(layout.string_state)?)? >> layout.bits_before_kind;
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        let is_plain = is_compact && [1, 2, 4].contains(&width);
        if !is_plain || !self.has_type(string, self.interpreter.string_type) {
            return Some("?".into());
        }
        let length = space.word_at(string.checked_add(layout.string_length)?)?.min(limit as u64);
        let header = layout.ascii.checked_add(if is_ascii { 0 } else { layout.beyond_ascii })?;
        let bytes = self.bytes(string.checked_add(header)?, length as usize * width)?;
        let letters = bytes.chunks(width).map(|letter| {
            let number = letter.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        });
        Some(printable(letters, limit))
    }

    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        (self.space.read(address, &mut bytes) == length).then_some(bytes)
    }
}
