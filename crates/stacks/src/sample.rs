//! Where a thread was at one moment.

use serde::{Deserialize, Serialize};

const FRAME_POINTER: usize = 6;
const STACK_POINTER: usize = 7;
/// For each register in DWARF's numbering, its place in a sample.
const DWARF_ORDER: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Where a thread was at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// The address of the next instruction.
    pub ip: u64,
    /// In the kernel's order for x86-64: ax, bx, cx, dx, si, di, bp, sp, and then r8 to r15.
    pub registers: [u64; 16],
    /// The stack's bytes, from the stack pointer up.
    #[serde(with = "serde_bytes")]
    pub stack: Vec<u8>,
    /// If so, the rest is as it was when the thread entered the kernel.
    pub is_in_kernel: bool,
}

impl Sample {
    /// A sample of a thread that is off its CPU, of which the kernel shows no more than this.
    pub fn at_rest(ip: u64, stack_pointer: u64) -> Sample {
        let mut sample = Sample { ip, ..Sample::default() };
        sample.registers[STACK_POINTER] = stack_pointer;
        sample
    }

    /// The value of rsp.
    pub fn stack_pointer(&self) -> u64 {
        self.registers[STACK_POINTER]
    }

    /// The value of rbp, which is 0 for a thread at rest.
    pub fn frame_pointer(&self) -> u64 {
        self.registers[FRAME_POINTER]
    }

    /// The registers in DWARF's numbering. Of a thread at rest, only the stack pointer is known.
    pub(crate) fn known_registers(&self) -> [Option<u64>; 16] {
        let at_rest = Sample::at_rest(self.ip, self.stack_pointer());
        let is_running = !self.stack.is_empty() || self.registers != at_rest.registers;
        DWARF_ORDER
            .map(|place| (is_running || place == STACK_POINTER).then(|| self.registers[place]))
    }
}
