//! Turns a sample into a stack of native frames.

use std::sync::Arc;

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Value};

use crate::{
    AddressSpace, Sample, Stacks,
    call_frames::{Row, Rule},
    control_flow::Code,
    processor::PROCESSOR,
    sample::REGISTERS,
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

/// A function's calls are looked for in so many of its first instructions.
const MOST_SEARCHED_INSTRUCTIONS: usize = 4096;

const FRAME_POINTER: usize = PROCESSOR.frame_pointer;
const STACK_POINTER: usize = PROCESSOR.stack_pointer;
const RETURN_ADDRESS: usize = PROCESSOR.return_address;
const SAVED: &[usize] = PROCESSOR.saved;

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
    /// The registers that a call leaves as it found them, where they could be recovered.
    pub saved: [Option<u64>; SAVED.len()],
}

/// A frame's registers.
#[derive(Clone, Copy)]
struct Registers {
    ip: u64,
    /// By DWARF's numbers.
    values: [Option<u64>; REGISTERS + 1],
    /// If so, the instruction pointer is a return address.
    has_called: bool,
    /// If not, the stack pointer is only known to be no lower than its value. On arm64, the chain of
    /// frame pointers doesn't say where a frame ends.
    is_stack_exact: bool,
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
        let values = std::array::from_fn(|number| sample.known_register(number));
        let innermost =
            Registers { ip: sample.ip, values, has_called: false, is_stack_exact: true };
        let mut stack = Stack { space: self.space, sample, block_start: 0, block: Vec::new() };
        let mut frames = Vec::new();
        let end = self.walk(innermost, &mut stack, &mut frames);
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
            let Registers { ip, values, .. } = registers;
            let Some(stack_pointer) = values[STACK_POINTER] else { return End::Lost };
            let address = ip.wrapping_sub(registers.has_called.into());
            let Some(module) = self.module_at(address) else { return End::Lost };
            let place = module.place(address);
            frames.push(NativeFrame {
                address,
                library: module.name.clone(),
                function: place.as_ref().and_then(|place| place.function.clone()),
                stack_pointer,
                saved: std::array::from_fn(|place| values[SAVED[place]]),
            });
            let row = place.as_ref().and_then(|place| place.row.as_ref());
            let caller = match row {
                Some(row) if is_outermost(row) => return End::Whole,
                Some(row) if registers.lacks_return_address(row) => {
                    self.caller_of_leaf(&registers, row, stack)
                }
                Some(row) => registers.caller(row, stack),
                // Some linkers describe no frames for the stubs that lead to other libraries.
                None if !registers.has_called && self.is_in_stub(ip) => {
                    registers.caller(&frameless(), stack)
                }
                None => registers.caller_by_chain(stack),
            };
            let Some(caller) = caller else {
                return match values[FRAME_POINTER] {
                    None => End::NeedsFramePointer(registers.into()),
                    Some(_) => End::Lost,
                };
            };
            // A signal's handler may run on a stack of its own. The innermost frame may be empty.
            let lowest = stack_pointer.saturating_add(registers.has_called.into());
            if caller.has_called && caller.values[STACK_POINTER] < Some(lowest) {
                return End::Lost;
            }
            registers = caller;
        }
        End::Whole
    }

    /// A stub of arm64 is four instructions long.
    fn is_in_stub(&self, ip: u64) -> bool {
        let mut starts = (0..if PROCESSOR.has_link_register { 4 } else { 1 }).map(|back| 4 * back);
        starts.any(|back| Code::new(self.space).slot_of_stub(ip.wrapping_sub(back)).is_some())
    }

    /// On arm64, a function that calls nothing keeps its return address in a register, and the kernel
    /// shows none of a thread at rest. But the caller's frame says what called the caller, and that
    /// function's code shows where it calls this one.
    fn caller_of_leaf(
        &mut self,
        leaf: &Registers,
        row: &Row,
        stack: &mut Stack,
    ) -> Option<Registers> {
        let grandparent = leaf.caller_by_chain(stack)?;
        let mut find_call = || {
            let mut code = Code::new(self.space);
            let call = code.call_before(grandparent.ip)?;
            let start = code.target(&call)?;
            let (caller, own) = (self.module_at(start)?, self.module_at(leaf.ip)?);
            let (body, callee) = (caller.function_around(start)?, own.function_around(leaf.ip)?);
            let calls: Vec<_> = (code.onwards(start).take(MOST_SEARCHED_INSTRUCTIONS))
                .take_while(|next| body.contains(&next.address))
                .filter(|next| next.is_call())
                .collect();
            let mut calls = calls.iter().filter(|call| code.target(call) == Some(callee.start));
            // Of several calls in the program's own code, the wrong one would give the wrong line.
            calls.next().filter(|_| caller.name == own.name || calls.next().is_none()).copied()
        };
        let Some(call) = find_call() else { return Some(grandparent) };
        let mut known = *leaf;
        known.values[RETURN_ADDRESS] = Some(call.next);
        known.caller(row, stack)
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
        let module = self.module_at(last.address)?;
        let place = module.place(last.address);
        let row = place.as_ref().and_then(|place| place.row.as_ref());
        // A leaf has no frame pointer of its own, so the nearest one is its caller's.
        let is_leaf = row.is_some_and(|row| registers.lacks_return_address(row));
        let function = module.function_around(last.address).filter(|_| !is_leaf);
        let (space, mut code) = (self.space, Code::new(self.space));
        let places =
            (last.stack_pointer..last.stack_pointer.saturating_add(SEARCHED_BYTES)).step_by(8);
        let words = places.map_while(|place| Some((place, stack.word(place.checked_add(8)?)?)));
        let calls = words.filter_map(|(place, word)| {
            let word = word & PROCESSOR.address_mask;
            space.code_at(word)?;
            Some((place, code.call_before(word)?))
        });
        let mut guesses: Vec<_> = calls.take(MOST_GUESSES).collect();
        // Earlier calls leave their return addresses in a frame's unused parts. One that follows
        // a call of some other function is tried last: only a tail call could make it right.
        guesses.sort_by_cached_key(|(_, call)| {
            let target = code.target(call);
            target.zip(function.as_ref()).is_some_and(|(target, own)| target != own.start)
        });
        guesses.into_iter().find_map(|(place, _)| {
            let mut frames = inner.to_vec();
            registers.values[FRAME_POINTER] = Some(place);
            matches!(self.walk(registers, stack, &mut frames), End::Whole).then_some(frames)
        })
    }
}

