//! Says what the code at a sampled address does. The kernel samples no vector registers, so a loop
//! that keeps all of its state in those would otherwise look dead.

use iced_x86::FlowControl;

use crate::{Stacks, control_flow::Code};

const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];
/// Code that is in no loop is followed for at most this many instructions.
const LONGEST_RUN: usize = 64;
/// These move, clear or compare, as a wait on a floating-point flag would.
const NO_ARITHMETIC: [&str; 16] = [
    "mov",
    "comi",
    "xor",
    "cvt",
    "unpck",
    "pinsr",
    "pextr",
    "broadcast",
    "shuf",
    "cmp",
    "test",
    "fld",
    "fst",
    "fxch",
    "fcom",
    "fucom",
];

/// What the code at an address does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// The instruction before it is `syscall`.
    pub follows_system_call: bool,
    /// It is part of a large copy, or of sums over an array.
    pub copies: bool,
    /// The shortest loop through it does floating-point or vector arithmetic. If it is in no loop,
    /// the code between it and the next branch does.
    pub computes: bool,
}

impl Stacks<'_> {
    /// What the code does at this address, which must be the start of an instruction.
    pub fn instruction_at(&mut self, address: u64) -> Instruction {
        let Some(module) = self.module_at(address) else { return Instruction::default() };
        let mut describe = || self.describe(address).unwrap_or_default();
        match &module.library {
            Some(library) => library.instructions.get_or(module.linked(address), describe),
            None => describe(),
        }
    }

    fn describe(&mut self, address: u64) -> Option<Instruction> {
        let mut code = Code::new(self.space);
        let first = code.at(address)?;
        let computes = match self.cycle_through(&mut code, first) {
            Some(cycle) => cycle.iter().any(is_arithmetic),
            None => {
                let run = code.onwards(address).take(LONGEST_RUN);
                let mut run = run.take_while(|next| next.flow_control() == FlowControl::Next);
                run.any(|next| is_arithmetic(&next))
            }
        };
        let is_wide = registers(&first).any(|register| register.is_ymm() || register.is_zmm());
        Some(Instruction {
            follows_system_call: self.space.array_at(address.wrapping_sub(2)) == Some(SYSTEM_CALL),
            copies: first.is_string_instruction() || is_wide || is_arithmetic(&first),
            computes,
        })
    }
}

fn registers(instruction: &iced_x86::Instruction) -> impl Iterator<Item = iced_x86::Register> {
    (0..instruction.op_count()).map(|place| instruction.op_register(place))
}

fn is_arithmetic(instruction: &iced_x86::Instruction) -> bool {
    if !registers(instruction).any(|register| register.is_vector_register() || register.is_st()) {
        return false;
    }
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    !NO_ARITHMETIC.iter().any(|part| name.contains(part))
}
