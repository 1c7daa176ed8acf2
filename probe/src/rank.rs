//! A process's rank, from the environment that its launcher gave it. It only labels a process
//! that is already known to be the job's.

use std::collections::HashMap;

use crate::process_table::environment_of;

/// The variables for the rank, the number of ranks, and the number on this node. A launcher's
/// children inherit what srun gave the launcher, so srun's come last.
const VARIABLES: [[&str; 3]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ["RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""],
];
/// More than any machine runs. The agent lists the missing ones.
const MOST_RANKS: u32 = 1 << 22;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rank {
    pub number: u32,
    pub size: u32,
    /// Whether its launcher put all ranks on this node.
    pub are_all_here: bool,
}

impl Rank {
    pub fn of(pid: i32) -> Option<Rank> {
        Rank::parse(&environment_of(pid))
    }

    pub fn parse(environment: &str) -> Option<Rank> {
        let number = |(name, value): (_, &str)| Some((name, value.parse::<u32>().ok()?));
        let all: HashMap<_, _> =
            environment.split('\0').filter_map(|it| number(it.split_once('=')?)).collect();
        let rank = VARIABLES.iter().find_map(|[number, size, here]| {
            let (&number, &size) = all.get(number).zip(all.get(size))?;
            Some(Rank { number, size, are_all_here: all.get(here) == Some(&size) })
        });
        rank.filter(|it| it.number < it.size && (2..=MOST_RANKS).contains(&it.size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_a_lone_task_has_none() {
        let srun = "SLURM_PROCID=1\0SLURM_STEP_NUM_TASKS=2\0";
        let hydra = format!("{srun}PMI_RANK=5\0PMI_SIZE=8\0MPI_LOCALNRANKS=8\0");
        assert_eq!(Rank::parse(srun), Some(Rank { number: 1, size: 2, are_all_here: false }));
        assert_eq!(Rank::parse(&hydra), Some(Rank { number: 5, size: 8, are_all_here: true }));
        assert_eq!(Rank::parse("SLURM_PROCID=0\0SLURM_STEP_NUM_TASKS=1\0"), None);
    }
}