fn rule_for(row: &Row, register: usize) -> Option<&Rule> {
    row.registers.iter().find(|(number, _)| *number == register).map(|(_, rule)| rule)
}

fn is_outermost(row: &Row) -> bool {
    match rule_for(row, RETURN_ADDRESS) {
        Some(rule) => matches!(rule, Rule::Undefined),
        None => !PROCESSOR.has_link_register,
    }
}

/// The rules for code that has put nothing on the stack.
fn frameless() -> Row {
    let (size, registers) = match PROCESSOR.has_link_register {
        true => (0, Vec::new()),
        false => (8, vec![(RETURN_ADDRESS, Rule::StoredAt(-8))]),
    };
    Row { function: 0..0, base: Rule::Register(STACK_POINTER, size), registers, is_signal: false }
}

impl Registers {
    fn lacks_return_address(&self, row: &Row) -> bool {
        !self.has_called
            && self.get(RETURN_ADDRESS).is_none()
            && rule_for(row, RETURN_ADDRESS).is_none()
    }

    fn caller(&self, row: &Row, stack: &mut Stack) -> Option<Registers> {
        let base = match rule_for(row, FRAME_POINTER) {
            // The frame pointer points to where its earlier value is stored.
            Some(&Rule::StoredAt(offset)) if !self.is_stack_exact => {
                self.get(FRAME_POINTER)?.wrapping_add_signed(offset.wrapping_neg())
            }
            _ => self.apply(&row.base, None, stack)?,
        };
        let mut values = [None; REGISTERS + 1];
        for &number in SAVED.iter().chain([&RETURN_ADDRESS]) {
            values[number] = self.values[number];
        }
        values[STACK_POINTER] = Some(base);
        for (number, rule) in &row.registers {
            values[*number] = self.apply(rule, Some(base), stack);
        }
        let ip = values[RETURN_ADDRESS].take()? & PROCESSOR.address_mask;
        Some(Registers { ip, values, has_called: !row.is_signal, is_stack_exact: true })
    }

    /// For code that keeps a chain of frame pointers, as generated code mostly does.
    fn caller_by_chain(&self, stack: &mut Stack) -> Option<Registers> {
        let mut registers =
            vec![(FRAME_POINTER, Rule::StoredAt(-16)), (RETURN_ADDRESS, Rule::StoredAt(-8))];
        let others = SAVED.iter().filter(|&&number| number != FRAME_POINTER);
        registers.extend(others.map(|&number| (number, Rule::Undefined)));
        let base = Rule::Register(FRAME_POINTER, 16);
        let caller =
            self.caller(&Row { function: 0..0, base, registers, is_signal: false }, stack)?;
        Some(Registers { is_stack_exact: !PROCESSOR.has_link_register, ..caller })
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
                    // On x86-64, the rules for the PLT ask for the instruction pointer.
                    let is_ip = usize::from(register.0) == REGISTERS;
                    let value = if is_ip { self.ip } else { self.get(register.0.into())? };
                    evaluation.resume_with_register(Value::Generic(value))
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
