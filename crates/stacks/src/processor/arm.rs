//! The registers and the machine code of arm64. Each instruction is one word, and a mask over its
//! bits tells its class, as in the encoding index of Arm's reference manual.

use foldhash::HashMap;

use super::{Callee, Flow, Held, LONGEST_QUERY, Operation, Processor};
use crate::AddressSpace;

pub const PROCESSOR: Processor = Processor {
    // The kernel's order is x0 to x30, sp and pc.
    sample_mask: (1 << 33) - 1,
    sampled_ip: 32,
    sampled: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ],
    frame_pointer: 29,
    stack_pointer: 31,
    return_address: 30,
    has_link_register: true,
    address_mask: (1 << 48) - 1,
    saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    call_lengths: &[4],
    system_call: &[0x01, 0x00, 0x00, 0xd4],
    decode,
    slot_of_stub,
    variable_behind_query,
};

/// A mask, and the bits under it that the instructions of one class have.
type Class = (u32, u32);

const JUMP: Class = (0xfc00_0000, 0x1400_0000);
const CALL: Class = (0xfc00_0000, 0x9400_0000);
const BRANCH_ON_FLAGS: Class = (0xff00_0000, 0x5400_0000);
const BRANCH_ON_ZERO: Class = (0x7e00_0000, 0x3400_0000);
const BRANCH_ON_BIT: Class = (0x7e00_0000, 0x3600_0000);
const JUMP_TO_REGISTER: Class = (0xfeff_0000, 0xd61f_0000);
const CALL_TO_REGISTER: Class = (0xfeff_0000, 0xd63f_0000);
const SYSTEM_CALL: Class = (0xffe0_001f, 0xd400_0001);
/// These are a return, a trap, and the word that is undefined for good.
const ENDS: [Class; 3] = [(0xfe00_0000, 0xd600_0000), (0xff00_0000, 0xd400_0000), (0xffff_0000, 0)];
const LANDING_PAD: Class = (0xffff_ff3f, 0xd503_241f);
/// It reads one of the registers from `CNTPCT_EL0` to `CNTVCTSS_EL0`.
const READS_COUNTER: Class = (0xffff_ff00, 0xd53b_e000);

const PAGE_ADDRESS: Class = (0x9f00_0000, 0x9000_0000);
const ADD_CONSTANT: Class = (0xffc0_0000, 0x9100_0000);
const MOVE_REGISTER: Class = (0x7fe0_ffe0, 0x2a00_03e0);
const LOAD_8_BYTES: Class = (0xffc0_0000, 0xf940_0000);
const LOAD_4_BYTES: Class = (0xffc0_0000, 0xb940_0000);
const STORE_4_BYTES: Class = (0xffc0_0000, 0xb900_0000);
const ANY_STORE: Class = (0x0a40_0000, 0x0800_0000);

/// These are floating point with NEON, and SVE's integer and floating-point arithmetic.
const ON_VECTORS: [Class; 3] =
    [(0x0e00_0000, 0x0e00_0000), (0xfe00_0000, 0x0400_0000), (0xde00_0000, 0x4400_0000)];
const NO_ARITHMETIC: [Class; 11] = [
    // These convert to and from integers, fixed point and other precisions.
    (0x5f20_fc00, 0x1e20_0000),
    (0x5f20_0000, 0x1e00_0000),
    (0x5f3e_7c00, 0x1e22_4000),
    // These move a register or a constant.
    (0x5f3f_fc00, 0x1e20_4000),
    (0x5f20_1c00, 0x1e20_1000),
    (0x8fe0_8400, 0x0e00_0400),
    (0x9ff8_0400, 0x0f00_0400),
    (0xbfe0_fc00, 0x0ea0_1c00),
    // These compare, select and clear.
    (0x5f20_3c00, 0x1e20_2000),
    (0x5f20_0400, 0x1e20_0400),
    (0xbfe0_fc00, 0x2e20_1c00),
];
/// These load or store a pair of whole vectors, several vectors, or those of SVE; and copy a block.
const WIDE: [Class; 4] = [
    (0xfe00_0000, 0xac00_0000),
    (0xbf00_0000, 0x0c00_0000),
    (0x9e00_0000, 0x8400_0000),
    (0xfb20_0c00, 0x1900_0400),
];

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn at(space: &AddressSpace, address: u64) -> Option<Word> {
        space.array_at(address).map(u32::from_le_bytes).map(Word)
    }

    fn is(self, (mask, bits): Class) -> bool {
        self.0 & mask == bits
    }

    fn is_any(self, classes: &[Class]) -> bool {
        classes.iter().any(|&class| self.is(class))
    }

    fn field(self, lowest: u32, width: u32) -> u64 {
        u64::from(self.0 >> lowest) & ((1 << width) - 1)
    }

    fn signed_field(self, lowest: u32, width: u32) -> i64 {
        (self.field(lowest, width) << (64 - width)) as i64 >> (64 - width)
    }

    /// The page that an `adrp` at this address names.
    fn page(self, address: u64) -> u64 {
        let pages = self.signed_field(5, 19) << 2 | self.field(29, 2) as i64;
        (address & !0xfff).wrapping_add_signed(pages << 12)
    }

    fn flow(self, address: u64) -> Flow {
        let target =
            |lowest, width| address.wrapping_add_signed(4 * self.signed_field(lowest, width));
        match self {
            _ if self.is(JUMP) => Flow::Jump(Callee::Direct(target(0, 26))),
            _ if self.is(CALL) => Flow::Call(Callee::Direct(target(0, 26))),
            _ if self.is_any(&[BRANCH_ON_FLAGS, BRANCH_ON_ZERO]) => Flow::Branch(target(5, 19)),
            _ if self.is(BRANCH_ON_BIT) => Flow::Branch(target(5, 14)),
            _ if self.is(JUMP_TO_REGISTER) => Flow::Jump(Callee::Unknown),
            _ if self.is(CALL_TO_REGISTER) => Flow::Call(Callee::Unknown),
            _ if self.is(SYSTEM_CALL) => Flow::Branch(address.wrapping_add(4)),
            _ if self.is_any(&ENDS) => Flow::End,
            _ => Flow::Next,
        }
    }
}

