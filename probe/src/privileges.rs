//! What the probe gives up before it looks at anything.

use anyhow::Result;
use caps::{
    CapSet,
    Capability::{CAP_SETGID, CAP_SETUID, CAP_SYS_ADMIN},
};

use crate::sampler::can_sample;

/// Keeps this process from leaving a core file, which could hold other processes' memory.
pub fn forbid_core_dumps() -> Result<()> {
    Ok(nix::sys::prctl::set_dumpable(false)?)
}

/// Drops `CAP_SYS_ADMIN` for good, unless the kernel gives no samples without it, as Debian's
/// doesn't. Says whether it is kept. Call it before a thread is started.
pub fn drop_sys_admin() -> Result<bool> {
    let can_sample = || can_sample(nix::unistd::getpid().as_raw());
    let works_with = caps::has_cap(None, CapSet::Effective, CAP_SYS_ADMIN)? && can_sample();
    caps::drop(None, CapSet::Effective, CAP_SYS_ADMIN)?;
    let is_needed = works_with && !can_sample();
    match is_needed {
        true => caps::raise(None, CapSet::Effective, CAP_SYS_ADMIN)?,
        false => caps::drop(None, CapSet::Permitted, CAP_SYS_ADMIN)?,
    }
    Ok(is_needed)
}

/// Whether a reader could take the rights of a job's owner.
pub fn can_change_user() -> bool {
    [CAP_SETUID, CAP_SETGID]
        .into_iter()
        .all(|right| caps::has_cap(None, CapSet::Effective, right).unwrap_or(false))
}
