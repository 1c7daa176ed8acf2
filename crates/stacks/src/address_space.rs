//! A process's memory, and what is mapped where.

use std::{
    fs::File,
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use procfs::process::{MMPermissions, MMapPath, MemoryMap};

/// The kernel allows a process 65,530 mappings by default. Later ones than this are left out.
const MOST_MAPPINGS: usize = 1 << 17;
/// Reading a device's mapping calls its driver, which may block or disturb the device.
const DEVICES: [&str; 4] = ["/dev/", "/sys/", "/dmabuf", "anon_inode:"];
/// These look like devices, but are ordinary memory.
const NOT_DEVICES: [&str; 3] = ["/dev/shm/", "/dev/zero", "/dev/hugepages/"];

/// A process's memory, and what is mapped where.
pub struct AddressSpace {
    /// The mappings, in the order of their addresses.
    pub mappings: Vec<MemoryMap>,
    pub(crate) memory: Arc<File>,
    root: File,
    /// It still opens once the program has been deleted, or built again.
    pub(crate) program: File,
}

impl AddressSpace {
    /// `memory` is an open `/proc/PID/mem`. `root` and `program` are `/proc/PID/root` and
    /// `/proc/PID/exe`, opened with `O_PATH`. `maps` holds the bytes of `/proc/PID/maps`.
    pub fn new(memory: File, [root, program]: [File; 2], maps: &[u8]) -> AddressSpace {
        let lines = maps.split(|&byte| byte == b'\n').take(MOST_MAPPINGS);
        let mappings = lines.filter_map(|line| parse(&String::from_utf8_lossy(line))).collect();
        AddressSpace { mappings, memory: Arc::new(memory), root, program }
    }

    /// Gives how many bytes it could read. It never reads a device's mapping.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        let wanted_end = address.saturating_add(bytes.len() as u64);
        let mut end = address;
        while end < wanted_end {
            let Some(mapping) = self.mapping_at(end).filter(|mapping| is_memory(mapping)) else {
                break;
            };
            end = mapping.address.1.min(wanted_end);
        }
        match (end - address) as usize {
            0 => 0,
            length => self.memory.read_at(&mut bytes[..length], address).unwrap_or(0),
        }
    }

    /// Reads a mapping of a device, which the caller must know to be ordinary memory.
    pub fn read_device(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.memory.read_exact_at(bytes, address).ok()
    }

    pub(crate) fn array_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    /// The eight bytes at this address, as a number.
    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.array_at(address).map(u64::from_ne_bytes)
    }

    pub(crate) fn int_at(&self, address: u64) -> Option<i32> {
        self.array_at(address).map(i32::from_ne_bytes)
    }

    /// The mapping that holds this address.
    pub fn mapping_at(&self, address: u64) -> Option<&MemoryMap> {
        let place = self.mappings.partition_point(|mapping| mapping.address.1 <= address);
        let holds =
            |mapping: &&MemoryMap| (mapping.address.0..mapping.address.1).contains(&address);
        self.mappings.get(place).filter(holds)
    }

    pub(crate) fn code_at(&self, address: u64) -> Option<&MemoryMap> {
        self.mapping_at(address).filter(|mapping| mapping.perms.contains(MMPermissions::EXECUTE))
    }

    /// The name of the file whose code is there, or "[vdso]", or "generated code".
    pub fn library_at(&self, address: u64) -> &str {
        match self.code_at(address).map(|mapping| &mapping.pathname) {
            Some(MMapPath::Path(path)) => {
                let name = path.file_name().and_then(|name| name.to_str()).unwrap_or("?");
                name.strip_suffix(" (deleted)").unwrap_or(name)
            }
            Some(MMapPath::Vdso) => "[vdso]",
            _ => "generated code",
        }
    }

    /// A path that reaches the file that the process knows as `inside`, in a container too.
    pub fn path(&self, inside: &Path) -> PathBuf {
        path_of(&self.root).join(inside.strip_prefix("/").unwrap_or(inside))
    }
}

/// A path that reaches a file that is already open.
pub(crate) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Whether it is ordinary memory or an ordinary file, and not a device.
pub(crate) fn is_memory(mapping: &MemoryMap) -> bool {
    let MMapPath::Path(path) = &mapping.pathname else { return true };
    let begins = |prefix: &&str| path.as_os_str().as_encoded_bytes().starts_with(prefix.as_bytes());
    !DEVICES.iter().any(begins) || NOT_DEVICES.iter().any(begins)
}

/// procfs's own parser gives up on all lines if one file's name is not UTF-8.
fn parse(line: &str) -> Option<MemoryMap> {
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let (perms, offset) = (fields.next()?.parse().ok()?, hex(fields.next()?)?);
    let (major, minor) = fields.next()?.split_once(':')?;
    let inode = fields.next()?.parse().ok()?;
    let name = fields.next().unwrap_or("").trim();
    // procfs panics at a file that is named like a System V segment but has no key.
    let lacks_key = name.starts_with("/SYSV") && name.get(5..13).is_none();
    let pathname = if lacks_key { None } else { MMapPath::from(name).ok() };
    Some(MemoryMap {
        address: (hex(start)?, hex(end)?),
        perms,
        offset,
        dev: (hex(major)? as i32, hex(minor)? as i32),
        inode,
        pathname: pathname.unwrap_or_else(|| MMapPath::Path(name.into())),
        extension: Default::default(),
    })
}
