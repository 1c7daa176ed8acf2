//! Turns a sample into a stack of native frames.

use std::sync::Arc;

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use crate::{
    AddressSpace, Sample, Stacks,
    call_frames::{RETURN_ADDRESS, Row, Rule},
    control_flow::{Callee, Code},
};

const MOST_FRAMES: usize = 96;
/// A missing frame pointer is looked for this far above the frame's stack pointer.
const SEARCHED_BYTES: u64 = 64 << 10;
/// No more return addresses than this are tried for it.
const MOST_GUESSES: usize = 48;
/// Real expressions have about ten steps and no loops.
const MOST_EXPRESSION_STEPS: u32 = 64;
/// The stack beyond the sample is read in blocks of this size.
const BLOCK_BYTES: usize = 4096;

// These are DWARF's numbers for the registers.
const FRAME_POINTER: usize = 6;
const STACK_POINTER: usize = 7;
/// A function leaves rbx, rbp and r12 to r15 as it found them.
const SAVED: [usize; 6] = [3, FRAME_POINTER, 12, 13, 14, 15];

/// One call in a thread's stack.
#[derive(Clone, Debug)]
pub struct NativeFrame {
    /// The address to look up. In a caller, it is the return address minus one.
    pub address: u64,
    /// The name of the file that holds the code.
    pub library: Arc<str>,
    /// The function's name, if the file has one for it.
    pub function: Option<Arc<str>>,
    /// The stack pointer in this frame.
    pub stack_pointer: u64,
    /// The values of rbx, rbp and r12 to r15 in this frame, where they could be recovered.
    pub saved: [Option<u64>; 6],
}

/// A frame's registers by DWARF's numbers. The last one is the instruction pointer.
#[derive(Clone, Copy)]
struct Registers {
    values: [Option<u64>; RETURN_ADDRESS + 1],
    /// If so, the instruction pointer is a return address.
    has_called: bool,
}

/// Why a walk up the stack ended.
enum End {
    /// It reached the start of the program or thread, or the limit on frames.
    Whole,
    Lost,
    /// The last frame cannot be left without its frame pointer, which is unknown.
    NeedsFramePointer(Box<Registers>),
}

impl Stacks<'_> {
    /// The sample's frames, innermost first, as far as they can be followed and at most 96.
    pub fn native(&mut self, sample: &Sample) -> Vec<NativeFrame> {
        let mut values = [Some(sample.ip); RETURN_ADDRESS + 1];
        values[..RETURN_ADDRESS].copy_from_slice(&sample.known_registers());
        let mut stack = Stack { space: self.space, sample, block_start: 0, block: Vec::new() };
        let mut frames = Vec::new();
        let end = self.walk(Registers { values, has_called: false }, &mut stack, &mut frames);
        match end {
            End::NeedsFramePointer(registers) => {
                self.guess_frame_pointer(*registers, &mut stack, &frames).unwrap_or(frames)
            }
            End::Whole | End::Lost => frames,
        }
    }

    fn walk(
        &mut self,
        mut registers: Registers,
        stack: &mut Stack,
        frames: &mut Vec<NativeFrame>,
    ) -> End {
        while frames.len() < MOST_FRAMES {
            let values = registers.values;
            let (Some(ip), Some(stack_pointer)) = (values[RETURN_ADDRESS], values[STACK_POINTER])
            else {
                return End::Lost;
            };
            let address = ip.wrapping_sub(registers.has_called.into());
            let Some(module) = self.module_at(address) else { return End::Lost };
            let place = module.place(address);
            frames.push(NativeFrame {
                address,
                library: module.name.clone(),
                function: place.as_ref().and_then(|place| place.function.clone()),
                stack_pointer,
                saved: SAVED.map(|number| values[number]),
            });
            if !cfg!(target_arch = "x86_64") {
                return End::Lost;
            }
            let row = place.as_ref().and_then(|place| place.row.as_ref());
            let caller = match row {
                Some(row) if is_outermost(row) => return End::Whole,
                Some(row) => registers.caller(row, stack),
                // Some linkers describe no frames for the stubs that lead to other libraries.
                None if !registers.has_called
                    && Code::new(self.space).slot_of_stub(ip).is_some() =>
                {
                    registers.caller(&frameless(), stack)
                }
                None => registers.caller(&chained(), stack),
            };
            let Some(caller) = caller else {
                return match values[FRAME_POINTER] {
                    None => End::NeedsFramePointer(registers.into()),
                    Some(_) => End::Lost,
                };
            };
            // A signal's handler may run on a stack of its own.
            if caller.has_called && caller.values[STACK_POINTER] <= Some(stack_pointer) {
                return End::Lost;
            }
            registers = caller;
        }
        End::Whole
    }

    /// The kernel shows no frame pointer of a thread at rest. It points just below a return
    /// address, and the right one leads to the stack's end.
    fn guess_frame_pointer(
        &mut self,
        mut registers: Registers,
        stack: &mut Stack,
        frames: &[NativeFrame],
    ) -> Option<Vec<NativeFrame>> {
        let (last, inner) = frames.split_last()?;
        let function = self.module_at(last.address)?.function_around(last.address);
        let (space, mut code) = (self.space, Code::new(self.space));
        let places =
            (last.stack_pointer..last.stack_pointer.saturating_add(SEARCHED_BYTES)).step_by(8);
        let words = places.map_while(|place| Some((place, stack.word(place.checked_add(8)?)?)));
        let calls = words.filter_map(|(place, word)| {
            space.code_at(word)?;
            Some((place, code.call_before(word)?))
        });
        let mut guesses: Vec<_> = calls.take(MOST_GUESSES).collect();
        // Earlier calls leave their return addresses in a frame's unused parts. One that follows
        // a call of some other function is tried last: only a tail call could make it right.
        guesses.sort_by_cached_key(|(_, call)| {
            let target = match code.callee(call) {
                Callee::Direct(target) => Some(target),
                Callee::Through(slot) => space.word_at(slot),
                Callee::Unknown => None,
            };
            target.zip(function.as_ref()).is_some_and(|(target, own)| target != own.start)
        });
        guesses.into_iter().find_map(|(place, _)| {
            let mut frames = inner.to_vec();
            registers.values[FRAME_POINTER] = Some(place);
            matches!(self.walk(registers, stack, &mut frames), End::Whole).then_some(frames)
        })
    }
}

