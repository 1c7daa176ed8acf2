//! Decodes a process's machine code, and follows its branches.

use std::{collections::VecDeque, ops::Range};

use foldhash::{HashMap, HashSet};

use crate::{
    AddressSpace,
    processor::{Callee, Flow, Operation, PROCESSOR},
};

/// A search for a cycle decodes no more instructions than this.
const MOST_WALKED: usize = 2048;
/// Code is read in blocks of this size.
const BLOCK_BYTES: u64 = 512;
const LONGEST_INSTRUCTION: u64 = 15;

/// A process's code.
pub struct Code<'a> {
    space: &'a AddressSpace,
    blocks: HashMap<u64, Vec<u8>>,
}

impl<'a> Code<'a> {
    pub fn new(space: &'a AddressSpace) -> Code<'a> {
        Code { space, blocks: HashMap::default() }
    }

    pub fn at(&mut self, address: u64) -> Option<Operation> {
        self.space.code_at(address)?;
        let within = address % BLOCK_BYTES;
        let block = self.blocks.entry(address - within).or_insert_with(|| {
            let mut bytes = vec![0; (BLOCK_BYTES + LONGEST_INSTRUCTION) as usize];
            let length = self.space.read(address - within, &mut bytes);
            bytes.truncate(length);
            bytes
        });
        (PROCESSOR.decode)(block.get(within as usize..)?, address)
    }

    /// The instructions from this address on, in the order in which they lie in memory.
    pub fn onwards(&mut self, mut address: u64) -> impl Iterator<Item = Operation> {
        std::iter::from_fn(move || self.at(address).inspect(|next| address = next.next))
    }

    /// The call that would return to this address.
    pub fn call_before(&mut self, address: u64) -> Option<Operation> {
        let lengths = PROCESSOR.call_lengths.iter();
        let mut candidates = lengths.filter_map(|&length| self.at(address.wrapping_sub(length)));
        candidates.find(|candidate| candidate.is_call() && candidate.next == address)
    }

    /// If the code here only jumps on through a slot, as a stub in the PLT does, this is the slot.
    pub fn slot_of_stub(&self, address: u64) -> Option<u64> {
        self.space.code_at(address)?;
        (PROCESSOR.slot_of_stub)(self.space, address)
    }

    /// Where a call or a jump leads, past any stub.
    pub fn callee(&self, call: &Operation) -> Callee {
        let (Flow::Call(callee) | Flow::Jump(callee)) = call.flow else { return Callee::Unknown };
        match callee {
            Callee::Direct(target) => self.slot_of_stub(target).map_or(callee, Callee::Through),
            _ => callee,
        }
    }

    /// The address of the function that is called.
    pub fn target(&self, call: &Operation) -> Option<u64> {
        match self.callee(call) {
            Callee::Direct(target) => Some(target),
            Callee::Through(slot) => self.space.word_at(slot),
            Callee::Unknown => None,
        }
    }

    /// The shortest way from this instruction back to itself that stays within these addresses.
    /// It steps over the calls for which `returns` holds, and ends at the others.
    pub fn shortest_cycle(
        &mut self,
        start: Operation,
        within: &Range<u64>,
        mut returns: impl FnMut(&mut Self, &Operation) -> bool,
    ) -> Option<Vec<Operation>> {
        // Each instruction is kept with the place of the one from which it was reached.
        let mut reached = vec![(start, None)];
        let (mut seen, mut queue) = (HashSet::default(), VecDeque::from([0]));
        while let Some(place) = queue.pop_front().filter(|_| reached.len() < MOST_WALKED) {
            let instruction = reached[place].0;
            if instruction.is_call() && !returns(self, &instruction) {
                continue;
            }
            for next in successors(&instruction).into_iter().flatten() {
                if next == start.address {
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

fn successors(instruction: &Operation) -> [Option<u64>; 2] {
    let goes_on = matches!(instruction.flow, Flow::Next | Flow::Call(_) | Flow::Branch(_));
    [goes_on.then_some(instruction.next), instruction.target()]
}
