//! A node's real rsyslog, set up as the manual says.

use std::fs;

use crate::{Cluster, repository, wait_until};

const KEY: &str = "0123456789abcdef0123456789abcdef";

/// It ends with its test.
pub struct Rsyslog<'a> {
    cluster: &'a Cluster,
    folder: String,
}

impl<'a> Rsyslog<'a> {
    /// The agent's settings for hearing it.
    pub fn settings(cluster: &Cluster) -> String {
        cluster.run("slurm", &format!("umask 077; echo {KEY} >syslog.key"));
        format!(
            r#"
            logs.intake.listen = "{}"
            logs.intake.allow = ["127.0.0.1"]
            logs.intake.key_file = "syslog.key"
            "#,
            cluster.setting("SPARE_ADDRESS")
        )
    }

    /// Starts one that sends RFC 5424 with the key, over `tcp` or `udp`.
    pub fn start(cluster: &'a Cluster, node: &str, protocol: &str) -> Rsyslog<'a> {
        let address = cluster.setting("SPARE_ADDRESS");
        let (host, port) = address.split_once(':').unwrap();
        let manual = fs::read_to_string(repository().join("docs/examples/rsyslog.conf")).unwrap();
        let manual = (manual.replace("10.0.0.1", host).replace("7451", port))
            .replace("\"tcp\"", &format!("{protocol:?}"))
            .replace("SITE_KEY", KEY);
        Rsyslog::with_rules(cluster, node, &manual)
    }

    /// Starts one that forwards as it does out of the box: RFC 3164 over TCP, with no key.
    pub fn start_plain(cluster: &'a Cluster, node: &str) -> Rsyslog<'a> {
        Rsyslog::with_rules(cluster, node, &format!("*.* @@{}\n", cluster.setting("SPARE_ADDRESS")))
    }

    /// A pipe stands in for the kernel's buffer, which all of the nodes would share with the machine.
    fn with_rules(cluster: &'a Cluster, node: &str, rules: &str) -> Rsyslog<'a> {
        let folder = cluster.path(&format!("home/scratch/rsyslog-{node}")).display().to_string();
        let inputs = format!(
            r#"global(localHostname="{node}")
            module(load="imklog" logPath="{folder}/kernel")
            module(load="imuxsock" sysSock.name="{folder}/socket")"#
        );
        cluster.write(&format!("etc/rsyslog-{node}.conf"), &format!("{inputs}\n{rules}"));
        cluster.run("root", &format!("mkdir {folder}; mkfifo -m 600 {folder}/kernel"));
        // It holds the pipe open itself, so that it never reads an end.
        let start = format!("/usr/sbin/rsyslogd -n -i {folder}/pid -f etc/rsyslog-{node}.conf");
        cluster.spawn("root", &format!("{start} 7<>{folder}/kernel"));
        wait_until("rsyslog to start", || fs::exists(format!("{folder}/socket")).unwrap());
        Rsyslog { cluster, folder }
    }

    /// Has the node's kernel write these lines.
    pub fn kernel_says(&self, lines: &[&str]) {
        let text: String = lines.iter().map(|line| format!("<3>[ 812.345678] {line}\n")).collect();
        fs::write(format!("{}/kernel", self.folder), text).unwrap();
    }

    /// Has a user write them under the kernel's name.
    pub fn user_says(&self, user: &str, lines: &[&str]) {
        self.cluster.write(&format!("home/{user}/lines"), &lines.join("\n"));
        let logger = format!("logger -u {}/socket -t kernel -p kern.err -f lines", self.folder);
        self.cluster.run(user, &logger);
    }
}
