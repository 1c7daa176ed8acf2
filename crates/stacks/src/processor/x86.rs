//! The registers and the machine code of x86-64.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{Callee, Flow, Held, LONGEST_QUERY, Operation, Processor};
use crate::AddressSpace;

pub const PROCESSOR: Processor = Processor {
    // The kernel's order is ax, bx, cx, dx, si, di, bp, sp, ip, and then r8 to r15.
    sample_mask: 0xff_01ff,
    sampled_ip: 8,
    sampled: &[0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16],
    frame_pointer: 6,
    stack_pointer: 7,
    return_address: 16,
    has_link_register: false,
    address_mask: u64::MAX,
    // These are rbx, rbp and r12 to r15.
    saved: &[3, 6, 12, 13, 14, 15],
    call_lengths: &[5, 6, 2, 3, 4, 7],
    system_call: &[0x0f, 0x05],
    decode,
    slot_of_stub,
    variable_behind_query,
};

const LONGEST_INSTRUCTION: usize = 15;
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

fn instruction(bytes: &[u8], address: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

fn instruction_at(space: &AddressSpace, address: u64) -> Option<Instruction> {
    let mut bytes = [0; LONGEST_INSTRUCTION];
    let length = space.read(address, &mut bytes);
    instruction(&bytes[..length], address)
}

fn decode(bytes: &[u8], address: u64) -> Option<Operation> {
    let decoded = instruction(bytes, address)?;
    let callee = if decoded.op0_kind() == OpKind::NearBranch64 {
        Callee::Direct(decoded.near_branch_target())
    } else if decoded.is_ip_rel_memory_operand() {
        Callee::Through(decoded.ip_rel_memory_address())
    } else {
        Callee::Unknown
    };
    let flow = match (decoded.mnemonic(), decoded.flow_control()) {
        (Mnemonic::Call, _) => Flow::Call(callee),
        (Mnemonic::Jmp, _) => Flow::Jump(callee),
        (Mnemonic::Syscall, _) => Flow::Branch(decoded.next_ip()),
        (_, FlowControl::Next) => Flow::Next,
        (_, FlowControl::ConditionalBranch) => Flow::Branch(decoded.near_branch_target()),
        _ => Flow::End,
    };
    Some(Operation {
        address,
        next: decoded.next_ip(),
        flow,
        is_arithmetic: is_arithmetic(&decoded),
        is_wide: decoded.is_string_instruction()
            || registers(&decoded).any(|register| register.is_ymm() || register.is_zmm()),
        reads_cycle_counter: matches!(decoded.mnemonic(), Mnemonic::Rdtsc | Mnemonic::Rdtscp),
    })
}

fn registers(instruction: &Instruction) -> impl Iterator<Item = Register> {
    (0..instruction.op_count()).map(|place| instruction.op_register(place))
}

fn is_arithmetic(instruction: &Instruction) -> bool {
    if !registers(instruction).any(|register| register.is_vector_register() || register.is_st()) {
        return false;
    }
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    !NO_ARITHMETIC.iter().any(|part| name.contains(part))
}

fn slot_of_stub(space: &AddressSpace, address: u64) -> Option<u64> {
    let first = instruction_at(space, address)?;
    let jump = match first.mnemonic() {
        Mnemonic::Endbr64 => instruction_at(space, first.next_ip())?,
        _ => first,
    };
    let is_stub = jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand();
    is_stub.then(|| jump.ip_rel_memory_address())
}

fn variable_behind_query(space: &AddressSpace, mut address: u64) -> Option<u64> {
    let mut held = HashMap::from_iter([(Register::RDI, Held::Argument)]);
    for _ in 0..LONGEST_QUERY {
        let instruction = instruction_at(space, address)?;
        address = match instruction.flow_control() {
            FlowControl::Next | FlowControl::ConditionalBranch => instruction.next_ip(),
            FlowControl::UnconditionalBranch => instruction.near_branch_target(),
            _ => return None,
        };
        let source = held.get(&instruction.op1_register().full_register()).copied();
        let operand = memory_operand(&instruction, &held);
        let kinds = (instruction.op0_kind(), instruction.op1_kind());
        let value = match (instruction.mnemonic(), kinds, operand) {
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push, ..) => continue,
            (Mnemonic::Mov, (OpKind::Memory, OpKind::Register), Some(Held::Argument)) => {
                let Some(Held::Variable(variable)) = source else { return None };
                return Some(variable);
            }
            (Mnemonic::Mov, (OpKind::Register, OpKind::Register), _) => source,
            (Mnemonic::Lea, ..) => operand,
            (Mnemonic::Mov, (OpKind::Register, OpKind::Memory), Some(Held::Address(from))) => {
                match instruction.op0_register().size() {
                    4 => Some(Held::Variable(from)),
                    8 => space.word_at(from).map(Held::Address),
                    _ => None,
                }
            }
            _ => None,
        };
        let written = instruction.op0_register().full_register();
        held.remove(&written);
        held.extend(value.map(|value| (written, value)));
    }
    None
}

/// Where an instruction's memory operand points.
fn memory_operand(instruction: &Instruction, held: &HashMap<Register, Held>) -> Option<Held> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(Held::Address(instruction.ip_rel_memory_address()));
    }
    let offset = instruction.memory_displacement64();
    match held.get(&instruction.memory_base())? {
        _ if instruction.memory_index() != Register::None => None,
        Held::Argument if offset == 0 => Some(Held::Argument),
        Held::Address(base) => Some(Held::Address(base.wrapping_add(offset))),
        _ => None,
    }
}
