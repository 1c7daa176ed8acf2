//! A real SMTP server, which files what it gets.

use std::{fs, net::TcpStream};

use scull_protocol::ReservedPort;

use crate::{Cluster, wait_until};

/// aiosmtpd, in a cluster. It ends with its test.
pub struct MailServer<'a> {
    cluster: &'a Cluster,
    port: u16,
}

impl<'a> MailServer<'a> {
    /// Starts one on a free port.
    pub fn start(cluster: &'a Cluster) -> MailServer<'a> {
        let port = ReservedPort::new().unwrap();
        let address = port.address;
        cluster.spawn(
            "root",
            &format!(
                "/usr/bin/python3 -m aiosmtpd -n -l {address} -c aiosmtpd.handlers.Mailbox home/scratch/mail"
            ),
        );
        wait_until("the mail server", || TcpStream::connect(address).is_ok());
        MailServer { cluster, port: address.port() }
    }

    /// The line of the agent's config that names it.
    pub fn settings(&self) -> String {
        format!(
            r#"mail = {{ server = "127.0.0.1", port = {}, from = "scull@example.org", domain = "example.org" }}"#,
            self.port
        )
    }

    /// Each mail so far, with its long lines joined again.
    pub fn received(&self) -> Vec<String> {
        let files = fs::read_dir(self.cluster.path("home/scratch/mail/new")).unwrap();
        files
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap().replace("=\n", ""))
            .collect()
    }
}
