//! Slurm's host lists, such as `rack[1-2]n[01-08],login1`.

use std::{collections::HashSet, hash::BuildHasher};

use anyhow::{Result, anyhow, ensure};
use nodeset::NodeSet;

/// Several times the largest cluster there is.
const MOST_NODES: u64 = 1_000_000;
const MOST_MIB_OF_NAMES: u64 = 64;
/// More than the largest clusters that run Slurm have.
const LARGE_CLUSTER: u64 = 20_000;
/// So many names are expanded in a second or two, however few the jobs.
const NAMES_FOR_FREE: u64 = 5 * MOST_NODES;

/// The names in a host list, sorted.
pub fn expand(list: &str) -> Result<Vec<String>> {
    if list.is_empty() {
        return Ok(Vec::new());
    }
    // The parser also knows set operators and groups, which Slurm never writes.
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if list.chars().all(is_name) {
        return Ok(vec![list.to_owned()]);
    }
    ensure!(list.chars().all(|c| is_name(c) || "[],".contains(c)), "{list:?} is not a host list");
    admit(list).map_err(|why| anyhow!("the host list {list:?} {why}"))?;
    let nodes: NodeSet = list.parse().map_err(|_| anyhow!("{list:?} is not a host list"))?;
    Ok(nodes.iter().collect())
}

/// Refuses a list whose names would not fit in memory.
pub fn admit(list: &str) -> Result<()> {
    let nodes = count(list);
    ensure!(nodes <= MOST_NODES, "names more than {MOST_NODES} nodes");
    let fits = |name_bytes: usize| nodes * name_bytes as u64 <= MOST_MIB_OF_NAMES << 20;
    ensure!(
        fits(list.len()) || fits(longest_name(list)),
        "expands past the limit of {MOST_MIB_OF_NAMES} MiB"
    );
    Ok(())
}

/// Holds the nodes of a whole history to the limit of one list, since a model keeps each one's record.
#[derive(Default)]
pub struct DistinctNodes {
    /// Hashes of the lists and the names that it has seen.
    lists: HashSet<u64>,
    names: HashSet<u64>,
    /// Of the lists that were read: how many, and their nodes added up.
    read: (u64, u64),
}

impl DistinctNodes {
    /// The same as [`Self::admit`] for input, of which a few bytes could stand for hours of work.
    pub fn admit_input(&mut self, list: &str) -> Result<()> {
        self.read = (self.read.0 + 1, self.read.1.saturating_add(count(list)));
        ensure!(
            self.read.1 <= NAMES_FOR_FREE + self.read.0 * LARGE_CLUSTER,
            "the history's jobs average more than the limit of {LARGE_CLUSTER} nodes; is its NodeList right?"
        );
        self.admit(list)
    }

    /// Adds the nodes of one job or step.
    pub fn admit(&mut self, list: &str) -> Result<()> {
        let hasher = self.names.hasher().clone();
        if self.lists.insert(hasher.hash_one(list)) {
            self.names.extend(expand(list).iter().flatten().map(|name| hasher.hash_one(name)));
        }
        ensure!(
            self.names.len() as u64 <= MOST_NODES,
            "the history names more than the limit of {MOST_NODES} different nodes; is its NodeList right?"
        );
        Ok(())
    }
}

fn longest_name(list: &str) -> usize {
    let (mut longest, mut length) = (0, 0);
    for (index, part) in list.split(['[', ']']).enumerate() {
        if index % 2 == 1 {
            length += part.split([',', '-']).map(str::len).max().unwrap_or(0);
            continue;
        }
        for (commas_before, text) in part.split(',').enumerate() {
            length = text.len() + if commas_before == 0 { length } else { 0 };
            longest = longest.max(length);
        }
    }
    longest
}

/// The first name that a list gives, worked out without building the others.
pub fn first(list: &str) -> String {
    let mut name = String::new();
    for (index, part) in list.split(['[', ']']).enumerate() {
        let is_range = index % 2 == 1;
        name.extend(part.split(|c| c == ',' || is_range && c == '-').next());
        if !is_range && part.contains(',') {
            break;
        }
    }
    name
}

/// These names as a short host list.
pub fn fold(names: &[String]) -> String {
    let list = names.join(",");
    let is_plain = list.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,".contains(c));
    let folded = is_plain.then(|| list.parse::<NodeSet>().ok()).flatten();
    folded.map(|nodes| nodes.to_string()).filter(|short| short.len() < list.len()).unwrap_or(list)
}

/// How many names a list holds, worked out without building them.
pub fn count(list: &str) -> u64 {
    let size_of_range = |range: &str| {
        let (first, last) = range.split_once('-')?;
        Some(last.parse::<u64>().ok()?.abs_diff(first.parse().ok()?).saturating_add(1))
    };
    let (mut total, mut product) = (0u64, u64::from(!list.is_empty()));
    for (index, part) in list.split(['[', ']']).enumerate() {
        if index % 2 == 1 {
            let sizes = part.split(',').map(|range| size_of_range(range).unwrap_or(1));
            product = product.saturating_mul(sizes.fold(0, u64::saturating_add));
        } else {
            for _ in part.matches(',') {
                total = total.saturating_add(std::mem::replace(&mut product, 1));
            }
        }
    }
    total.saturating_add(product)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_and_several_brackets_are_kept() {
        let mut names = expand("r[1-2]n[09-10],cpn-f15-27").unwrap();
        names.sort();
        assert_eq!(names, ["cpn-f15-27", "r1n09", "r1n10", "r2n09", "r2n10"]);
        assert_eq!(count("r[1-2]n[09-10,12],cpn-f15-27,x"), 8);
    }

    #[test]
    fn a_list_too_large_to_be_real_is_refused() {
        let error = expand("a[1-99999]b[1-99999]").unwrap_err();
        assert!(error.to_string().contains("more than 1000000 nodes"));
        let long = |prefix| format!("login1,{}[1-999,1000]x[001-999],b", "a".repeat(prefix));
        assert_eq!(longest_name(&long(59)), 67);
        admit(&long(59)).unwrap();
        assert!(expand(&long(60)).unwrap_err().to_string().contains("limit of 64 MiB"));
    }
}
