//! What a job's options add up to.

use scull_protocol::Submission;

use crate::options::{Command, Options};

/// A longer list would make the request too large, and so lose its level.
const LONGEST_DEPENDENCY: usize = 16 * 1024;

/// `operand` is sbatch's script.
pub fn describe(command: Command, options: &Options, operand: Option<&str>) -> Submission {
    let count = |name| options.get(name).and_then(parse_count);
    let gpus = |name| options.get(name).and_then(count_typed_gpus);
    let nodes = options.get("nodes").and_then(|range| parse_count(range.split(['-', ',']).next()?));
    let on_all_nodes = |each: u32| each.checked_mul(nodes.unwrap_or(1));
    let tasks = count("ntasks").or_else(|| on_all_nodes(count("ntasks-per-node")?));
    let on_all_tasks = |each: u32| each.checked_mul(tasks.or(nodes).unwrap_or(1));
    let gpus_per_node = gpus("gpus-per-node").or_else(|| count_gres_gpus(options.get("gres")?));
    let default_name = match (command, operand) {
        _ if options.get("wrap").is_some() => "wrap",
        (Command::Sbatch, Some(operand)) => base_name(operand),
        (Command::Sbatch, None) => "sbatch",
        _ if options.get("no-shell").is_some() => "no-shell",
        _ => "interactive",
    };
    Submission {
        name: options.get("job-name").unwrap_or(default_name).into(),
        comment: options.get("comment").map(Into::into),
        account: options.get("account").map(str::to_lowercase),
        partition: options.get("partition").map(Into::into),
        time_limit_s: options.get("time").and_then(parse_time_limit),
        nodes,
        cpus: count("cpus-per-task").map_or(tasks, on_all_tasks),
        gpus: gpus("gpus")
            .or_else(|| on_all_nodes(gpus_per_node?))
            .or_else(|| on_all_tasks(gpus("gpus-per-task")?)),
        cpu_khz: cpu_khz(options),
        array: options.get("array").is_some(),
        dependency: options
            .get("dependency")
            .filter(|text| text.len() <= LONGEST_DEPENDENCY)
            .map(Into::into),
        ..Submission::default()
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The upper frequency of `p1[-p2][:governor]`, unless it is a word such as `high`.
pub fn cpu_khz(options: &Options) -> Option<u32> {
    options.get("cpu-freq")?.split(':').next()?.rsplit('-').next()?.parse().ok()
}

fn parse_count(text: &str) -> Option<u32> {
    match text.strip_suffix(['k', 'K']) {
        Some(thousands) => thousands.parse::<u32>().ok()?.checked_mul(1024),
        None => text.parse().ok(),
    }
}

/// A list of `[type:]count`.
fn count_typed_gpus(list: &str) -> Option<u32> {
    list.split(',').try_fold(0, |sum: u32, item| sum.checked_add(parse_count(last_part(item))?))
}

/// The GPUs in a list of `name[:type][:count]`.
fn count_gres_gpus(list: &str) -> Option<u32> {
    list.split(',')
        .map(|item| item.trim_start_matches("gres:").trim_start_matches("gres/"))
        .filter(|item| item.split(':').next() == Some("gpu"))
        .map(|item| parse_count(last_part(item)).unwrap_or(1))
        .reduce(u32::saturating_add)
}

fn last_part(item: &str) -> &str {
    item.rsplit(':').next().unwrap_or(item)
}

/// Slurm rounds a limit up to minutes, and takes zero to mean none.
fn parse_time_limit(text: &str) -> Option<i64> {
    let number = |text: &str| text.parse::<u32>().ok().map(i64::from);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let clock: Vec<i64> = clock.split(':').map(number).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match (days, &clock[..]) {
        (None, &[minutes]) => (0, minutes, 0),
        (None, &[minutes, seconds]) => (0, minutes, seconds),
        (Some(_), &[hours]) => (hours, 0, 0),
        (Some(_), &[hours, minutes]) => (hours, minutes, 0),
        (_, &[hours, minutes, seconds]) => (hours, minutes, seconds),
        _ => return None,
    };
    let minutes = (days.unwrap_or(0) * 24 + hours) * 60 + minutes + (seconds + 59) / 60;
    (minutes > 0).then_some(minutes * 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sbatch(line: &str) -> Submission {
        let words = shlex::split(line).unwrap();
        let (options, operand) = Options::parse(Command::Sbatch, &words);
        describe(Command::Sbatch, &options, operand)
    }

    #[test]
    fn all_six_forms_of_a_time_limit_are_read() {
        for (text, seconds) in [
            ("90", 5400),
            ("4:00", 240),
            ("1:02:03", 3780),
            ("2-3", 183_600),
            ("2-3:04", 183_840),
            ("2-3:04:01", 183_900),
        ] {
            assert_eq!(parse_time_limit(text), Some(seconds), "{text}");
        }
        for text in ["0", "UNLIMITED", "infinite", "-1", "", "1:2:3:4", "99999999999"] {
            assert_eq!(parse_time_limit(text), None, "{text}");
        }
    }

    #[test]
    fn cpus_and_gpus_are_totals_and_unknown_unless_stated() {
        for (line, nodes, cpus, gpus) in [
            ("-N 2", Some(2), None, None),
            ("-n 6 -c 2 --gpus-per-task a100:1", None, Some(12), Some(6)),
            ("-N 2-4 --ntasks-per-node 3 --gres tmp:9,gpu:a100:2", Some(2), Some(6), Some(4)),
            ("-N 3 -c 4 --gres gpu", Some(3), Some(12), Some(3)),
            ("-N 1k --gpus a:1,b:2", Some(1024), None, Some(3)),
            ("-n 4000000000 -c 2 --gres gpumem:4", None, None, None),
        ] {
            let job = sbatch(line);
            assert_eq!((job.nodes, job.cpus, job.gpus), (nodes, cpus, gpus), "{line}");
        }
    }

    #[test]
    fn a_frequency_counts_only_as_a_number() {
        assert_eq!(sbatch("--cpu-freq 1200000-2400000:OnDemand").cpu_khz, Some(2_400_000));
        assert_eq!(sbatch("--cpu-freq high").cpu_khz, None);
    }
}
