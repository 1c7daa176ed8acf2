//! What is said, whichever way it goes.

use serde::Serialize;

/// Why an email is sent. Each kind has a template of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A running job will be stopped.
    Notice,
    /// A job or step was stopped before it ran.
    Stopped,
    /// A running job looks likely to fail, and is left to run.
    Warning,
    /// For the admin.
    #[default]
    Alert,
    /// A job's node has degraded, or the job is held for better ones.
    Nodes,
    /// The admin's weekly summary.
    Digest,
    /// Like jobs keep failing, and the queued ones are held or may fail too.
    Hold,
    /// A job that scull cut short has ended COMPLETED, and the jobs that depend on it are held.
    Dependents,
    /// One user's wasted hours, which an admin sends.
    Waste,
    /// A running job is heading for trouble that its owner can still avoid.
    Trouble,
}

/// An email. The webhook gets these fields as JSON, and a template names them in braces.
#[derive(Debug, Clone, Default, Serialize)]
#[allow(missing_docs)]
pub struct Email {
    pub kind: Kind,
    pub job: String,
    pub user: String,
    pub name: String,
    pub reason: String,
    /// All that the job's output is told, with the command that keeps it running.
    pub message: String,
    pub action: String,
    pub deadline: String,
    pub dependents: Vec<String>,
}

impl Email {
    pub(crate) fn field(&self, name: &str) -> Option<String> {
        let text = match name {
            "job" => &self.job,
            "user" => &self.user,
            "name" => &self.name,
            "reason" => &self.reason,
            "message" => &self.message,
            "action" => &self.action,
            "deadline" => &self.deadline,
            "dependents" if self.dependents.is_empty() => "no other job",
            "dependents" => &self.dependents.join(", "),
            _ => return None,
        };
        Some(text.to_owned())
    }
}
