//! What differs between x86-64 and arm64: the registers, and the meaning of machine code.

mod arm;
mod x86;

use crate::AddressSpace;

/// The processor that this program was built for, and so the one that jobs run on.
pub const PROCESSOR: Processor =
    if cfg!(target_arch = "aarch64") { arm::PROCESSOR } else { x86::PROCESSOR };

/// A function that only gives a variable's value has done so within this many instructions.
const LONGEST_QUERY: usize = 64;

/// One kind of processor. Its registers go by DWARF's numbers.
pub struct Processor {
    /// Asks the kernel to sample the general registers and the instruction pointer.
    pub sample_mask: u64,
    /// The place of the instruction pointer in such a sample.
    pub sampled_ip: usize,
    /// For each general register, its place in such a sample.
    pub sampled: &'static [usize],
    pub frame_pointer: usize,
    pub stack_pointer: usize,
    /// It is the link register, or else a number of its own after the general registers.
    pub return_address: usize,
    /// Whether a call leaves its return address in a register, and not on the stack.
    pub has_link_register: bool,
    /// The bits of a return address that are no signature.
    pub address_mask: u64,
    /// A function leaves these as it found them.
    pub saved: &'static [usize],
    /// The lengths that a call can have, the commonest first.
    pub call_lengths: &'static [u64],
    pub system_call: &'static [u8],
    /// The instruction that these bytes begin with, where they are at this address.
    pub decode: fn(&[u8], u64) -> Option<Operation>,
    /// If the code at this address only jumps on through a slot, as a stub in the PLT does, this is
    /// the slot.
    pub slot_of_stub: fn(&AddressSpace, u64) -> Option<u64>,
    /// The variable that the function at this address copies into its first argument. It follows the
    /// function's straight path, and gives up on anything that it doesn't know.
    pub variable_behind_query: fn(&AddressSpace, u64) -> Option<u64>,
}

/// One instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation {
    pub address: u64,
    /// The address of the instruction that lies after it.
    pub next: u64,
    pub flow: Flow,
    /// It does floating-point or vector arithmetic. To move, clear or compare is none, since a wait
    /// on a floating-point flag does that too.
    pub is_arithmetic: bool,
    /// It is of the kind that large copies are made of.
    pub is_wide: bool,
    pub reads_cycle_counter: bool,
}

/// Where the processor goes after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// To the next instruction, or to this address.
    Branch(u64),
    Call(Callee),
    Jump(Callee),
    /// It returns, or traps.
    End,
}

/// Where a call or jump leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    Direct(u64),
    /// The target's address is in this slot, as it is for a function of another library.
    Through(u64),
    Unknown,
}

/// What a register is known to hold, on the way through a query.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// The pointer through which the function gives its answer.
    Argument,
    Address(u64),
    /// The four bytes of the variable at this address.
    Variable(u64),
}

impl Operation {
    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }

    pub fn is_jump(&self) -> bool {
        matches!(self.flow, Flow::Jump(_))
    }

    /// The address that it may go to, other than by a call.
    pub fn target(&self) -> Option<u64> {
        match self.flow {
            Flow::Branch(target) | Flow::Jump(Callee::Direct(target)) => Some(target),
            _ => None,
        }
    }
}
