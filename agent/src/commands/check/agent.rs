//! The agent's own parts: its store, its models, munge, its address and its mail.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use nix::unistd::{AccessFlags, access, geteuid};
use scull_history_model::StaticModel;
use scull_store::{Policy, Store};

use super::finding::{Finding, Status};
use crate::{
    agent_status::Snapshot,
    context::Context,
    detectors,
    notify::Notifier,
    user_commands::{Command, Request, remote},
};

pub fn check_store(context: &Context) -> Result<Option<Finding>> {
    let folder = context.state_dir.display();
    if !context.state_dir.exists() {
        let whole = std::path::absolute(&context.state_dir)?;
        let nearest = whole.ancestors().find(|it| it.exists()).unwrap_or(&whole);
        let made = access(nearest, AccessFlags::W_OK)
            .map(|()| format!("{folder} will be made when it is first needed"))
            .with_context(|| format!("{folder} is not there, and this user can't make it"));
        let fix = "start the service, which makes it; or as root, `install -d -m 700 -o USER` it";
        return Ok(Some(Finding::of(made, Status::Failed, fix)));
    }
    if Store::is_disk_full(&context.state_dir) {
        let full = anyhow!("the disk of {folder} is full, so no job is judged or stopped");
        return Ok(Some(Finding::of(Err(full), Status::Failed, "free some space")));
    }
    let verified = Store::open(&context.state_dir)
        .and_then(|store| store.verify())
        .map(|()| format!("{folder} is undamaged"));
    let fix = "run this as the agent's user; if it is damaged, move scull.db aside and `scull import` again";
    let mut finding = Finding::of(verified, Status::Failed, fix);
    if Store::is_public(&context.state_dir) {
        finding.warn(
            "anyone can read it, and it holds every user's jobs and stacks",
            &format!("chmod 700 {folder}"),
        );
    }
    Ok(Some(finding))
}

pub fn check_models(context: &Context) -> Result<Option<Finding>> {
    let load = || {
        let all = detectors::of_site(&context.config, &context.state_dir)?;
        let dynamic =
            all.iter().map(|it| detectors::title(&*it.scorer)).collect::<Vec<_>>().join(", ");
        let Ok(store) = Store::open_existing(&context.state_dir) else {
            return Ok(format!("dynamic: {dynamic}"));
        };
        let active = store.load_active::<StaticModel>(Policy::Static)?;
        let active = active.map_or("none".to_owned(), |(name, _)| name);
        Ok(format!("static: {active}; dynamic: {dynamic}"))
    };
    Ok(Some(Finding::of(
        load(),
        Status::Failed,
        "train it again, `scull rollback`, or fix dynamic.model",
    )))
}

/// Says nothing where the models can't be loaded, which their own check reports.
pub fn check_stops(context: &Context) -> Result<Option<Finding>> {
    let (config, store) = (&context.config, Store::open_existing(&context.state_dir).ok());
    let Some(all) =
        detectors::of_site(config, &context.state_dir).ok().filter(|_| config.enforces())
    else {
        return Ok(None);
    };
    let model = store.and_then(|store| store.load_active(Policy::Static).ok()?);
    let can_stop = match detectors::why_nothing_can_stop(config, &all, model.as_ref()) {
        None => Ok("enforce mode can stop jobs".to_owned()),
        Some(why) => Err(anyhow!("enforce mode can stop no job: {why}")),
    };
    Ok(Some(Finding::of(
        can_stop,
        Status::Warning,
        "fix what that names, set progress.stop = true, or train a model on this site's jobs",
    )))
}

pub fn check_reload(context: &Context) -> Result<Option<Finding>> {
    let snapshot =
        Store::open_existing(&context.state_dir).and_then(|store| Snapshot::load(&store));
    let refusal = snapshot.ok().filter(Snapshot::is_fresh).and_then(|it| it.reload_refused);
    Ok(refusal.map(|why| {
        let refused =
            anyhow!("the agent refused its last reload, and runs on its old config: {why}");
        Finding::of(
            Err(refused),
            Status::Warning,
            "fix that and send SIGHUP again, or restart the agent",
        )
    }))
}

pub fn check_munge(context: &Context) -> Result<Option<Finding>> {
    let (munge, deadline) = (context.config.munge(), Instant::now() + Duration::from_secs(5));
    let round_trip = |_| {
        let opened = munge
            .seal(b"check", geteuid().as_raw(), deadline)
            .and_then(|sealed| munge.open(&sealed, deadline));
        Finding::of(
            opened.map(|_| "munged answers".to_owned()),
            Status::Failed,
            "start munged, or name its socket in munge_socket",
        )
    };
    Ok(context.config.listen().map(round_trip))
}

pub fn check_running(context: &Context) -> Result<Option<Finding>> {
    let reach = || {
        let Some(address) = &context.config.access.agent else {
            let snapshot = Snapshot::load(&Store::open_existing(&context.state_dir)?)?;
            ensure!(snapshot.is_fresh(), "it isn't running");
            return Ok("it is running; users' commands need access.agent to reach it".to_owned());
        };
        remote::ask(&context.config, address, &Request { command: Command::Status, json: true })?
            .map_err(anyhow::Error::msg)?;
        Ok(format!("it answers at {address}"))
    };
    Ok(Some(Finding::of(
        reach(),
        Status::Warning,
        "start `scull agent`, and check access.agent and access.agent_user",
    )))
}

pub fn check_email(context: &Context) -> Result<Option<Finding>> {
    let notifier = Notifier::open(&context.config)?;
    let probe = || {
        notifier.mailer.as_ref().map(|mailer| mailer.probe()).transpose()?;
        notifier.webhook.as_ref().map(|webhook| webhook.probe()).transpose()?;
        Ok("the mail server or webhook answers".to_owned())
    };
    if context.config.hold.enabled && !notifier.is_set_up() {
        let mut finding = Finding::default();
        finding.warn(
            "an owner whose jobs are held is told only if another of their jobs runs",
            "set [mail] or [webhook]",
        );
        return Ok(Some(finding));
    }
    Ok(notifier.is_set_up().then(|| {
        Finding::of(
            probe(),
            Status::Failed,
            "check the one that is named: mail.server and mail.port, or webhook.url",
        )
    }))
}
