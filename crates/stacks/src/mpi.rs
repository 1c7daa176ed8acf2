//! Finds out which of a process's threads may call MPI.

use crate::{Stacks, processor::PROCESSOR};

const LIBRARY_PREFIX: &str = "libmpi";
/// `MPI_THREAD_MULTIPLE` is the highest level.
const HIGHEST_LEVEL: u8 = 3;

impl Stacks<'_> {
    /// The level of thread support that MPI provides, from 0 for `MPI_THREAD_SINGLE` to 3 for
    /// `MPI_THREAD_MULTIPLE`. It is 0 until MPI has been initialised.
    pub fn mpi_thread_level(&mut self) -> Option<u8> {
        let variable = match self.definition("ompi_mpi_thread_provided", LIBRARY_PREFIX) {
            Some(variable) => variable.address,
            // MPICH exports no such variable, but its `MPI_Query_thread` copies one into its argument.
            None => {
                let query = self.definition("PMPI_Query_thread", LIBRARY_PREFIX)?;
                (PROCESSOR.variable_behind_query)(self.space, query.address)?
            }
        };
        u8::try_from(self.space.int_at(variable)?).ok().filter(|&level| level <= HIGHEST_LEVEL)
    }

    /// Whether the process has connected to ranks that its own launcher didn't start. Only Open MPI
    /// shows that.
    pub fn has_joined_other_ranks(&mut self) -> Option<bool> {
        let variable = self.definition("ompi_comm_num_dyncomm", LIBRARY_PREFIX)?;
        Some(self.space.int_at(variable.address)? != 0)
    }
}
