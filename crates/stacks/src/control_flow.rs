//! Decodes a process's machine code, and follows its branches.

use std::{collections::VecDeque, ops::Range};

use foldhash::{HashMap, HashSet};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use crate::AddressSpace;

/// A search for a cycle decodes no more instructions than this.
const MOST_WALKED: usize = 2048;
/// Code is read in blocks of this size.
const BLOCK_BYTES: u64 = 512;
const LONGEST_INSTRUCTION: u64 = 15;
/// The lengths that a call can have. The direct one and the one through a slot are the commonest.
const CALL_LENGTHS: [u64; 6] = [5, 6, 2, 3, 4, 7];

/// Where a call or jump leads.
pub enum Callee {
    Direct(u64),
    /// The target's address is in this slot, as it is for a function of another library.
    Through(u64),
    Unknown,
}

/// A process's code. It is x86-64 code, so on other machines nothing can be decoded.
pub struct Code<'a> {
    space: &'a AddressSpace,
    blocks: HashMap<u64, Vec<u8>>,
}

impl<'a> Code<'a> {
    pub fn new(space: &'a AddressSpace) -> Code<'a> {
        Code { space, blocks: HashMap::default() }
    }

    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        self.space.code_at(address).filter(|_| cfg!(target_arch = "x86_64"))?;
        let within = address % BLOCK_BYTES;
        let block = self.blocks.entry(address - within).or_insert_with(|| {
            let mut bytes = vec![0; (BLOCK_BYTES + LONGEST_INSTRUCTION) as usize];
            let length = self.space.read(address - within, &mut bytes);
            bytes.truncate(length);
            bytes
        });
        let bytes = block.get(within as usize..)?;
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    /// The instructions from this address on, in the order in which they lie in memory.
    pub fn onwards(&mut self, mut address: u64) -> impl Iterator<Item = Instruction> {
        std::iter::from_fn(move || self.at(address).inspect(|next| address = next.next_ip()))
    }

    /// The call that would return to this address.
    pub fn call_before(&mut self, address: u64) -> Option<Instruction> {
        let mut candidates =
            CALL_LENGTHS.iter().filter_map(|&length| self.at(address.wrapping_sub(length)));
        candidates.find(|candidate| is_call(candidate) && candidate.next_ip() == address)
    }

    /// If the code here only jumps on through a slot, as a stub in the PLT does, this is the slot.
    pub fn slot_of_stub(&mut self, address: u64) -> Option<u64> {
        let mut stub = self.onwards(address).take(2);
        let jump = stub.find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
        let is_stub = jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand();
        is_stub.then(|| jump.ip_rel_memory_address())
    }

    pub fn callee(&mut self, call: &Instruction) -> Callee {
        if call.op0_kind() == OpKind::NearBranch64 {
            let target = call.near_branch_target();
            self.slot_of_stub(target).map_or(Callee::Direct(target), Callee::Through)
        } else if call.is_ip_rel_memory_operand() {
            Callee::Through(call.ip_rel_memory_address())
        } else {
            Callee::Unknown
        }
    }

    /// The shortest way from this instruction back to itself that stays within these addresses.
    /// It steps over the calls for which `returns` holds, and ends at the others.
    pub fn shortest_cycle(
        &mut self,
        start: Instruction,
        within: &Range<u64>,
        mut returns: impl FnMut(&mut Self, &Instruction) -> bool,
    ) -> Option<Vec<Instruction>> {
        // Each instruction is kept with the place of the one from which it was reached.
        let mut reached = vec![(start, None)];
        let (mut seen, mut queue) = (HashSet::default(), VecDeque::from([0]));
        while let Some(place) = queue.pop_front().filter(|_| reached.len() < MOST_WALKED) {
            let instruction = reached[place].0;
            if is_call(&instruction) && !returns(self, &instruction) {
                continue;
            }
            for next in successors(&instruction).into_iter().flatten() {
                if next == start.ip() {
                    let places = std::iter::successors(Some(place), |&place| reached[place].1);
                    let mut cycle: Vec<_> = places.map(|place| reached[place].0).collect();
                    cycle.reverse();
                    return Some(cycle);
                }
                if within.contains(&next)
                    && seen.insert(next)
                    && let Some(decoded) = self.at(next)
                {
                    queue.push_back(reached.len());
                    reached.push((decoded, Some(place)));
                }
            }
        }
        None
    }
}

pub fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

fn successors(instruction: &Instruction) -> [Option<u64>; 2] {
    let (next, target) = (Some(instruction.next_ip()), Some(instruction.near_branch_target()));
    match instruction.flow_control() {
        FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => [next, None],
        FlowControl::ConditionalBranch => [next, target],
        FlowControl::UnconditionalBranch => [target, None],
        _ => [None, None],
    }
}
