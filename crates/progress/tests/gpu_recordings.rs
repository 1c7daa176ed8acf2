//! The judge on whole recordings of tests/programs/cases/gpu, made on an NVIDIA H200 or H100:
//!
//! ```sh
//! scripts/bench hangs --set gpu --quick --for 26 --keep DIR
//! ```

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use flate2::read::GzDecoder;
use scull_progress::{Answer, Recording, Seen, State};

/// The answer after each look at a case. The recordings lack what the GPU read from the host, so a
/// busy one is given the rate that was measured for a collective that waits. That is the worst case for the
/// healthy programs.
fn answers(name: &str) -> Vec<Answer> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gpu_recordings");
    let file = File::open(folder.join(format!("{name}.json.gz"))).expect(name);
    let text = io::read_to_string(GzDecoder::new(file)).unwrap();
    let mut recording = Recording::parse(&text).unwrap();
    for node in recording.looks.iter_mut().flatten() {
        if let Seen::Observation(observation) = &mut node.seen {
            let busy = observation.gpus.iter_mut().flatten().filter(|gpu| gpu.percent > Some(0));
            busy.for_each(|gpu| gpu.host_reads_per_s = Some(50.0));
        }
    }
    recording.replay().unwrap()
}

#[test]
fn no_healthy_program_is_stuck_after_any_look() {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/cases/gpu/healthy");
    let programs: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(programs.len() >= 8);
    for program in programs {
        let name = program.file_stem().unwrap().to_str().unwrap();
        assert!(answers(name).iter().all(|answer| answer.state != State::Stuck), "{name}");
    }
}

#[test]
fn a_host_that_spins_on_a_light_kernels_flag_makes_progress() {
    let answer = answers("host_spins_on_kernels_flag").pop().unwrap();
    assert_eq!((answer.state, &*answer.detail), (State::Progressing, "GPU 0 runs a long kernel"));
}

#[test]
fn a_deadlock_beside_an_idle_gpu_is_stuck_and_its_line_is_told() {
    let lines = [
        ("locks_twice_after_kernels", "locks_twice_after_kernels.cu:13"),
        ("loader_hangs_beside_idle_gpu", "loader_hangs_beside_idle_gpu.py:17"),
        ("jax_awaits_dead_prefetcher", "jax_awaits_dead_prefetcher.py:14"),
    ];
    for (name, line) in lines {
        let answer = answers(name).pop().unwrap();
        assert!(answer.state == State::Stuck && answer.detail.contains(line), "{}", answer.detail);
    }
}

#[test]
fn a_hang_inside_nccl_is_stuck_and_the_rank_that_never_arrived_is_the_suspect() {
    let [opposite, missing] = ["nccl_groups_in_opposite_order", "nccl_rank_never_arrives"]
        .map(|name| answers(name).pop().unwrap());
    assert_eq!([opposite.state, missing.state], [State::Stuck; 2]);
    assert!(missing.detail.contains("nccl_rank_never_arrives.py:15"), "{}", missing.detail);
    assert_eq!(Vec::from_iter(missing.suspects.iter().map(|suspect| suspect.rank)), [Some(1)]);
}
