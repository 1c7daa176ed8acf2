//! Slurm's spellings of numbers, spans and resources.

use anyhow::{Context, Result, bail};
use scull_cluster::{ExitCode, GpuRequest};
pub(crate) use scull_input::cell::is_blank;

/// `12`, `1K` or `1.50M`, in which each suffix is `base` times the one before.
pub(crate) fn quantity(text: &str, base: f64) -> Result<f64> {
    let power = text.chars().last().and_then(|suffix| "KMGTP".find(suffix.to_ascii_uppercase()));
    let digits = &text[..text.len() - usize::from(power.is_some())];
    match digits.parse::<f64>().ok().or_else(|| ungrouped(digits)?.parse().ok()) {
        Some(value) if value.is_finite() && value >= 0.0 => {
            Ok(value * base.powi(power.map_or(0, |p| p as i32 + 1)))
        }
        _ => bail!("is not a number"),
    }
}

/// A spreadsheet's `8,192`, `8 192`, `8'192` or `1.048.576` without the marks.
fn ungrouped(digits: &str) -> Option<String> {
    let has_points = digits.matches('.').count() > 1;
    let groups: Vec<_> =
        digits.split(|c| ", '\u{a0}\u{202f}".contains(c) || has_points && c == '.').collect();
    (groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3))
        .then(|| groups.concat())
}

/// A size such as `4000M`. One that is 0 or can't be read is not known.
pub(crate) fn bytes(text: &str) -> Option<u64> {
    quantity(text.trim(), 1024.0).ok().map(|bytes| bytes as u64).filter(|&bytes| bytes > 0)
}

/// A whole number of nodes, CPUs or tasks.
pub(crate) fn count(text: &str) -> Result<u32> {
    let value = quantity(text, 1024.0)?;
    let is_abbreviated = text.ends_with(char::is_alphabetic);
    // `8.192` is 8192 to half the world's spreadsheets.
    let may_be_grouped = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3);
    let is_whole = is_abbreviated || (value.fract() == 0.0 && !may_be_grouped);
    if value > f64::from(u32::MAX) || !is_whole {
        bail!("is not a plain whole number");
    }
    Ok(value.round() as u32)
}

/// Seconds from `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`; a bare number counts `bare_unit_s`.
pub(crate) fn span(text: &str, bare_unit_s: i64) -> Result<i64> {
    let read = || {
        let whole = |part: &str| part.parse::<u32>().ok().map(i64::from);
        if !text.contains([':', '-']) {
            return Some(i64::from(count(text).ok()?) * bare_unit_s);
        }
        let (days, clock) =
            text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let parts: Vec<_> =
            clock.split('.').next()?.split(':').map(whole).collect::<Option<_>>()?;
        let units: &[i64] = match (days, parts.len()) {
            (None, 2) => &[60, 1],
            (_, ..=3) => &[3600, 60, 1],
            _ => return None,
        };
        let of_clock: i64 = parts.iter().zip(units).map(|(n, unit)| n * unit).sum();
        Some(days.map_or(Some(0), whole)? * 86_400 + of_clock)
    };
    read().context("is not a span of time such as 1-12:00:00")
}

/// A time limit in seconds; `None` where the job has none of its own.
pub(crate) fn time_limit(text: &str) -> Result<Option<i64>> {
    let endless = ["UNLIMITED", "Partition_Limit", "INFINITE", "NOT_SET"];
    if endless.iter().any(|word| text.eq_ignore_ascii_case(word)) || is_blank(text) {
        return Ok(None);
    }
    Ok(Some(span(text, 60)?).filter(|&seconds| seconds > 0))
}

/// How many tasks `2-100:2,104%5` names. sacct may cut a long list short, and then it is fewer.
pub(crate) fn tasks(list: &str) -> u64 {
    let of_range = |range: &str| {
        let mut numbers = range.split(['-', ':']).map(|it| it.parse::<u32>().ok().map(u64::from));
        let first = numbers.next()??;
        let (last, step) =
            (numbers.next().unwrap_or(Some(first))?, numbers.next().unwrap_or(Some(1))?);
        Some(last.checked_sub(first)?.checked_div(step)? + 1)
    };
    list.split(['%', ']'])
        .next()
        .unwrap_or(list)
        .split(',')
        .filter_map(of_range)
        .sum::<u64>()
        .max(1)
}

/// From `1:0`, or the status alone.
pub(crate) fn exit_code(text: &str) -> Option<ExitCode> {
    let mut parts = text.split(':').map(|it| it.parse().ok());
    Some(ExitCode { status: parts.next()??, signal: parts.next().unwrap_or(Some(0))? })
}

