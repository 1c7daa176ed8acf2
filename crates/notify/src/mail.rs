//! Fills in a template, and hands the mail to the site's relay.

use std::{fs, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use lettre::{
    Address, Message, SmtpTransport, Transport,
    message::{Mailbox, header::ContentType},
};
use regex::{Captures, Regex};
use scull_cluster::printable;
use serde::Deserialize;

use crate::{Email, Kind, TIMEOUT};

/// In the order of [`Kind`].
const SHIPPED: [(&str, &str); 10] = [
    ("notice.txt", include_str!("../templates/notice.txt")),
    ("stopped.txt", include_str!("../templates/stopped.txt")),
    ("warning.txt", include_str!("../templates/warning.txt")),
    ("alert.txt", include_str!("../templates/alert.txt")),
    ("nodes.txt", include_str!("../templates/nodes.txt")),
    ("digest.txt", include_str!("../templates/digest.txt")),
    ("hold.txt", include_str!("../templates/hold.txt")),
    ("dependents.txt", include_str!("../templates/dependents.txt")),
    ("waste.txt", include_str!("../templates/waste.txt")),
    ("trouble.txt", include_str!("../templates/trouble.txt")),
];
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{(\w+)\}").expect("a constant pattern"));

/// The `[mail]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailConfig {
    server: String,
    port: Option<u16>,
    from: String,
    /// Mail for a user goes to their name at this domain.
    domain: String,
    admin: Option<String>,
    /// A folder whose templates take the place of the shipped ones.
    templates: Option<PathBuf>,
}

impl MailConfig {
    /// Whether alerts and digests have someone to go to.
    pub fn has_admin(&self) -> bool {
        self.admin.is_some()
    }
}

/// The way to a relay.
pub struct Mailer {
    transport: SmtpTransport,
    from: Mailbox,
    domain: String,
    admin: Option<Mailbox>,
    /// The subject and body of each kind.
    templates: Vec<(String, String)>,
}

impl Mailer {
    /// Checks the config and reads the templates. Nothing is sent.
    pub fn open(config: &MailConfig) -> Result<Mailer> {
        let folder = config.templates.as_ref();
        ensure!(folder.is_none_or(|it| it.is_dir()), "mail.templates is not a folder");
        let names = SHIPPED.map(|(name, _)| name);
        for entry in folder.into_iter().flat_map(fs::read_dir).flatten() {
            let file = entry?.file_name().to_string_lossy().into_owned();
            let is_known = !file.ends_with(".txt") || names.contains(&&*file);
            ensure!(is_known, "the mail template {file} is none of {}", names.join(", "));
        }
        let template = |(file, shipped): (&str, &str)| {
            let own = folder.map(|folder| folder.join(file)).filter(|path| path.exists());
            let read = || parse(&own.map_or_else(|| Ok(shipped.to_owned()), fs::read_to_string)?);
            read().with_context(|| format!("the mail template {file}"))
        };
        Address::new("user", &config.domain).context("mail.domain")?;
        Ok(Mailer {
            transport: SmtpTransport::builder_dangerous(&config.server)
                .port(config.port.unwrap_or(25))
                .timeout(Some(TIMEOUT))
                .build(),
            from: config.from.parse().context("mail.from")?,
            domain: config.domain.clone(),
            admin: config.admin.as_deref().map(str::parse).transpose().context("mail.admin")?,
            templates: SHIPPED.into_iter().map(template).collect::<Result<_>>()?,
        })
    }

    /// Sends an email to its user, or an alert to the admin if the config names one.
    pub fn send(&self, email: &Email) -> Result<()> {
        if let Some(message) = self.compose(email)? {
            self.transport.send(&message).context("the mail server")?;
        }
        Ok(())
    }

    /// Whether the relay answers.
    pub fn probe(&self) -> Result<()> {
        let answers = self.transport.test_connection().context("the mail server")?;
        ensure!(answers, "the mail server doesn't answer");
        Ok(())
    }

    fn compose(&self, email: &Email) -> Result<Option<Message>> {
        let to = match (email.kind, &self.admin) {
            (Kind::Alert | Kind::Digest, None) => return Ok(None),
            (Kind::Alert | Kind::Digest, Some(admin)) => admin.clone(),
            _ => Address::new(&email.user, &self.domain).context("the user's address")?.into(),
        };
        // In one pass, so that braces in a job's name stay as they are.
        let value = |found: &Captures<'_>| match email.field(&found[1]).unwrap_or_default() {
            lines if &found[1] == "message" => lines.lines().map(printable).join("\n"),
            text => printable(&text),
        };
        let fill = |template: &str| FIELD.replace_all(template, value).into_owned();
        let (subject, body) = &self.templates[email.kind as usize];
        let subject = fill(subject).replace('\n', " ");
        let headers = Message::builder().from(self.from.clone()).to(to).subject(subject);
        Ok(Some(headers.header(ContentType::TEXT_PLAIN).body(fill(body))?))
    }
}

fn parse(template: &str) -> Result<(String, String)> {
    for found in FIELD.captures_iter(template) {
        ensure!(Email::default().field(&found[1]).is_some(), "{} is not a field", &found[0]);
    }
    let (first, body) = template.split_once('\n').unwrap_or((template, ""));
    let subject =
        first.strip_prefix("Subject:").context("its first line must begin with \"Subject:\"")?;
    Ok((subject.trim().to_owned(), body.trim_start().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mailer(template: &str) -> Result<Mailer> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notice.txt"), template).unwrap();
        let [server, from, domain] =
            ["localhost", "scull@example.org", "example.org"].map(str::to_owned);
        Mailer::open(&MailConfig {
            server,
            port: None,
            from,
            domain,
            admin: None,
            templates: Some(folder.path().into()),
        })
    }

    #[test]
    fn a_jobs_name_adds_no_header_and_fills_no_field() {
        let email = Email {
            kind: Kind::Notice,
            user: "alice".into(),
            name: "x\r\nBcc: b@example.org {user}".into(),
            ..Email::default()
        };
        let message =
            mailer("Subject: {name}\n\nHello {user}").unwrap().compose(&email).unwrap().unwrap();
        assert_eq!(message.headers().get_raw("Subject"), Some(r"x\r\nBcc: b@example.org {user}"));
        assert_eq!(message.envelope().to(), ["alice@example.org".parse().unwrap()]);
        assert!(message.formatted().ends_with(b"Hello alice"));
    }

    #[test]
    fn a_template_with_a_wrong_field_is_refused_by_name() {
        let error = format!("{:#}", mailer("Subject: {jobid}\n").err().unwrap());
        assert_eq!(error, "the mail template notice.txt: {jobid} is not a field");
    }
}
