//! Finds out which of a process's threads may call MPI.

use foldhash::HashMap;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::{Stacks, control_flow::Code};

const LIBRARY_PREFIX: &str = "libmpi";
/// `MPI_THREAD_MULTIPLE` is the highest level.
const HIGHEST_LEVEL: u8 = 3;
/// `MPI_Query_thread` has given its answer within this many instructions.
const LONGEST_QUERY: usize = 64;

/// What a register is known to hold.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// The pointer through which the function gives its answer.
    Argument,
    Address(u64),
    /// The four bytes of the variable at this address.
    Variable(u64),
}

impl Stacks<'_> {
    /// The level of thread support that MPI provides, from 0 for `MPI_THREAD_SINGLE` to 3 for
    /// `MPI_THREAD_MULTIPLE`. It is 0 until MPI has been initialised.
    pub fn mpi_thread_level(&mut self) -> Option<u8> {
        let variable = match self.definition("ompi_mpi_thread_provided", LIBRARY_PREFIX) {
            Some(variable) => variable.address,
            None => self.variable_behind_query()?,
        };
        u8::try_from(self.space.int_at(variable)?).ok().filter(|&level| level <= HIGHEST_LEVEL)
    }

    /// Whether the process has connected to ranks that its own launcher didn't start. Only Open MPI
    /// shows that.
    pub fn has_joined_other_ranks(&mut self) -> Option<bool> {
        let variable = self.definition("ompi_comm_num_dyncomm", LIBRARY_PREFIX)?;
        Some(self.space.int_at(variable.address)? != 0)
    }

    /// MPICH exports no such variable, but its `MPI_Query_thread` copies one into its argument.
    /// This follows the function's straight path, and gives up on anything that it doesn't know.
    fn variable_behind_query(&mut self) -> Option<u64> {
        let mut address = self.definition("PMPI_Query_thread", LIBRARY_PREFIX)?.address;
        let mut code = Code::new(self.space);
        let mut held = HashMap::from_iter([(Register::RDI, Held::Argument)]);
        for _ in 0..LONGEST_QUERY {
            let instruction = code.at(address)?;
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
                        8 => self.space.word_at(from).map(Held::Address),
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