/// A requested CPU frequency in kHz; `None` for a governor or a word such as `High`.
pub(crate) fn frequency_khz(text: &str) -> Option<u32> {
    // Most rows have none, and with RUST_BACKTRACE set an error costs more than the rest of a row.
    text.chars().next().filter(char::is_ascii_digit)?;
    // sacct abbreviates kHz as if they were Hz: 2.40G is 2,400,000 kHz.
    let scale = if text.ends_with(char::is_alphabetic) { 1e-3 } else { 1.0 };
    let khz = quantity(text, 1000.0).ok()? * scale;
    (1.0..1e8).contains(&khz).then_some(khz.round() as u32)
}

/// From requests such as `gres:gpu:a100:2`, `gres/shard:1` and `gres/mps=50`.
pub(crate) fn gpu_request(text: &str) -> GpuRequest {
    let names =
        || text.split(',').filter_map(|it| it.strip_prefix("gres")?.split([':', '/', '=']).nth(1));
    match names().any(|it| ["shard", "mps"].contains(&it)) {
        true => GpuRequest::Share,
        false if names().any(|it| it == "gpu") => GpuRequest::Whole,
        false => GpuRequest::None,
    }
}

/// The parts of `billing=12,cpu=12,gres/gpu=2,node=1` that scull counts.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tres {
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    pub billing: Option<u32>,
    pub gpus: u32,
    pub memory_bytes: Option<u64>,
}

impl Tres {
    pub(crate) fn parse(text: &str) -> Result<Tres> {
        let mut tres = Tres::default();
        let (mut all_gpus, mut typed_gpus) = (0, 0u32);
        for item in text.split(',').filter(|item| !is_blank(item)) {
            let (name, amount) =
                item.split_once('=').context("is not a list such as cpu=4,node=1")?;
            match name.trim().to_ascii_lowercase().as_str() {
                "cpu" => tres.cpus = Some(count(amount)?),
                "node" => tres.nodes = Some(count(amount)?),
                "billing" => tres.billing = Some(count(amount)?),
                "mem" => tres.memory_bytes = bytes(amount),
                "gres/gpu" => all_gpus = count(amount)?,
                typed if typed.starts_with("gres/gpu:") => {
                    typed_gpus = typed_gpus.saturating_add(count(amount)?)
                }
                _ => {}
            }
        }
        // Slurm lists the same GPUs once in all and once by type, where it tracks both.
        Ok(Tres { gpus: all_gpus.max(typed_gpus), ..tres })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_six_forms_of_a_time_limit_are_read() {
        let limits = ["90", "4:00", "1:02:03", "2-3", "2-3:04", "2-03:04:05"]
            .map(|text| time_limit(text).unwrap().unwrap());
        assert_eq!(limits, [5400, 240, 3723, 183_600, 183_840, 183_845]);
        for none in ["UNLIMITED", "Partition_Limit", "INVALID", ""] {
            assert_eq!(time_limit(none).unwrap(), None);
        }
        assert!(time_limit("1:2:3:4").is_err() && time_limit("-5").is_err());
    }

    #[test]
    fn abbreviated_and_grouped_counts_are_read_and_doubtful_ones_refused() {
        assert_eq!(
            ["1K", "1.50M", "8,192", "12.0"].map(|text| count(text).unwrap()),
            [1024, 1_572_864, 8192, 12]
        );
        for doubtful in ["8.192", "1.000", "1,5", "-1", "NaN", "1e99", "é"] {
            assert!(count(doubtful).is_err(), "{doubtful}");
        }
    }

    #[test]
    fn typed_gpus_are_not_counted_twice() {
        let tres = Tres::parse(
            "billing=20,cpu=12,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,mem=48000M,node=1",
        )
        .unwrap();
        assert_eq!(
            tres,
            Tres { cpus: Some(12), nodes: Some(1), billing: Some(20), gpus: 2, ..tres }
        );
    }

    #[test]
    fn a_request_for_part_of_a_gpu_is_known_in_each_releases_spelling() {
        use GpuRequest::*;
        let asked = [
            "N/A,gres:gpu:a100:2",
            "gres/gpu",
            "gres:shard:2,N/A",
            "gres/mps=50",
            "cpu=2,gres/gpumem:1",
        ];
        assert_eq!(asked.map(gpu_request), [Whole, Whole, Share, Share, None]);
    }

    #[test]
    fn a_frequency_is_the_same_abbreviated_or_not() {
        assert_eq!(
            ["2.40G", "2400000", "Unknown", "High"].map(frequency_khz),
            [Some(2_400_000), Some(2_400_000), None, None]
        );
    }
}
