//! What scull says of a job's progress, as data and in words.

use std::{cmp::Reverse, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Activity, Balance, Kind, job::Part};

/// What keeps an answer within one message, however large the job.
const MOST_STACKS: usize = 6;
pub(crate) const MOST_SUSPECTS: usize = 16;
const MOST_NAMED: usize = 8;
const MOST_SENTENCES: usize = 3;
/// The stacks of one answer share so many lines of frames, so that they fit on a screen.
const FRAMES_OF_A_SCREEN: usize = 20;
const FEWEST_FRAMES: usize = 3;

/// Whether a job is getting anywhere.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Some of its work advances, however lightly.
    Progressing,
    /// None does, and only the job itself could end any of its waits.
    Stuck,
    /// None does, and a timer or something outside the job could end one of its waits.
    Idle,
    /// It waits on storage, a device or a network that should have answered.
    Blocked,
    /// The evidence is too thin.
    #[default]
    Unknown,
}

/// A job's state, and the evidence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// Its state.
    pub state: State,
    /// For how long none of its nodes has shown work.
    #[serde(skip)]
    pub quiet_s: f32,
    /// What shows it: whole sentences where there are stacks, and else a clause.
    pub detail: String,
    /// The processes that differ from their peers. None, if they are too many to be the odd ones.
    pub suspects: Vec<Suspect>,
    /// Whether the suspects have no peer to differ from, as in a serial program.
    #[serde(skip)]
    pub lacks_peers: bool,
    /// Whether it is idle, and ranks wait for the part that is.
    #[serde(skip)]
    pub holds_up_ranks: bool,
    /// Whether it is idle, and prints the same lines again and again.
    #[serde(skip)]
    pub repeats: bool,
    /// The suspects' first, and then the rarest.
    pub stacks: Vec<Peers>,
    /// For ranks that make progress, who waits for whom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balance: Option<Balance>,
}

/// A process that the others may be waiting for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Suspect {
    pub node: Option<String>,
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub reason: String,
}

/// Processes that do the same, on any nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peers {
    /// How many they are.
    pub count: usize,
    /// Which, in words.
    pub who: String,
    /// What they do, in words.
    pub doing: String,
    /// Each frame as `function (file:line)` where those are known, the innermost first.
    pub stack: Vec<String>,
}

impl State {
    /// Every state, the gravest first.
    pub const ALL: [State; 5] =
        [State::Stuck, State::Blocked, State::Idle, State::Unknown, State::Progressing];

    /// Its name in the output.
    pub fn name(self) -> &'static str {
        ["progressing", "stuck", "idle", "blocked", "unknown"][self as usize]
    }
}

impl Activity {
    /// To follow "is" or "are", with its line.
    fn phrase(&self) -> String {
        self.line.as_ref().map_or(self.words.clone(), |line| format!("{}, at {line}", self.words))
    }
}

impl Part<'_> {
    fn name(&self) -> String {
        let place = if self.node.is_empty() { String::new() } else { format!(" on {}", self.node) };
        match (self.member.rank, self.member.pid) {
            (Some(rank), _) => format!("rank {rank}{place}"),
            (_, pid) => format!("process {} ({}){place}", pid.unwrap_or(0), self.group.program),
        }
    }
}