fn decode(bytes: &[u8], address: u64) -> Option<Operation> {
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?));
    address.is_multiple_of(4).then(|| Operation {
        address,
        next: address.wrapping_add(4),
        flow: word.flow(address),
        is_arithmetic: word.is_any(&ON_VECTORS) && !word.is_any(&NO_ARITHMETIC),
        is_wide: word.is_any(&WIDE),
        reads_cycle_counter: word.is(READS_COUNTER) && word.field(5, 3) != 0,
    })
}

/// A stub is `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`, before it jumps to x17.
fn slot_of_stub(space: &AddressSpace, address: u64) -> Option<u64> {
    let start = address.wrapping_add(if Word::at(space, address)?.is(LANDING_PAD) { 4 } else { 0 });
    let (page, load) = (Word::at(space, start)?, Word::at(space, start.wrapping_add(4))?);
    let is_stub = page.is(PAGE_ADDRESS)
        && load.is(LOAD_8_BYTES)
        && [page.field(0, 5), load.field(5, 5), load.field(0, 5)] == [16, 16, 17];
    is_stub.then(|| page.page(start).wrapping_add(8 * load.field(10, 12)))
}

fn variable_behind_query(space: &AddressSpace, mut address: u64) -> Option<u64> {
    let mut held = HashMap::from_iter([(0, Held::Argument)]);
    for _ in 0..LONGEST_QUERY {
        let (word, here) = (Word::at(space, address)?, address);
        address = match word.flow(here) {
            Flow::Next | Flow::Branch(_) => here.wrapping_add(4),
            Flow::Jump(Callee::Direct(target)) => target,
            _ => return None,
        };
        let (first, constant) = (word.field(0, 5), word.field(10, 12));
        let value = match held.get(&word.field(5, 5)).copied() {
            Some(Held::Argument) if word.is(STORE_4_BYTES) && constant == 0 => {
                let Held::Variable(variable) = *held.get(&first)? else { return None };
                return Some(variable);
            }
            _ if word.is(ANY_STORE) || word.flow(here) != Flow::Next => continue,
            _ if word.is(PAGE_ADDRESS) => Some(Held::Address(word.page(here))),
            _ if word.is(MOVE_REGISTER) => held.get(&word.field(16, 5)).copied(),
            Some(Held::Address(base)) if word.is(ADD_CONSTANT) => {
                Some(Held::Address(base.wrapping_add(constant)))
            }
            Some(Held::Address(base)) if word.is(LOAD_8_BYTES) => {
                space.word_at(base.wrapping_add(8 * constant)).map(Held::Address)
            }
            Some(Held::Address(base)) if word.is(LOAD_4_BYTES) => {
                Some(Held::Variable(base.wrapping_add(4 * constant)))
            }
            _ => None,
        };
        held.remove(&first);
        held.extend(value.map(|value| (first, value)));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_4096(word: u32) -> Operation {
        decode(&word.to_le_bytes(), 4096).unwrap()
    }

    #[test]
    fn jumps_calls_and_returns_lead_where_the_assembler_meant() {
        let expected = [
            ("b .-8", 0x17ff_fffe, Flow::Jump(Callee::Direct(4088))),
            ("bl .+64", 0x9400_0010, Flow::Call(Callee::Direct(4160))),
            ("b.ne .-4", 0x54ff_ffe1, Flow::Branch(4092)),
            ("cbz w0, .+8", 0x3400_0040, Flow::Branch(4104)),
            ("tbnz w1, #3, .-16", 0x371f_ff81, Flow::Branch(4080)),
            ("br x17", 0xd61f_0220, Flow::Jump(Callee::Unknown)),
            ("blr x2", 0xd63f_0040, Flow::Call(Callee::Unknown)),
            ("ret", 0xd65f_03c0, Flow::End),
            ("retaa", 0xd65f_0bff, Flow::End),
        ];
        for (text, word, flow) in expected {
            assert_eq!(at_4096(word).flow, flow, "{text}");
        }
    }

    #[test]
    fn only_arithmetic_computes_only_vector_pairs_copy_and_only_the_counter_is_a_clock() {
        let expected = [
            ("fmadd d0, d1, d2, d3", 0x1f42_0c20, [true, false, false]),
            ("fmla v0.2d, v1.2d, v2.2d", 0x4e62_cc20, [true, false, false]),
            ("fmul z0.d, z1.d, z2.d", 0x65c2_0820, [true, false, false]),
            ("fcmp d0, d1", 0x1e61_2000, [false; 3]),
            ("fmov d0, d1", 0x1e60_4020, [false; 3]),
            ("movi v0.2d, #0", 0x6f00_e400, [false; 3]),
            ("add x0, x0, #1", 0x9100_0400, [false; 3]),
            ("ldp q0, q1, [x1]", 0xad40_0420, [false, true, false]),
            ("ldp x0, x1, [x1]", 0xa940_0420, [false; 3]),
            ("mrs x0, cntvct_el0", 0xd53b_e040, [false, false, true]),
            ("mrs x0, cntfrq_el0", 0xd53b_e000, [false; 3]),
        ];
        for (text, word, kinds) in expected {
            let Operation { is_arithmetic, is_wide, reads_cycle_counter, .. } = at_4096(word);
            assert_eq!([is_arithmetic, is_wide, reads_cycle_counter], kinds, "{text}");
        }
    }
}
