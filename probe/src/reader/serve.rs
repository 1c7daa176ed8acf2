//! A reader's life: it gives up its rights, takes its limits, and answers until the probe hangs up.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    process,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::{
        prctl,
        resource::{Resource, setrlimit},
        signal::Signal,
    },
    unistd::{Gid, Uid, geteuid, setgroups, setresgid, setresuid},
};
use scull_stacks::{AddressSpace, Files};

use super::{ARGUMENT, Owner, Request, examine::examine, launch, output, receive, send};

const MOST_MEMORY_BYTES: u64 = 256 << 20;
const MOST_CPU_S: u64 = 30;

/// If this process was started as a reader, it serves as one and exits. Call it first in `main`.
pub fn serve_if_reader() {
    if std::env::args_os().skip(1).eq([ARGUMENT]) {
        process::exit(i32::from(serve().is_err()));
    }
}

fn serve() -> Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    confine(&receive(&socket, u32::MAX, None)?.0)?;
    let mut libraries = Files::default();
    while let Ok((request, files)) = receive(&socket, u32::MAX, None) {
        match request {
            Request::Launch { command, program } => {
                let files = <[_; 4]>::try_from(files).ok().context("files are missing")?;
                send(&socket, &launch::read(&command, &program, &files), &[])?;
            }
            Request::Output { bytes, known } => {
                let file = files.first().context("the file is missing")?;
                send(&socket, &output::compare(file, bytes, known), &[])?;
            }
            Request::Gpus { since_us } => {
                send(&socket, &crate::gpu::ask_nvml(since_us), &[])?;
            }
            Request::Examine(request) => {
                let [memory, pagemap, root, program, schedstat] =
                    <[_; 5]>::try_from(files).ok().context("files are missing")?;
                let space = AddressSpace::new(memory, [root, program], &request.maps);
                send(
                    &socket,
                    &examine(*request, &space, [&pagemap, &schedstat], &mut libraries)?,
                    &[],
                )?;
            }
        }
    }
    Ok(())
}

fn confine(owner: &Owner) -> Result<()> {
    let limits = [
        (Resource::RLIMIT_DATA, MOST_MEMORY_BYTES),
        (Resource::RLIMIT_CPU, MOST_CPU_S),
        (Resource::RLIMIT_CORE, 0),
    ];
    for (resource, most) in limits {
        // It fails only where a tighter limit is in force.
        setrlimit(resource, most, most).ok();
    }
    // If the probe's memory runs out, the kernel ends a reader and not the probe.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    if geteuid().is_root() {
        let (uid, gid) = (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
        setgroups(&owner.groups.iter().map(|&id| Gid::from_raw(id)).collect::<Vec<_>>())?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
    }
    ensure!(geteuid().as_raw() == owner.uid, "the process is another user's");
    // A change of user resets the first two.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_dumpable(false)?;
    prctl::set_no_new_privs()?;
    Ok(prctl::set_name(c"scull-reader")?)
}