/// Some processes that do the same, in words.
fn who(all: &[&Part<'_>]) -> String {
    let list = |items: &mut dyn Iterator<Item = String>| {
        let named = items.take(MOST_NAMED).join(", ");
        if items.next().is_some() { format!("{named}, …") } else { named }
    };
    let ranks = all.iter().filter_map(|part| part.member.rank).sorted().collect_vec();
    let nodes = all.iter().map(|part| part.node).filter(|node| !node.is_empty()).unique();
    let place = Some(list(&mut nodes.map(Into::into))).filter(|nodes| !nodes.is_empty());
    let place = place.map_or(String::new(), |nodes| format!(" on {nodes}"));
    match all {
        [one] => one.name(),
        _ if ranks.is_empty() => {
            format!("{} processes ({}){place}", all.len(), all[0].group.program)
        }
        _ => {
            let run = |run: &[u32]| [run[0], run[run.len() - 1]].iter().dedup().join("-");
            let mut runs = ranks.chunk_by(|a, b| a.saturating_add(1) >= *b).map(run);
            format!("{} ranks ({}){place}", all.len(), list(&mut runs))
        }
    }
}

/// What most processes are doing, and then what the suspects are.
fn sentences(all: &[Part<'_>], is_suspect: impl Fn(&Part<'_>) -> bool) -> String {
    // A wait for a child says nothing new, and nor does a script's loop around its `sleep`.
    let says_little = |part: &Part<'_>| {
        part.is(Kind::Follows) || part.group.activity.words == "running one command after another"
    };
    let has_better = !all.iter().all(says_little);
    let told = all.iter().filter(|part| is_suspect(part) || !(has_better && says_little(part)));
    let by_doing = told.into_group_map_by(|part| {
        (is_suspect(part) || part.is(Kind::Open), part.member.rank.is_none(), &part.group.activity)
    });
    let (odd, usual): (Vec<_>, Vec<_>) = (by_doing.into_iter())
        .sorted_by_key(|&(key, ref peers)| (key.1, Reverse(peers.len()), key))
        .partition(|((is_odd, ..), _)| *is_odd);
    let sentence =
        |((is_odd, is_no_rank, activity), peers): ((_, _, &Activity), Vec<&Part<'_>>)| {
            let (doing, count) = (activity.phrase(), peers.len());
            let more = activity.more.as_ref().map_or(String::new(), |more| format!(" {more}"));
            capital(&match count {
                1 => format!("{} is {doing}.{more}", peers[0].name()),
                _ if is_odd || is_no_rank => format!("{} are {doing}.", who(&peers)),
                _ => format!("{count} ranks are {doing}."),
            })
        };
    let chosen = [usual, odd].into_iter().flat_map(|some| some.into_iter().take(MOST_SENTENCES));
    chosen.map(sentence).join(" ")
}

/// Like stacks merged over all processes. The suspects' come first, and then the rarest.
fn merge_stacks(all: &[Part<'_>], is_suspect: impl Fn(&Part<'_>) -> bool) -> Vec<Peers> {
    let has_ranks = all.iter().any(|part| part.member.rank.is_some());
    let threads = all.iter().flat_map(|part| {
        let group = part.group;
        let others = group.others.iter().map(|(words, stack)| (true, words, stack));
        let threads = [(false, &group.activity.words, &group.stack)].into_iter().chain(others);
        let is_minor = part.is(Kind::Follows) || has_ranks && part.member.rank.is_none();
        let rank = (!is_suspect(part), is_minor && !part.is(Kind::Open));
        threads.map(move |thread| ((rank, thread, &group.program), part))
    });
    let by_stack = threads.into_group_map().into_iter();
    let by_stack = by_stack.sorted_by_key(|&(key, ref peers)| (key.0, peers.len(), key));
    let mut merged = by_stack.collect_vec();
    // The commonest is what the rare ones are compared with, so it stays.
    let commonest =
        merged.iter().position_max_by_key(|((_, thread, _), peers)| (peers.len(), !thread.0));
    if let Some(commonest) = commonest {
        merged.swap(commonest.min(MOST_STACKS - 1), commonest);
    }
    let shown =
        merged.into_iter().take(MOST_STACKS).map(|((_, (is_other, doing, stack), _), peers)| {
            let who =
                if is_other { format!("another thread of {}", who(&peers)) } else { who(&peers) };
            Peers { count: peers.len(), who, doing: doing.clone(), stack: stack.clone() }
        });
    shown.collect()
}

impl Answer {
    /// One that rests on a single fact.
    pub fn without_processes(state: State, detail: impl Into<String>) -> Answer {
        Answer { state, detail: detail.into(), ..Answer::default() }
    }

