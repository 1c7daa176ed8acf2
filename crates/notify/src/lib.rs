//! Reaches people who aren't reading their job's output: by mail, and through a webhook.

mod email;
mod mail;
mod webhook;

use std::time::Duration;

pub use email::{Email, Kind};
pub use mail::{MailConfig, Mailer};
pub use webhook::{Webhook, WebhookConfig};

/// The agent waits for each email, since it must know that an owner was told.
const TIMEOUT: Duration = Duration::from_secs(5);
