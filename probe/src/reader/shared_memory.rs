//! The memory that a process shares or could share, and the devices that it maps.

use std::{
    cell::LazyCell, collections::HashMap, fs, ops::Range, os::unix::fs::DirEntryExt, path::Path,
};

use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use scull_progress::SharedMemory;
use scull_stacks::AddressSpace;

use super::MemoryId;
use crate::ends::device_name;

/// No more names than this are read in /dev/shm.
const MOST_NAMES: usize = 65_536;

#[derive(Default)]
pub struct SharedMaps {
    pub memory: Vec<SharedMemory>,
    /// For each of those, its file and whether the process can write to it.
    pub ids: Vec<(MemoryId, bool)>,
    pub devices: Vec<String>,
    /// Where each is mapped, in order.
    places: Vec<(Range<u64>, usize)>,
}

impl SharedMaps {
    pub fn of(space: &AddressSpace) -> SharedMaps {
        // `sem_open` maps a semaphore under a name that it then replaces.
        let in_shm = LazyCell::new(|| {
            let entries =
                fs::read_dir(space.path(Path::new("/dev/shm"))).into_iter().flatten().flatten();
            let named = entries
                .map(|entry| (entry.ino(), entry.file_name().to_string_lossy().into_owned()));
            named.take(MOST_NAMES).collect::<HashMap<_, _>>()
        });
        let (mut all, mut known) = (SharedMaps::default(), HashMap::new());
        for mapping in &space.mappings {
            let path = match &mapping.pathname {
                MMapPath::Path(path) => path,
                _ => Path::new(""),
            };
            let is_writable = mapping.perms.contains(MMPermissions::WRITE);
            let is_installed = !is_writable && path.starts_with("/usr");
            if let Some(device) = device_name(path) {
                all.devices.push(device);
            } else if mapping.perms.contains(MMPermissions::SHARED) && !is_installed {
                let id = (mapping.dev, mapping.inode);
                let place = *known.entry(id).or_insert_with(|| {
                    let relinked =
                        path.starts_with("/dev/shm").then(|| in_shm.get(&mapping.inode)).flatten();
                    let (name, has_name) = relinked
                        .map_or_else(|| name_of(mapping, path), |name| (name.clone(), true));
                    all.memory.push(SharedMemory { name, has_name, ..SharedMemory::default() });
                    all.ids.push((id, false));
                    all.ids.len() - 1
                });
                all.ids[place].1 |= is_writable;
                all.places.push((mapping.address.0..mapping.address.1, place));
            }
        }
        all
    }

    /// Which of them holds this address.
    pub fn place_of(&self, address: u64) -> Option<usize> {
        let (range, place) =
            self.places.get(self.places.partition_point(|known| known.0.end <= address))?;
        range.contains(&address).then_some(*place)
    }
}

/// Its name, and whether that still exists.
fn name_of(mapping: &MemoryMap, path: &Path) -> (String, bool) {
    if let MMapPath::Vsys(key) = mapping.pathname {
        return (format!("with the System V key {key:#x}"), key != 0);
    }
    let last = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let file = last(path);
    let (name, has_name) =
        file.strip_suffix(" (deleted)").map_or((&*file, path.is_absolute()), |name| (name, false));
    // A file that is named only by a number is known by its folder.
    match path.parent().filter(|_| name.parse::<u64>().is_ok()) {
        Some(folder) => (format!("{}/{name}", last(folder)), has_name),
        None => (name.to_owned(), has_name),
    }
}
