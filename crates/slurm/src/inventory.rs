//! The nodes' hardware from sinfo, and their switches from scontrol.

use anyhow::{Context, Result};
use scull_cluster::{Hardware, Inventory, Node, hostlist};

use crate::{
    client::{Client, Delimiter},
    values,
};

impl Client {
    /// Every node, grouped by its leaf switch or block where the site has a topology.
    pub fn inventory(&self) -> Result<Inventory> {
        let mut inventory = Inventory::new();
        for [name, cpus, memory, gres, features] in self.sinfo(["%N", "%c", "%m", "%G", "%f"])? {
            let of_node = |what| format!("sinfo: the {what} of {name}");
            let features = features.split(',').filter(|word| !values::is_blank(word));
            let hardware = Hardware {
                cpus: values::count(&cpus).with_context(|| of_node("CPUs"))?,
                memory_mib: memory.parse().with_context(|| of_node("memory"))?,
                gpus: gpus(&gres),
                features: features.map(str::to_owned).collect(),
            };
            inventory.insert(name, Node { hardware: Some(hardware), ..Node::default() });
        }
        // Some releases fail this command where no topology plugin is set.
        let topology = self.run("scontrol", &["show", "topology"]).unwrap_or_default();
        for (group, nodes) in leaf_groups(&topology) {
            for name in hostlist::expand(nodes)? {
                inventory.entry(name).or_default().group = Some(group.to_owned());
            }
        }
        Ok(inventory)
    }

    /// Each node's NodeAddr, with its name.
    pub fn addresses(&self) -> Result<Vec<(String, String)>> {
        Ok(self.sinfo(["%o", "%N"])?.into_iter().map(Into::into).collect())
    }

    /// These fields of each node, once for each of its partitions.
    pub(crate) fn sinfo<const N: usize>(&self, fields: [&str; N]) -> Result<Vec<[String; N]>> {
        let delimiter = Delimiter::random();
        let format = format!("--format={}{}", fields.join(delimiter.as_str()), delimiter.as_str());
        let options = ["--all", "--local", "--Node", "--noheader", "--noconvert", &format];
        let output = self.run("sinfo", &options)?;
        let rows = delimiter.rows::<N>(&output).context("sinfo")?;
        Ok(rows.into_iter().map(|row| row.map(str::to_owned)).collect())
    }
}

/// The GPUs in `gpu:a100:2(S:0-1),gpu:1,mps:100`.
pub(crate) fn gpus(gres: &str) -> u32 {
    let amounts = gres
        .split(',')
        .filter_map(|item| item.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next());
    amounts.filter_map(|amount| amount.parse::<u32>().ok()).sum()
}

fn leaf_groups(topology: &str) -> impl Iterator<Item = (&str, &str)> {
    topology.lines().filter_map(|line| {
        let value = |key: &str| line.split_whitespace().find_map(|pair| pair.strip_prefix(key));
        let name =
            value("BlockName=").or(value("SwitchName=").filter(|_| value("Level=") == Some("0")))?;
        Some((name, value("Nodes=").filter(|nodes| !values::is_blank(nodes))?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_every_type_are_added_up() {
        assert_eq!(["gpu:a100:2(S:0,1),gpu:1,mps:100", "(null)"].map(gpus), [3, 0]);
    }

    #[test]
    fn a_node_belongs_to_its_leaf_switch_and_not_the_spine() {
        let topology = "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]\n\
                        SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[1-2]\n";
        assert_eq!(leaf_groups(topology).collect::<Vec<_>>(), [("s1", "n[1-2]")]);
    }
}
