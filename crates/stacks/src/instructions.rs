//! Says what the code at a sampled address does. The kernel samples no vector registers, so a loop
//! that keeps all of its state in those would otherwise look dead.

use crate::{
    Stacks,
    control_flow::Code,
    processor::{Flow, PROCESSOR},
};

/// Code that is in no loop is followed for at most this many instructions.
const LONGEST_RUN: usize = 64;

/// What the code at an address does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// The instruction before it is a system call.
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
            Some(cycle) => cycle.iter().any(|next| next.is_arithmetic),
            None => {
                let run = code.onwards(address).take(LONGEST_RUN);
                let mut run = run.take_while(|next| next.flow == Flow::Next);
                run.any(|next| next.is_arithmetic)
            }
        };
        let mut before = vec![0; PROCESSOR.system_call.len()];
        self.space.read(address.wrapping_sub(before.len() as u64), &mut before);
        Some(Instruction {
            follows_system_call: before == PROCESSOR.system_call,
            copies: first.is_wide || first.is_arithmetic,
            computes,
        })
    }
}
