//! Whether a command is aimed at another cluster, of which this one's agent knows nothing.

use std::{env, fs};

use crate::options::Options;

/// The second is where a configless cluster keeps its copy.
const USUAL_CONFS: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

/// `allocated_on` is the cluster of the allocation that srun runs in, which `salloc -M` may have made.
pub fn is_elsewhere(options: &Options, allocated_on: Option<&str>) -> bool {
    let own_name = || {
        let paths = env::var("SLURM_CONF").into_iter().chain(USUAL_CONFS.map(Into::into));
        name_in(&paths.filter_map(|path| fs::read_to_string(path).ok()).next()?)
    };
    names_another(options, allocated_on, own_name)
}

fn names_another(
    options: &Options,
    allocated_on: Option<&str>,
    own_name: impl Fn() -> Option<String>,
) -> bool {
    match options.get("clusters").filter(|list| !list.is_empty()) {
        // Of several, Slurm picks one later.
        Some(list) => own_name().is_none_or(|own| !own.eq_ignore_ascii_case(list)),
        None => allocated_on
            .is_some_and(|name| own_name().is_some_and(|own| !own.eq_ignore_ascii_case(name))),
    }
}

fn name_in(conf: &str) -> Option<String> {
    conf.lines().rev().find_map(|line| {
        let (key, value) = line.split('#').next()?.split_once('=')?;
        key.trim().eq_ignore_ascii_case("ClusterName").then(|| value.trim().replace('"', ""))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Command;

    const CONF: &str = "#ClusterName=old\nSlurmUser=slurm\n clustername = Here # ours\n";

    fn is_passed(command: Command, line: &str, variable: (&str, &str)) -> bool {
        let lookup = |name: &str| (name == variable.0).then(|| variable.1.to_owned());
        let options = Options::from_variables(command, lookup)
            .overridden_by(Options::parse(command, &shlex::split(line).unwrap()).0);
        names_another(&options, lookup("SLURM_CLUSTER_NAME").as_deref(), || name_in(CONF))
    }

    #[test]
    fn work_for_another_cluster_is_not_judged_however_that_is_said() {
        for command in [Command::Sbatch, Command::Salloc, Command::Srun] {
            for line in ["-M other", "-Mall", "--clusters=here,other", "--cluster other"] {
                assert!(is_passed(command, line, ("", "")), "{line}");
            }
            assert!(is_passed(command, "", ("SLURM_CLUSTERS", "other")));
            for line in ["-M here", "--cluster-constraint=x -Mhere"] {
                assert!(!is_passed(command, line, ("SLURM_CLUSTERS", "other")), "{line}");
            }
            assert!(!is_passed(command, "job -M other", ("SLURM_CLUSTERS", "")));
        }
        assert!(is_passed(Command::Sbatch, "", ("SBATCH_CLUSTERS", "other")));
        assert!(is_passed(Command::Salloc, "", ("SALLOC_CLUSTERS", "other")));
        assert!(is_passed(Command::Srun, "", ("SLURM_CLUSTER_NAME", "other")));
        assert!(!is_passed(Command::Srun, "", ("SLURM_CLUSTER_NAME", "here")));
    }

    #[test]
    fn where_its_own_name_is_unknown_only_work_that_names_no_cluster_is_judged() {
        let named = Options::parse(Command::Srun, &["-Mhere".into()]).0;
        assert!(names_another(&named, None, || None));
        assert!(!names_another(&Options::default(), Some("here"), || None));
    }
}
