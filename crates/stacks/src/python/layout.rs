//! Where each version of CPython keeps the fields that a stack is read from.
//!
//! Every number is an `offsetof` from that version's headers on 64-bit Linux. From 3.13 on, the
//! interpreter publishes its own offsets, and the numbers say where in that table each one is.

use crate::AddressSpace;

/// The table of offsets starts `_PyRuntime`, and begins with these bytes.
const TABLE_COOKIE: [u8; 8] = *b"xdebugpy";
/// The table says here whether this is a build without the global interpreter lock.
const FREE_THREADED: u64 = 16;

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// It holds a number of bytes, as in 3.9.
    Bytes,
    /// It holds a number of two-byte instructions, as in 3.10.
    Instructions,
    /// It holds a pointer into the instructions, which start at this offset in the code object.
    Pointer(u64),
}

/// The offsets of the fields, each named as CPython's source names it.
#[derive(Clone, Copy)]
pub struct Layout {
    /// `_PyRuntimeState.interpreters.head`
    pub first_interpreter: u64,
    /// `PyInterpreterState.next`
    pub next_interpreter: u64,
    /// `PyInterpreterState.threads.head`
    pub first_thread: u64,
    /// `PyThreadState.next`
    pub next_thread: u64,
    /// `PyThreadState.thread_id`
    pub pthread: u64,
    /// `PyThreadState.native_thread_id`
    pub native_id: Option<u64>,
    /// `PyThreadState.frame`, `.cframe` or `.current_frame`
    pub current_frame: u64,
    /// `_PyCFrame.current_frame`
    pub frame_in_c_frame: Option<u64>,
    /// A frame's `f_back` or `previous`
    pub previous_frame: u64,
    /// A frame's `f_code` or `f_executable`
    pub code: u64,
    /// A frame's `f_lasti`, `prev_instr` or `instr_ptr`
    pub instruction: u64,
    pub position: Position,
    /// A frame's `owner`
    pub owner: Option<u64>,
    /// A frame's `tlbc_index` and a code object's `co_tlbc`. Without the global interpreter lock,
    /// each thread runs its own copy of the instructions.
    pub thread_copies: Option<(u64, u64)>,
    /// A frame's `f_localsplus` or `localsplus`, which begins with its arguments
    pub locals: u64,
    /// `PyCodeObject.co_varnames` or `.co_localsplusnames`
    pub local_names: u64,
    /// `PyTupleObject.ob_item`
    pub tuple_items: u64,
    /// `PyCodeObject.co_filename`
    pub file: u64,
    /// `PyCodeObject.co_name`, or since 3.11 `.co_qualname`, which also names the class
    pub name: u64,
    /// `PyCodeObject.co_firstlineno`
    pub first_line: u64,
    /// `PyCodeObject.co_lnotab` or `.co_linetable`
    pub line_table: u64,
    /// `PyObject.ob_type`
    pub object_type: u64,
    /// `PyBytesObject.ob_size`
    pub bytes_length: u64,
    /// `PyBytesObject.ob_sval`
    pub bytes: u64,
    /// `PyASCIIObject.length`
    pub string_length: u64,
    /// `PyASCIIObject.state`
    pub string_state: u64,
    /// How many bits of that state come before `kind`.
    pub bits_before_kind: u32,
    /// The size of `PyASCIIObject`, which an ASCII string's characters follow.
    pub ascii: u64,
    /// How much larger `PyCompactUnicodeObject` is, which other strings' characters follow.
    pub beyond_ascii: u64,
}

const PYTHON_3_9: Layout = Layout {
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    pthread: 176,
    native_id: None,
    current_frame: 24,
    frame_in_c_frame: None,
    previous_frame: 24,
    code: 32,
    instruction: 104,
    position: Position::Bytes,
    owner: None,
    thread_copies: None,
    locals: 360,
    local_names: 72,
    tuple_items: 24,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    object_type: 8,
    bytes_length: 16,
    bytes: 32,
    string_length: 16,
    string_state: 32,
    bits_before_kind: 2,
    ascii: 48,
    beyond_ascii: 24,
};

const PYTHON_3_10: Layout =
    Layout { instruction: 96, locals: 352, position: Position::Instructions, ..PYTHON_3_9 };

const PYTHON_3_11: Layout = Layout {
    first_interpreter: 40,
    first_thread: 16,
    pthread: 152,
    native_id: Some(160),
    current_frame: 56,
    frame_in_c_frame: Some(8),
    previous_frame: 48,
    instruction: 56,
    position: Position::Pointer(184),
    locals: 72,
    local_names: 96,
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    first_thread: 72,
    pthread: 136,
    native_id: Some(144),
    frame_in_c_frame: Some(0),
    previous_frame: 8,
    code: 0,
    position: Position::Pointer(192),
    owner: Some(70),
    first_line: 68,
    ascii: 40,
    beyond_ascii: 16,
    ..PYTHON_3_11
};

impl Layout {
    /// The layout of Python 3.`minor`, whose `_PyRuntime` is at this address.
    pub fn of(minor: u8, space: &AddressSpace, runtime: u64) -> Option<Layout> {
        match minor {
            9 => Some(PYTHON_3_9),
            10 => Some(PYTHON_3_10),
            11 => Some(PYTHON_3_11),
            12 => Some(PYTHON_3_12),
            13 | 14 => Layout::published(minor == 14, space, runtime),
            _ => None,
        }
    }

    fn published(is_3_14: bool, space: &AddressSpace, runtime: u64) -> Option<Layout> {
        if space.array_at(runtime) != Some(TABLE_COOKIE) {
            return None;
        }
        let entry = |place: u64| space.word_at(runtime.checked_add(place)?);
        let offset = |in_3_13, in_3_14| entry(if is_3_14 { in_3_14 } else { in_3_13 });
        let has_thread_copies = is_3_14 && entry(FREE_THREADED)? != 0;
        Some(Layout {
            first_interpreter: offset(40, 40)?,
            next_interpreter: offset(64, 64)?,
            first_thread: offset(72, 72)?,
            next_thread: offset(168, 192)?,
            pthread: offset(192, 216)?,
            native_id: offset(200, 224),
            current_frame: offset(184, 208)?,
            frame_in_c_frame: None,
            previous_frame: offset(232, 256)?,
            code: offset(240, 264)?,
            instruction: offset(248, 272)?,
            position: Position::Pointer(offset(344, 384)?),
            owner: offset(264, 288),
            thread_copies: if has_thread_copies { entry(304).zip(entry(392)) } else { None },
            locals: offset(256, 280)?,
            local_names: offset(328, 368)?,
            tuple_items: offset(408, 456)?,
            file: offset(280, 320)?,
            name: offset(296, 336)?,
            first_line: offset(312, 352)?,
            line_table: offset(304, 344)?,
            object_type: offset(360, 408)?,
            bytes_length: offset(520, 600)?,
            bytes: offset(528, 608)?,
            string_length: offset(552, 632)?,
            string_state: offset(544, 624)?,
            bits_before_kind: if has_thread_copies { 8 } else { 2 },
            ascii: offset(560, 640)?,
            ..PYTHON_3_12
        })
    }
}