fn is_outermost(row: &Row) -> bool {
    let rule = row.registers.iter().find(|(number, _)| *number == RETURN_ADDRESS);
    matches!(rule, None | Some((_, Rule::Undefined)))
}

/// The rules for code that has put nothing on the stack.
fn frameless() -> Row {
    let registers = vec![(RETURN_ADDRESS, Rule::StoredAt(-8))];
    Row { function: 0..0, base: Rule::Register(STACK_POINTER, 8), registers, is_signal: false }
}

/// The rules for code that keeps a chain of frame pointers, as generated code mostly does.
fn chained() -> Row {
    let mut registers = Vec::from(SAVED.map(|number| (number, Rule::Undefined)));
    registers.extend([(FRAME_POINTER, Rule::StoredAt(-16)), (RETURN_ADDRESS, Rule::StoredAt(-8))]);
    Row { function: 0..0, base: Rule::Register(FRAME_POINTER, 16), registers, is_signal: false }
}

impl Registers {
    fn caller(&self, row: &Row, stack: &mut Stack) -> Option<Registers> {
        let base = self.apply(&row.base, None, stack)?;
        let mut values = [None; RETURN_ADDRESS + 1];
        for number in SAVED {
            values[number] = self.values[number];
        }
        values[STACK_POINTER] = Some(base);
        for (number, rule) in &row.registers {
            values[*number] = self.apply(rule, Some(base), stack);
        }
        values[RETURN_ADDRESS].map(|_| Registers { values, has_called: !row.is_signal })
    }

    fn apply(&self, rule: &Rule, base: Option<u64>, stack: &mut Stack) -> Option<u64> {
        match rule {
            Rule::Undefined => None,
            Rule::Register(number, offset) => Some(self.get(*number)?.wrapping_add_signed(*offset)),
            Rule::StoredAt(offset) => stack.word(base?.wrapping_add_signed(*offset)),
            Rule::Offset(offset) => Some(base?.wrapping_add_signed(*offset)),
            Rule::StoredAtExpression(code) => {
                self.evaluate(code, base, stack).and_then(|address| stack.word(address))
            }
            Rule::Expression(code) => self.evaluate(code, base, stack),
        }
    }

    fn get(&self, number: usize) -> Option<u64> {
        *self.values.get(number)?
    }

    fn evaluate(&self, code: &[u8], base: Option<u64>, stack: &mut Stack) -> Option<u64> {
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Evaluation::new(EndianSlice::new(code, LittleEndian), encoding);
        evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
        if let Some(base) = base {
            evaluation.set_initial_value(base);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.get(register.0.into())?))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.word(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

/// A thread's stack: the sampled part as it was then, and the rest as it is now.
struct Stack<'a> {
    space: &'a AddressSpace,
    sample: &'a Sample,
    block_start: u64,
    block: Vec<u8>,
}

impl Stack<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let within = |start: u64, bytes: &[u8]| {
            let rest = bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
            rest.first_chunk().map(|&word| u64::from_ne_bytes(word))
        };
        let sampled = within(self.sample.stack_pointer(), &self.sample.stack);
        sampled.or_else(|| within(self.block_start, &self.block)).or_else(|| {
            // A stack is in no file, and reading a file's mapping could wait for a disk.
            self.space.mapping_at(address).filter(|mapping| mapping.inode == 0)?;
            self.block_start = address - address % BLOCK_BYTES as u64;
            self.block.resize(BLOCK_BYTES, 0);
            let length = self.space.read(self.block_start, &mut self.block);
            self.block.truncate(length);
            within(self.block_start, &self.block)
        })
    }
}
