//! Which level a job runs at.

use std::sync::LazyLock;

use regex::Regex;
use scull_cluster::Level;
use serde::Deserialize;
use smart_default::SmartDefault;

/// The level that a site gives a job, and the range that its owner may choose from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Levels {
    #[default(Level::Notify)]
    pub default: Level,
    #[default(Level::Off)]
    pub lowest: Level,
    #[default(Level::Aggressive)]
    pub highest: Level,
}

impl Levels {
    /// The level at which a job runs, given the one that its owner chose.
    pub fn resolve(&self, chosen: Option<Level>) -> Level {
        chosen.unwrap_or(self.default).clamp(self.lowest, self.highest)
    }
}

/// The level that a job's `--scull` flag and its comment name. The milder wins, so an owner can call
/// off a stop by editing the comment. One who names a level that isn't known may have meant `off`.
pub fn named_level(flag: Option<&str>, comment: &str) -> Option<Level> {
    let named = flag.into_iter().chain(comment_values(comment, "scull"));
    named.map(|name| name.parse().unwrap_or(Level::Off)).min()
}

/// A word in a comment that should name a level, and doesn't.
pub fn misspelt_level(comment: &str) -> Option<&str> {
    comment_values(comment, "scull").find(|name| name.parse::<Level>().is_err())
}

/// `key=value`, with any spaces and quotes, anywhere but inside a longer word. An opt-out counts
/// without the equals sign too, as in `scull: off` or in JSON.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(?:^|[^a-z0-9])(scull(?:[-_][a-z]+)?)["']?"#;
    let value = r#"\s*=\s*["']?((?:b:)?[a-z0-9@]*)|[\s:-]+["']?(off|notify)\b"#;
    Regex::new(&format!("(?i){key}(?:{value})")).expect("a constant pattern")
});

/// The values that a job's comment gives a key such as `scull` or `scull-signal`.
pub fn comment_values<'a>(comment: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    SETTING.captures_iter(comment).filter_map(move |found| {
        let is_it = found[1].replace('_', "-").eq_ignore_ascii_case(key);
        Some(found.get(2).or(found.get(3))?.as_str()).filter(|_| is_it)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_milder_of_flag_and_comment_wins_within_the_sites_range() {
        use Level::*;
        let site = Levels { default: Cautious, lowest: Notify, highest: Balanced };
        let level = |flag, comment| site.resolve(named_level(flag, comment));
        assert_eq!(level(None, "myscull=off"), Cautious);
        assert_eq!(level(None, "run 4, SCULL=Balanced"), Balanced);
        assert_eq!(level(Some("aggressive"), ""), Balanced);
        assert_eq!(level(Some("aggressive"), "scull=off"), Notify);
        assert_eq!(level(Some("from-a-newer-plugin"), ""), Notify);
        assert_eq!(level(None, "scull=balanced scull=of"), Notify);
    }

    #[test]
    fn an_opt_out_counts_however_the_comment_spells_it() {
        for comment in [
            "scull = off",
            "proj:scull=off",
            "(scull=off).",
            "a=1&scull='OFF'&b=2",
            "--scull off",
            "scull: off",
            "scull-off",
            r#"{"scull": "off"}"#,
            "testing scull scull=off",
            "scull-signal=B:USR1:scull=off",
        ] {
            assert_eq!(
                (named_level(None, comment), misspelt_level(comment)),
                (Some(Level::Off), None),
                "{comment}"
            );
        }
        for comment in ["scull offers a lot", "scull: aggressive tests", "scull-stop=requeue"] {
            assert_eq!(named_level(None, comment), None, "{comment}");
        }
        assert_eq!(misspelt_level("x scull=balnced y"), Some("balnced"));
    }
}
