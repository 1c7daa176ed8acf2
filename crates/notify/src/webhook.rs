//! Posts each email as JSON.

use anyhow::{Context, Result};
use reqwest::{
    Url,
    blocking::{Client, Response},
    redirect::Policy,
};
use serde::Deserialize;

use crate::{Email, TIMEOUT};

/// The `[webhook]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    url: String,
}

/// A site's endpoint.
pub struct Webhook {
    url: Url,
    client: Client,
}

impl Webhook {
    /// Checks the config. Nothing is sent.
    pub fn open(config: &WebhookConfig) -> Result<Webhook> {
        let url = config.url.parse().context("webhook.url")?;
        let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build()?;
        Ok(Webhook { url, client })
    }

    /// Posts an email.
    pub fn send(&self, email: &Email) -> Result<()> {
        let response = self.client.post(self.url.clone()).json(email).send();
        outcome(response.and_then(Response::error_for_status))
    }

    /// Whether its server answers at all. No email is posted.
    pub fn probe(&self) -> Result<()> {
        outcome(self.client.head(self.url.clone()).send())
    }
}

fn outcome(response: reqwest::Result<Response>) -> Result<()> {
    // Such a URL often holds its own secret.
    response.map(drop).map_err(reqwest::Error::without_url).context("the webhook")
}
