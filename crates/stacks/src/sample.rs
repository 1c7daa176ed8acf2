//! Where a thread was at one moment.

use serde::{Deserialize, Serialize};

use crate::processor::PROCESSOR;

/// How many general registers there are.
pub(crate) const REGISTERS: usize = PROCESSOR.sampled.len();

/// Where a thread was at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// The address of the next instruction.
    pub ip: u64,
    /// The general registers, by DWARF's numbers.
    pub registers: [u64; REGISTERS],
    /// The stack's bytes, from the stack pointer up.
    #[serde(with = "serde_bytes")]
    pub stack: Vec<u8>,
    /// If so, the rest is as it was when the thread entered the kernel.
    pub is_in_kernel: bool,
}

impl Sample {
    /// The registers to ask `perf_event_open` for.
    pub const REGISTER_MASK: u64 = PROCESSOR.sample_mask;

    /// From the registers that the kernel gives for [`Sample::REGISTER_MASK`].
    pub fn of_registers(values: &[u64]) -> Option<Sample> {
        (values.len() == REGISTERS + 1).then(|| Sample {
            ip: values[PROCESSOR.sampled_ip],
            registers: std::array::from_fn(|number| values[PROCESSOR.sampled[number]]),
            ..Sample::default()
        })
    }

    /// A sample of a thread that is off its CPU, of which the kernel shows no more than this.
    pub fn at_rest(ip: u64, stack_pointer: u64) -> Sample {
        let mut sample = Sample { ip, ..Sample::default() };
        sample.registers[PROCESSOR.stack_pointer] = stack_pointer;
        sample
    }

    /// The address at which its stack begins.
    pub fn stack_pointer(&self) -> u64 {
        self.registers[PROCESSOR.stack_pointer]
    }

    /// Its own address, and then the words that could be its callers', the innermost first.
    pub fn likely_callers(&self) -> impl Iterator<Item = u64> {
        let link =
            self.registers.get(PROCESSOR.return_address).filter(|_| PROCESSOR.has_link_register);
        let words = self.stack.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
        [self.ip]
            .into_iter()
            .chain(link.copied())
            .chain(words)
            .map(|word| word & PROCESSOR.address_mask)
    }

    /// A register's value. Of a thread at rest, only the stack pointer is known.
    pub(crate) fn known_register(&self, number: usize) -> Option<u64> {
        let at_rest = Sample::at_rest(self.ip, self.stack_pointer());
        let is_running = !self.stack.is_empty() || self.registers != at_rest.registers;
        self.registers
            .get(number)
            .copied()
            .filter(|_| is_running || number == PROCESSOR.stack_pointer)
    }
}
