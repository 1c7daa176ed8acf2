//! A note for the helpdesk in a job's AdminComment, where other tools keep their data too.

use anyhow::{Context, Result};
use scull_cluster::JobId;
use serde_json::Value;

use crate::{Client, values};

impl Client {
    pub(crate) fn annotate(&self, job: &JobId, note: &str) -> Result<String> {
        let own = |[id, comment]: [&str; 2]| Ok((*job == id).then(|| comment.to_owned()));
        let listed = self.squeue(
            ["JobArrayID", "admin_comment"],
            &[&format!("--jobs={}", job.whole())],
            own,
        )?;
        let old = listed.first().with_context(|| format!("job {job} has left the queue"))?;
        let new = with_note(old, note).with_context(|| {
            format!("the AdminComment of job {job} is another tool's, and is left as it is")
        })?;
        self.run("scontrol", &["update", &format!("JobId={job}"), &format!("AdminComment={new}")])
    }
}

/// `None` where nothing can be added without harm.
fn with_note(old: &str, note: &str) -> Option<String> {
    // As Jobstats packs its figures, in `JS1:` and base64.
    let is_packed = old.len() > 40 && !old.contains(' ') || old.starts_with("JS1:");
    match serde_json::from_str(old) {
        _ if values::is_blank(old) => Some(format!("scull: {note}")),
        // As text, so that their numbers and order stay as they are.
        Ok(Value::Object(fields)) if !fields.is_empty() && !fields.contains_key("scull") => {
            Some(format!("{},\"scull\":{}}}", old.trim_end().strip_suffix('}')?, Value::from(note)))
        }
        Ok(Value::Object(mut fields)) => {
            fields.insert("scull".into(), note.into());
            Some(Value::Object(fields).to_string())
        }
        Ok(Value::Array(_)) => None,
        _ => (!is_packed).then(|| format!("{old}; scull: {note}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_added_to_json_stays_json_and_packed_data_is_left_alone() {
        let with = |old| with_note(old, "hung").unwrap_or("unchanged".into());
        assert_eq!(
            ["(null)", "ticket 12", r#"{"z":1.50}"#, "JS1:H4sIAA==", "[1]"].map(with),
            [
                "scull: hung",
                "ticket 12; scull: hung",
                r#"{"z":1.50,"scull":"hung"}"#,
                "unchanged",
                "unchanged"
            ]
        );
    }
}
