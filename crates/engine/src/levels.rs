//! Which level a job runs at.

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
    /// A job's level, from its `--scull` flag and any `scull=LEVEL` word in its comment, else its
    /// owner's default. The milder of the first two wins, so an owner can call off a stop by editing
    /// the comment. One who names a level that isn't known may have meant the mildest of all.
    pub fn resolve(&self, flag: Option<&str>, comment: &str, own_default: Option<Level>) -> Level {
        let named = flag.into_iter().chain(comment_values(comment, "scull"));
        let chosen = named.map(|name| name.parse().unwrap_or(Level::Off)).min();
        chosen.or(own_default).unwrap_or(self.default).clamp(self.lowest, self.highest)
    }
}

/// The values of the `key=value` words in a job's comment.
pub fn comment_values<'a>(comment: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    comment.split(|c: char| c.is_whitespace() || ",;\"'".contains(c)).filter_map(move |word| {
        let (name, value) = word.split_once('=')?;
        name.trim_start_matches('-').eq_ignore_ascii_case(key).then_some(value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_milder_of_flag_and_comment_wins_within_the_sites_range() {
        use Level::*;
        let site = Levels { default: Cautious, lowest: Notify, highest: Balanced };
        assert_eq!(site.resolve(None, "", Some(Aggressive)), Balanced);
        assert_eq!(site.resolve(None, "myscull=off", None), Cautious);
        assert_eq!(site.resolve(None, "run 4, SCULL=Balanced", None), Balanced);
        assert_eq!(site.resolve(Some("aggressive"), "", None), Balanced);
        assert_eq!(site.resolve(Some("aggressive"), "scull=off", None), Notify);
        assert_eq!(site.resolve(Some("from-a-newer-plugin"), "", None), Notify);
        assert_eq!(site.resolve(None, "scull=balanced scull=of", None), Notify);
    }
}
