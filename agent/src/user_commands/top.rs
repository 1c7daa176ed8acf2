//! The rows of `scull top` that a caller may see, a page at a time.

use anyhow::{Result, ensure};
use scull_protocol::MOST_BODY_BYTES;
use scull_usage::Standing;

use super::session::{Output, Session};

/// About so many rows fit in one message.
const ROWS_A_PAGE: u32 = 1000;

impl Session<'_> {
    /// The text is packed rows, of which there are none past the end.
    pub(super) fn top(&self, skipped: u32) -> Result<Output> {
        ensure!(
            skipped > 0 || crate::agent_status::Snapshot::is_agent_up(self.store)?,
            "the agent seems to be down, or has yet to take its first look; see `scull status`"
        );
        let user = (!self.caller.is_admin).then_some(&*self.caller.name);
        let mut rows = self.store.running(user, skipped, ROWS_A_PAGE)?;
        for row in
            rows.iter_mut().filter(|row| user.is_some() && row.action == Some(Standing::Spared))
        {
            // An owner who knew that their job was spared could steer the estimate.
            row.action = Some(Standing::Warned);
        }
        loop {
            let packed = scull_progress::pack(&rows)?;
            if packed.len() + 100 <= MOST_BODY_BYTES {
                return Ok((serde_json::Value::Null, packed));
            }
            rows.truncate(rows.len() * 3 / 4);
        }
    }
}
