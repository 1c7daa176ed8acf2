//! Sends emails every way that the site has set up.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use log::{error, info, warn};
use scull_cluster::{Alert, printable};
use scull_notify::{Email, Mailer, Webhook};

use crate::config::Config;

/// A dead server would otherwise hold each email, and so the tick, for its whole timeout.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Notifier {
    pub mailer: Option<Mailer>,
    pub webhook: Option<Webhook>,
    failed_at: [Mutex<Option<Instant>>; 2],
}

impl Notifier {
    pub fn open(config: &Config) -> Result<Notifier> {
        Ok(Notifier {
            mailer: config.mail.as_ref().map(Mailer::open).transpose()?,
            webhook: config.webhook.as_ref().map(Webhook::open).transpose()?,
            failed_at: Default::default(),
        })
    }

    pub fn is_set_up(&self) -> bool {
        self.mailer.is_some() || self.webhook.is_some()
    }

    /// Whether it went out at least one way.
    pub fn send(&self, email: &Email) -> bool {
        let mailed =
            self.mailer.as_ref().is_some_and(|mailer| self.attempt(0, || mailer.send(email)));
        let posted =
            self.webhook.as_ref().is_some_and(|webhook| self.attempt(1, || webhook.send(email)));
        mailed || posted
    }

    /// Tells the admin, in the log too, and says whether an email went.
    pub fn alert(&self, headline: &str, advice: &str) -> bool {
        error!("{headline}. {advice}");
        self.send(&Email {
            reason: headline.to_owned(),
            message: format!("{headline}.\n{advice}"),
            ..Email::default()
        })
    }

    /// Says whether an email went.
    pub fn raise(&self, Alert { headline, advice }: &Alert) -> bool {
        if advice.is_none() {
            info!("{headline}");
        }
        advice.as_ref().is_some_and(|advice| self.alert(&printable(headline), advice))
    }

    fn attempt(&self, way: usize, send: impl FnOnce() -> Result<()>) -> bool {
        let failed_at = || self.failed_at[way].lock().unwrap_or_else(PoisonError::into_inner);
        if failed_at().is_some_and(|time| time.elapsed() < REST_AFTER_FAILURE) {
            return false;
        }
        let began = Instant::now();
        let Err(error) = send() else { return true };
        warn!("sending a message: {}", printable(&format!("{error:#}")));
        // A quick refusal, as of one bad address, costs the next email nothing.
        *failed_at() = (began.elapsed().as_secs() > 0).then(Instant::now);
        false
    }
}
