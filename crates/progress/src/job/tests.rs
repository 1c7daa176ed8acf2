use super::*;
use crate::{Activity::*, World};

fn waiting(call: &str) -> Activity {
    Waiting { call: call.into(), spins: true }
}

fn group(activity: Activity, ranks: impl IntoIterator<Item = Option<u32>>) -> Group {
    let members = ranks.into_iter().map(|rank| Member {
        rank,
        pid: Some(100 + rank.unwrap_or(99)),
        parent: None,
    });
    let stack = vec![format!("{activity:?}"), "main".into()];
    Group { activity, program: "app".into(), stack, members: members.collect() }
}

/// Ranks that do these things, of `size` that srun started.
fn ranks(size: u32, all: &[(u32, Activity)]) -> Look {
    let groups = all.iter().map(|(rank, it)| group(it.clone(), [Some(*rank)])).collect();
    Look {
        groups,
        quiet_s: 60.0,
        worlds: vec![World { size, is_tracked: true }],
        ..Look::default()
    }
}

fn on_nodes(looks: &[Look]) -> Answer {
    let node = |(look, node)| NodeLook { node, look: Ok(look), has_step: true };
    judge(&looks.iter().zip(["n1", "n2", "n3"]).map(node).collect_vec())
}

fn of(activities: &[Activity]) -> (State, Vec<u32>) {
    let all = (0..).zip(activities.iter().cloned()).collect_vec();
    let answer = on_nodes(&[ranks(all.len() as u32, &all)]);
    (answer.state, answer.suspects.iter().filter_map(|it| it.rank).collect())
}

#[test]
fn the_frozen_rank_is_named_and_its_stack_comes_first() {
    let mut looks = [0..8, 32..64, 8..32].map(|own| {
        let of_rank = |rank| (rank, if rank == 12 { Stopped } else { waiting("MPI_Allreduce") });
        ranks(64, &own.map(of_rank).collect_vec())
    });
    looks[1].quiet_s = 20.0;
    let answer = on_nodes(&looks);
    assert_eq!(
        answer.summary("Job 37", "15 minutes"),
        "Job 37 has made no progress for 15 minutes. 63 ranks are waiting in MPI_Allreduce. \
         Rank 12 on n3 is stopped."
    );
    let who = answer.stacks.iter().map(|it| it.who.as_str()).collect_vec();
    assert_eq!(who, ["rank 12 on n3", "63 ranks (0-11, 13-63) on n1, n2, n3"]);
    assert_eq!((answer.suspect_node(), answer.quiet_s), (Some("n3"), 20.0));
}

#[test]
fn the_suspect_is_the_rank_that_differs_and_among_equals_there_is_none() {
    let (barrier, receive) = (waiting("MPI_Barrier"), waiting("MPI_Recv"));
    for odd in [Spinning, Asleep, Gone, Stopped, receive.clone()] {
        assert_eq!(of(&[barrier.clone(), odd, barrier.clone()]), (State::Stuck, vec![1]));
    }
    for equals in [[receive.clone(), receive.clone()], [barrier, receive], [Spinning, Spinning]] {
        assert_eq!(of(&equals), (State::Stuck, vec![]));
    }
}

#[test]
fn healthy_look_alikes_are_not_stuck() {
    let barrier = waiting("MPI_Barrier");
    assert_eq!(of(&[LightWork, barrier.clone()]).0, State::Progressing);
    assert_eq!(of(&[AwaitingInput, barrier.clone()]).0, State::Unknown);
    assert_eq!(of(&[Blocked, barrier]).0, State::Blocked);
    assert_eq!(of(&[Stopped, Stopped]).0, State::Unknown);
    assert_eq!(of(&[Gone, Asleep]).0, State::Idle, "a task that has finished before the others");
}

#[test]
fn work_anywhere_wins_and_else_doubt_anywhere_does() {
    let hung = ranks(2, &[(0, waiting("MPI_Recv")), (1, Stopped)]);
    let with = |other: Result<&Look, &str>| {
        let node = |(node, look)| NodeLook { node, look, has_step: true };
        let answer = judge(&[("n1", Ok(&hung)), ("n2", other)].map(node));
        (answer.state, answer.detail)
    };
    let doubtful = Look { doubt: Some("a debugger is attached".into()), ..Look::default() };
    assert_eq!(
        with(Ok(&Look::working("x writes"))),
        (State::Progressing, "on n2, x writes".into())
    );
    assert_eq!([with(Ok(&doubtful)).0, with(Err("no report")).0], [State::Unknown; 2]);
}

#[test]
fn a_missing_rank_is_gone_only_if_it_could_not_be_running_out_of_sight() {
    let mut looks = [ranks(2, &[(0, waiting("MPI_Recv"))]), Look::default()];
    assert_eq!(on_nodes(&looks).suspects[0].reason, "rank 1 on n2 is gone");
    looks[0].worlds[0].is_tracked = false;
    assert_eq!(on_nodes(&looks).state, State::Unknown);
}

#[test]
fn a_rank_that_was_never_seen_has_as_long_to_start_as_srun_gives_it() {
    let mut looks = [ranks(2, &[(0, waiting("MPI_Init_thread"))]), Look::default()];
    assert_eq!(on_nodes(&looks).state, State::Unknown);
    looks[0].quiet_s = 660.0;
    assert_eq!(on_nodes(&looks).suspects[0].reason, "rank 1 on n2 is gone");
    assert_eq!(of(&[waiting("MPI_Init"), Gone]), (State::Stuck, vec![1]));
}

#[test]
fn a_stopped_process_is_a_fault_only_where_the_same_program_has_started_it() {
    let state = |(program, parent): (&str, _)| {
        let manager = Group { program: program.into(), ..group(AwaitingInput, [None]) };
        let members = vec![Member { rank: None, pid: Some(300), parent }];
        let groups = vec![Group { members, ..group(Stopped, []) }, manager];
        on_nodes(&[Look { groups, ..Look::default() }]).state
    };
    let states = [("app", Some(199)), ("time", Some(199)), ("app", None)].map(state);
    assert_eq!(states, [State::Stuck, State::Unknown, State::Unknown]);
}

#[test]
fn spinning_gpus_make_a_sleeping_job_stuck_and_the_idle_one_its_suspect() {
    let with = |states: [GpuState; 3]| {
        let look = |(rank, state)| Look { gpus: vec![(0, state)], ..ranks(3, &[(rank, Asleep)]) };
        on_nodes(&(0..).zip(states).map(look).collect_vec())
    };
    assert_eq!(with([GpuState::Idle; 3]).state, State::Idle);
    let hung = with([GpuState::Spinning, GpuState::Idle, GpuState::Spinning]);
    assert_eq!((hung.state, hung.suspect_node()), (State::Stuck, Some("n2")));
    assert_eq!(
        hung.detail,
        "3 ranks are asleep. 2 GPUs are at full use and little power. GPU 0 on n2 is idle."
    );
}

#[test]
fn a_suspect_counts_against_its_node_only_if_it_has_peers() {
    let alone = on_nodes(&[ranks(1, &[(0, Spinning)])]);
    assert_eq!([alone.suspect_node().is_some(), alone.blamed_node().is_some()], [true, false]);
    let one_of_two = on_nodes(&[ranks(2, &[(0, waiting("MPI_Recv")), (1, Stopped)])]);
    assert!(one_of_two.blamed_node().is_some());
}