    pub(crate) fn of(state: State, all: &[Part<'_>], suspects: &[Part<'_>]) -> Answer {
        let suspects = if suspects.len() > MOST_SUSPECTS { &[] } else { suspects };
        let is_suspect = |part: &Part<'_>| {
            suspects.iter().any(|other| (other.node, other.member) == (part.node, part.member))
        };
        let suspect = |part: &Part<'_>| Suspect {
            node: Some(part.node.to_owned()).filter(|node| !node.is_empty()),
            rank: part.member.rank,
            pid: part.member.pid,
            reason: format!("{} is {}", part.name(), part.group.activity.phrase()),
        };
        let is_peer = |part: &Part<'_>| {
            let is_alike = |other: &Part<'_>| other.group.program == part.group.program;
            !is_suspect(part) && (part.member.rank.is_some() || suspects.iter().any(is_alike))
        };
        Answer {
            state,
            detail: sentences(all, is_suspect),
            suspects: suspects.iter().map(suspect).collect(),
            lacks_peers: !suspects.is_empty() && !all.iter().any(is_peer),
            stacks: merge_stacks(all, is_suspect),
            ..Answer::default()
        }
    }

    /// Whether only the time has moved on.
    pub fn says_the_same(&self, other: &Answer) -> bool {
        *self == Answer { quiet_s: self.quiet_s, ..other.clone() }
    }

    /// The one node that all suspects are on, if there is one.
    pub fn suspect_node(&self) -> Option<&str> {
        self.suspects.iter().map(|it| it.node.as_deref()).all_equal_value().ok()?
    }

    /// That node, unless a bug in the program would look the same on any node.
    pub fn blamed_node(&self) -> Option<&str> {
        self.suspect_node().filter(|_| !self.lacks_peers)
    }

    /// What happened and why, for a `subject` such as "Job 37" that has been so for `lasted`.
    pub fn summary(&self, subject: &str, lasted: &str) -> String {
        let detail = &self.detail;
        let summary = match self.state {
            State::Progressing => format!("{subject} is making progress: {detail}."),
            State::Unknown => format!("{subject} can't be judged: {detail}."),
            State::Stuck => format!("{subject} has made no progress for {lasted}. {detail}"),
            State::Idle => format!("{subject} has been idle for {lasted}. {detail}"),
            State::Blocked => format!("{subject} has been blocked for {lasted}. {detail}"),
        };
        summary.trim_end().to_owned()
    }

    /// The stacks, each under its processes, cut to fit on a screen.
    pub fn stack_lines(&self) -> Vec<String> {
        let with_frames = self.stacks.iter().filter(|peers| !peers.stack.is_empty());
        let most = (FRAMES_OF_A_SCREEN / with_frames.clone().count().max(1)).max(FEWEST_FRAMES);
        let lines = |peers: &Peers| {
            let heading = [String::new(), capital(&format!("{}: {}", peers.who, peers.doing))];
            let frames = shortened(&peers.stack, most).map(|frame| format!("    {frame}"));
            heading.into_iter().chain(frames).collect_vec()
        };
        with_frames.flat_map(lines).collect()
    }
}

/// The innermost frame, and those most likely to be the user's own, with a mark for each gap.
fn shortened(stack: &[String], most: usize) -> impl Iterator<Item = &str> {
    // Only an installed package's file has a folder. Python's own files are left to the last.
    let is_librarys = |frame: &str| {
        !frame.contains(':') || frame.contains('/') || frame.contains("(threading.py")
    };
    let by_worth = (0..stack.len()).sorted_by_key(|&depth| (depth > 0, is_librarys(&stack[depth])));
    let kept = by_worth.take(most).collect_vec();
    let frames = stack.iter().enumerate();
    let shown = frames.map(move |(depth, frame)| if kept.contains(&depth) { frame } else { "…" });
    shown.dedup_by(|a, b| *a == "…" && *b == "…")
}

/// A span in whole words, rounded down: `15 minutes`.
pub fn in_words(span: Duration) -> String {
    let (count, unit) = match span.as_secs() {
        seconds @ ..120 => (seconds, "second"),
        seconds @ ..7200 => (seconds / 60, "minute"),
        seconds => (seconds / 3600, "hour"),
    };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn capital(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}
