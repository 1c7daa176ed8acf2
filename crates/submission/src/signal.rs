//! The signal that a job asks for, in `--scull-checkpoint` or `scull-signal=`.

use anyhow::{Context, Result};

/// Those that a program can catch, with the numbers that Linux gives them.
pub const SIGNALS: [(&str, &str); 7] = [
    ("HUP", "1"),
    ("INT", "2"),
    ("QUIT", "3"),
    ("USR1", "10"),
    ("USR2", "12"),
    ("TERM", "15"),
    ("URG", "23"),
];
const MOST_COST_S: u32 = 6 * 3600;

/// A signal, and who gets it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SignalRequest {
    /// Its name without `SIG`.
    pub signal: &'static str,
    /// Whether it goes to the batch shell, and not to the steps.
    pub to_shell: bool,
    /// What a checkpoint takes, if the owner said.
    pub cost_s: Option<u32>,
}

impl SignalRequest {
    /// From `[B:]SIGNAL[@COST]`. `none` gives `None`.
    pub fn parse(text: &str) -> Result<Option<SignalRequest>> {
        let text = text.to_ascii_uppercase();
        if text == "NONE" {
            return Ok(None);
        }
        let (target, cost) = text.split_once('@').map_or((&*text, None), |(a, b)| (a, Some(b)));
        let name = target.strip_prefix("B:").unwrap_or(target);
        let name = name.strip_prefix("SIG").unwrap_or(name);
        let known = SIGNALS.into_iter().find(|&(known, number)| [known, number].contains(&name));
        let (signal, _) = known.with_context(|| {
            format!(
                "the signal can't be {name:?}; choose from {}",
                SIGNALS.map(|it| it.0).join(", ")
            )
        })?;
        let cost_s = cost.map(|cost| {
            seconds(cost).with_context(|| {
                format!("the cost can't be {cost:?}; write seconds, or such as 5m, from 1s to 6h")
            })
        });
        Ok(Some(SignalRequest {
            signal,
            to_shell: target.starts_with("B:"),
            cost_s: cost_s.transpose()?,
        }))
    }
}

fn seconds(text: &str) -> Option<u32> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit_s = match unit {
        "" | "S" => 1,
        "M" | "MIN" => 60,
        "H" => 3600,
        _ => return None,
    };
    number.parse::<u32>().ok()?.checked_mul(unit_s).filter(|all| (1..=MOST_COST_S).contains(all))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_spelt_like_sbatchs_signal() {
        let read = |text| {
            SignalRequest::parse(text).unwrap().map(|it| (it.signal, it.to_shell, it.cost_s))
        };
        assert_eq!(
            ["USR1", "b:sigterm@90", "12@5m", "none"].map(read),
            [
                Some(("USR1", false, None)),
                Some(("TERM", true, Some(90))),
                Some(("USR2", false, Some(300))),
                None
            ]
        );
        for wrong in ["", "KILL", "R:USR1", "USR1@", "USR1@0", "USR1@4:00", "USR1@7h", "--full"] {
            assert!(SignalRequest::parse(wrong).is_err(), "{wrong}");
        }
    }
}
