use super::*;
use crate::{
    Activity, Address, Cut, JobReport,
    Kind::{Asleep, Blocked, Follows, Gone, OnGpu, Open, Spinning, Stopped},
    Report, World,
};

fn waiting(call: &str) -> Kind {
    Kind::Waiting(call.into())
}

fn group(kind: Kind, ranks: impl IntoIterator<Item = Option<u32>>) -> Group {
    let words = match &kind {
        Kind::Waiting(call) => format!("waiting in {call}"),
        Open => "reading its terminal".into(),
        OnGpu => "waiting for a GPU".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let member =
        |rank: Option<u32>| Member { rank, pid: Some(100 + rank.unwrap_or(99)), parent: None };
    Group {
        stack: vec![format!("{kind:?}"), "main".into()],
        activity: Activity { kind, words, line: None, more: None },
        program: "app".into(),
        others: Vec::new(),
        members: ranks.into_iter().map(member).collect(),
    }
}

/// Ranks that do these things, of `size` that srun started.
fn ranks(size: u32, all: &[(u32, Kind)]) -> Look {
    Look {
        parts: all.iter().map(|(rank, kind)| group(kind.clone(), [Some(*rank)])).collect(),
        quiet_s: 60.0,
        worlds: vec![World { size, is_tracked: true }],
        ..Look::empty()
    }
}

/// Two ranks on two nodes, of which each waits for a message.
fn deadlock() -> [Look; 2] {
    [0, 1].map(|rank| ranks(2, &[(rank, waiting("MPI_Recv"))]))
}

fn on_nodes(looks: &[Look]) -> Answer {
    let names = (1..=looks.len()).map(|number| format!("n{number}")).collect_vec();
    let nodes = looks.iter().zip(&names);
    judge(
        &nodes.map(|(look, node)| NodeLook { node, look: Ok(look), has_step: true }).collect_vec(),
    )
}

fn suspect_ranks(answer: &Answer) -> Vec<u32> {
    answer.suspects.iter().filter_map(|suspect| suspect.rank).collect()
}

fn of(kinds: &[Kind]) -> (State, Vec<u32>) {
    let all = (0..).zip(kinds.iter().cloned()).collect_vec();
    let answer = on_nodes(&[ranks(all.len() as u32, &all)]);
    (answer.state, suspect_ranks(&answer))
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
    let who = answer.stacks.iter().map(|peers| peers.who.as_str()).collect_vec();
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
    assert_eq!(of(&[Blocked, waiting("MPI_Barrier")]).0, State::Blocked);
    assert_eq!(of(&[Stopped, Stopped]).0, State::Unknown);
    assert_eq!(of(&[Gone, Open]).0, State::Idle, "a task that has finished before the others");
}

#[test]
fn an_open_wait_anywhere_makes_the_job_idle_and_holds_up_its_ranks() {
    let verdict = |answer: Answer| (answer.state, answer.holds_up_ranks, suspect_ranks(&answer));
    for open in 0..3 {
        let kind = |rank| if rank == open { Open } else { waiting("MPI_Bcast") };
        let looks = [0, 1, 2].map(|rank| ranks(3, &[(rank, kind(rank))]));
        assert_eq!(verdict(on_nodes(&looks)), (State::Idle, true, vec![open]));
    }
    let mut with_driver = deadlock();
    with_driver[1].parts.push(group(Open, [None]));
    assert_eq!(verdict(on_nodes(&with_driver)), (State::Idle, true, vec![]));
    let none_waits = ranks(2, &[(0, Open), (1, Open)]);
    assert_eq!(verdict(on_nodes(&[none_waits])), (State::Idle, false, vec![]));
}

#[test]
fn waits_that_only_follow_are_no_hang() {
    assert_eq!([of(&[Follows, Follows]).0, of(&[Follows, Gone]).0], [State::Idle; 2]);
    assert_eq!(of(&[Follows, Asleep]).0, State::Stuck);
}

#[test]
fn connections_that_cancel_out_over_the_nodes_are_closed_and_one_that_does_not_is_open() {
    let with = |links: [u64; 2], waits_on_links| {
        let look = |(look, links)| Look { links, waits_on_links, ..look };
        on_nodes(&deadlock().into_iter().zip(links).map(look).collect_vec())
    };
    let (between_ranks, to_outside) = (0b0110, 0b1100);
    assert_eq!(with([between_ranks; 2], true).state, State::Stuck);
    let open = with([between_ranks, between_ranks ^ to_outside], true);
    assert_eq!(open.state, State::Idle);
    assert!(open.detail.contains("connected to a program on another host"), "{}", open.detail);
    assert_eq!(with([0, to_outside], false).state, State::Stuck, "it could end no wait");
}

#[test]
fn a_neighbour_job_opens_a_wait_unless_it_is_a_component_of_the_same_job() {
    let with_neighbour = |neighbour| {
        let mut looks = deadlock();
        (looks[0].job, looks[1].job, looks[0].neighbours) = (Some(37), Some(38), vec![neighbour]);
        on_nodes(&looks)
    };
    assert_eq!(with_neighbour(38).state, State::Stuck);
    let open = with_neighbour(39);
    assert_eq!(open.state, State::Idle);
    assert!(open.detail.contains("connected to another job on the same node"), "{}", open.detail);
}

#[test]
fn a_look_that_was_judged_by_another_method_is_unknown() {
    assert_eq!(on_nodes(&deadlock()).state, State::Stuck);
    for method in [0, METHOD - 1, METHOD + 1] {
        let mut looks = deadlock();
        looks[1].method = method;
        assert_eq!(
            on_nodes(&looks).summary("Job 37", ""),
            "Job 37 can't be judged: on n2, the probe is of another release than the agent."
        );
    }
}

#[test]
fn work_anywhere_wins_and_else_doubt_anywhere_does() {
    let hung = ranks(2, &[(0, waiting("MPI_Recv")), (1, Stopped)]);
    let with = |other: Result<&Look, &str>| {
        let node = |(node, look)| NodeLook { node, look, has_step: true };
        let answer = judge(&[("n1", Ok(&hung)), ("n2", other)].map(node));
        (answer.state, answer.detail)
    };
    let doubtful = Look::doubtful("a debugger is attached");
    assert_eq!(
        with(Ok(&Look::working("x writes"))),
        (State::Progressing, "on n2, x writes".into())
    );
    assert_eq!([with(Ok(&doubtful)).0, with(Err("no report")).0], [State::Unknown; 2]);
}

#[test]
fn a_missing_rank_is_gone_only_if_it_could_not_be_running_out_of_sight() {
    let mut looks = [ranks(2, &[(0, waiting("MPI_Recv"))]), Look::empty()];
    assert_eq!(on_nodes(&looks).suspects[0].reason, "rank 1 on n2 is gone");
    looks[0].worlds[0].is_tracked = false;
    assert_eq!(on_nodes(&looks).state, State::Unknown);
}

#[test]
fn a_rank_that_was_never_seen_has_as_long_to_start_as_srun_gives_it() {
    let mut looks = [ranks(2, &[(0, waiting("MPI_Init_thread"))]), Look::empty()];
    assert_eq!(on_nodes(&looks).state, State::Unknown);
    looks[0].quiet_s = 660.0;
    assert_eq!(on_nodes(&looks).suspects[0].reason, "rank 1 on n2 is gone");
    assert_eq!(of(&[waiting("MPI_Init"), Gone]), (State::Stuck, vec![1]));
}

#[test]
fn a_world_that_claims_four_million_ranks_adds_at_most_a_handful_of_parts() {
    let gone = Group::of_gone_ranks();
    for (kind, state) in [(Open, State::Idle), (waiting("MPI_Recv"), State::Unknown)] {
        for size in [4_000_000, u32::MAX] {
            let look = ranks(size, &[(0, kind.clone())]);
            let nodes = [NodeLook { node: "n1", look: Ok(&look), has_step: true }];
            let group = &look.parts[0];
            let mut all = vec![Part { node: "n1", member: group.members[0], group }];
            let _ = add_missing_ranks(&mut all, &nodes, &gone, 60.0);
            assert!(all.capacity() <= 32, "there is room for {} parts", all.capacity());
            assert_eq!(judge(&nodes).state, state);
        }
    }
}

#[test]
fn ten_thousand_ranks_read_in_one_screen_with_the_odd_one_first() {
    // The ranks reach the call by so many ways, each 32 frames deep.
    const WAYS: u32 = 20;
    let of_rank = |rank: u32| {
        let call = if rank == 7777 { "MPI_Recv" } else { "MPI_Allreduce" };
        let frame = |depth: u32| format!("solve_{depth} (solver.c:{})", 100 * depth + rank % WAYS);
        let stack = [call.to_owned()].into_iter().chain((1..32).map(frame)).collect();
        Group { stack, ..group(waiting(call), [Some(rank)]) }
    };
    let of_node = |node: u32| Look {
        parts: (100 * node..100 * node + 100).map(of_rank).collect(),
        ..ranks(10_000, &[])
    };
    let answer = on_nodes(&(0..100).map(of_node).collect_vec());
    assert_eq!(
        answer.detail,
        "9999 ranks are waiting in MPI_Allreduce. Rank 7777 on n78 is waiting in MPI_Recv."
    );
    let stacks = answer.stack_lines();
    assert_eq!(stacks[..3], ["", "Rank 7777 on n78: waiting in MPI_Recv", "    MPI_Recv"]);
    let screen = format!("{}\n{}", answer.summary("Job 37", "15 minutes"), stacks.join("\n"));
    assert!(screen.lines().count() <= 45, "{} lines:\n{screen}", screen.lines().count());
}

#[test]
fn a_stopped_process_is_a_fault_only_where_the_same_program_has_started_it() {
    let state = |(program, parent): (&str, _)| {
        let manager = Group { program: program.into(), ..group(Follows, [None]) };
        let members = vec![Member { rank: None, pid: Some(300), parent }];
        let parts = vec![Group { members, ..group(Stopped, []) }, manager];
        on_nodes(&[Look { parts, ..Look::empty() }]).state
    };
    let states = [("app", Some(199)), ("time", Some(199)), ("app", None)].map(state);
    assert_eq!(states, [State::Stuck, State::Unknown, State::Unknown]);
}

#[test]
fn among_spinning_gpus_the_idle_one_is_the_suspect_unless_a_wait_is_open() {
    let with = |kind: Kind| {
        let states = [GpuState::Spinning, GpuState::Idle, GpuState::Spinning];
        let look =
            |(rank, state)| Look { gpus: vec![(0, state)], ..ranks(3, &[(rank, kind.clone())]) };
        on_nodes(&(0..).zip(states).map(look).collect_vec())
    };
    assert_eq!(with(Open).state, State::Idle);
    let hung = with(OnGpu);
    assert_eq!((hung.state, hung.suspect_node()), (State::Stuck, Some("n2")));
    assert_eq!(
        hung.detail,
        "3 ranks are waiting for a GPU. 2 GPUs are at full use with no sign of work. \
         GPU 0 on n2 is idle."
    );
}

#[test]
fn a_suspect_counts_against_its_node_only_if_it_has_peers() {
    let alone = on_nodes(&[ranks(1, &[(0, Spinning)])]);
    assert_eq!([alone.suspect_node().is_some(), alone.blamed_node().is_some()], [true, false]);
    let one_of_two = on_nodes(&[ranks(2, &[(0, waiting("MPI_Recv")), (1, Stopped)])]);
    assert!(one_of_two.blamed_node().is_some());
}

#[test]
fn a_report_loses_its_observations_then_its_stacks_and_then_its_largest_job() {
    let job = |size: u32, observation: &str| {
        let mut part = group(Asleep, (0..size).map(Some));
        part.others.push(("asleep".into(), vec!["worker".into()]));
        let observation = Some(observation.to_owned());
        let look = Look { parts: vec![part], observation, ..Look::empty() };
        JobReport { look, ..JobReport::default() }
    };
    let jobs = vec![job(1, "the longer one"), job(3, "short")];
    let mut report = Report { jobs, ..Report::default() };
    // Its observations, other threads, frames and processes.
    let left = |job: &JobReport| {
        let counts = |part: &Group| (part.others.len(), part.stack.len(), part.members.len());
        let (others, frames, members) = job.look.parts.first().map_or((0, 0, 0), counts);
        [job.look.observation.iter().count(), others, frames, members]
    };
    let cut = || report.shorten().then(|| [left(&report.jobs[0]), left(&report.jobs[1])]);
    assert_eq!(
        std::iter::from_fn(cut).take(20).collect_vec(),
        [
            [[0, 1, 2, 1], [1, 1, 2, 3]],
            [[0, 1, 2, 1], [0, 1, 2, 3]],
            [[0, 0, 2, 1], [0, 0, 2, 3]],
            [[0, 0, 1, 1], [0, 0, 1, 3]],
            [[0, 0, 0, 1], [0, 0, 0, 3]],
            [[0, 0, 0, 1], [0, 0, 0, 0]],
            [[0, 0, 0, 0], [0, 0, 0, 0]],
        ]
    );
    assert_eq!(on_nodes(&[report.jobs[1].look.clone()]).state, State::Unknown);
}

#[test]
fn traffic_on_one_node_is_somebody_elses_and_on_two_it_may_be_the_jobs() {
    let mut looks = deadlock();
    looks[0].network_doubt = Some("its RDMA device is busy".into());
    assert_eq!(on_nodes(&looks).state, State::Stuck);
    looks[1].network_doubt = looks[0].network_doubt.clone();
    assert_eq!(on_nodes(&looks).state, State::Unknown);
}

/// Three ranks in a collective. Node `n` has the address `n`, and every node has the address 9.
fn with_cuts(cuts: &[[u64; 2]], link_down: Option<u64>) -> (State, Vec<String>) {
    let look = |host: u64| Look {
        addresses: [host, 9].map(|host| Address { host, is_up: Some(host) != link_down }).into(),
        cuts: cuts
            .iter()
            .filter(|cut| cut[0] == host)
            .map(|&hosts| Cut { link: 7, hosts })
            .collect(),
        ..ranks(3, &[(host as u32 - 1, waiting("MPI_Allreduce"))])
    };
    let answer = on_nodes(&[1, 2, 3].map(look));
    (answer.state, answer.suspects.into_iter().filter_map(|suspect| suspect.node).collect())
}

#[test]
fn a_cut_link_blocks_the_job_and_the_node_that_all_cuts_share_is_named() {
    let blocked =
        |nodes: &[&str]| (State::Blocked, nodes.iter().map(|&node| node.into()).collect());
    assert_eq!(with_cuts(&[[1, 3], [2, 3]], None), blocked(&["n3"]));
    assert_eq!(with_cuts(&[[1, 2]], Some(2)), blocked(&["n2"]));
    assert_eq!(with_cuts(&[[1, 2]], None), blocked(&["n1", "n2"]));
    let to_strangers = [[1, 8], [1, 9]];
    assert_eq!(with_cuts(&to_strangers, None), (State::Stuck, vec![]));
}

#[test]
fn data_that_has_not_left_is_a_closed_wait_only_if_its_receiver_leaves_data_unread() {
    let state = |is_unread: bool, is_up: bool| {
        let mut looks = deadlock();
        looks[0].addresses = vec![Address { host: 1, is_up: true }];
        looks[1].addresses = vec![Address { host: 2, is_up }];
        looks[0].undelivered = vec![Cut { link: 7, hosts: [1, 2] }];
        looks[1].unread.extend(is_unread.then_some(7));
        on_nodes(&looks).state
    };
    assert_eq!(
        [state(true, true), state(false, true), state(false, false)],
        [State::Stuck, State::Unknown, State::Blocked]
    );
}
