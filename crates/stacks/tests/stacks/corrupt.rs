//! Files that a job has damaged.

use std::{fs, os::unix::fs::MetadataExt};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scull_stacks::{Files, Stacks};

use crate::process::{Program, own_names};

const ROUNDS: usize = 1500;

#[test]
fn a_corrupt_file_causes_no_panic() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for options in ["-g", "-g -gz -Wl,--no-eh-frame-hdr"] {
        let program = Program::compile(&format!("cc -O2 {options}"), "loops.c");
        let process = program.start("wrapped");
        let (sample, true_frames) = (process.at_rest(process.pid), process.frames());
        // A running program's file cannot be written, so its mappings are made to name a copy.
        let copy = program.directory.path().join("copy/program");
        program.shell("mkdir copy; cp program copy");
        let inode = |path| format!(" {} ", fs::metadata(path).unwrap().ino());
        let maps = process.maps().replace(&inode(&program.path), &inode(&copy));
        let space = process.space_with(&maps.replace("/program", "/copy/program"));

        let (whole, mut harmed) = (fs::read(&program.path).unwrap(), 0);
        // Most of the file is padding, where damage would test nothing.
        let used: Vec<_> =
            (0..whole.len() - 8).filter(|&place| whole[place..place + 8] != [0; 8]).collect();
        for _ in 0..ROUNDS {
            let mut bytes = whole.clone();
            for _ in 0..random.random_range(1..24) {
                let (place, length) =
                    (used[random.random_range(..used.len())], random.random_range(1..=8));
                let value =
                    [0, u64::MAX, i64::MAX as u64, random.random()][random.random_range(..4_usize)];
                bytes[place..place + length].copy_from_slice(&value.to_le_bytes()[..length]);
            }
            fs::write(&copy, bytes).unwrap();
            let mut files = Files::default();
            let mut stacks = Stacks::new(&space, &mut files);
            harmed += usize::from(own_names(&stacks.native(&sample)) != own_names(&true_frames));
            for frame in true_frames.iter().filter(|frame| &*frame.library == "program") {
                stacks.lines(frame.address);
                stacks.loop_at(frame.address);
                stacks.instruction_at(frame.address + 1);
            }
            stacks.python(&[(process.pid, 0)]);
        }
        assert!((1..ROUNDS).contains(&harmed), "{harmed} of {ROUNDS} copies gave another stack");
    }
}
