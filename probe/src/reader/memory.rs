//! What changes in a process's memory. Only pages that are in RAM and writable are read, so
//! nothing is paged in, and only hashes are kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    hash::BuildHasher,
    ops::Range,
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use scull_progress::{Changes, Page, Region};
use scull_stacks::AddressSpace;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    novelty::PageHistory,
    shared_memory::SharedMaps,
    words::{Clocks, Content, PythonTypes},
};
use crate::ends::device_name;

/// Memory is compared in pages of this size, though the kernel's own may be larger.
const PAGE: u64 = 4096;
/// What one look reads of a process, and at most of one mapping's start, where libraries keep their state.
const MOST_PAGES: u64 = 8192;
const MOST_OF_A_START: u64 = 2048;
/// The rest of a large mapping is read in so many runs of so many pages.
const RUNS: (u64, u64) = (64, 4);
/// No more pages than this are followed word by word.
const MOST_CHANGING: usize = 96;
/// A thread's stack ends within so many bytes of its own frames. Other memory may adjoin it.
const DEEPEST_STACK: u64 = 1 << 20;
/// An object that a library points to is taken to be so large.
const LIBRARY_OBJECT_BYTES: u64 = 768;
const READINGS: usize = 8;
/// How long those readings may take: of pages that change for the first time, and of any others.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(40), Duration::from_millis(1500));
const PRESENT: u64 = 1 << 63;

#[derive(Default, Serialize, Deserialize)]
pub struct MemoryHistory {
    /// For each page at the last look, the low half of its number and then its hash, sorted. The probe
    /// keeps these for every rank, so they take only eight bytes a page.
    hashes: ByteBuf,
    /// The pages that have changed since the first look.
    changing: BTreeMap<u64, PageHistory>,
    looks_with_new_pages: u32,
    looks: u32,
}

/// What a comparison needs to know of the process.
pub struct Subject<'a> {
    pub space: &'a AddressSpace,
    pub pagemap: &'a File,
    /// Each thread, and where the program's own frames begin in its stack.
    pub stacks: &'a [(u32, u64)],
    /// The `schedstat` of a thread that runs now, if one does.
    pub running: Option<&'a File>,
    /// The time since the last look.
    pub seconds: f64,
    /// It is `None` unless the process runs Python.
    pub python_types: Option<PythonTypes>,
    /// The addresses that a waiting library has been seen to work on.
    pub library_pointers: &'a BTreeSet<u64>,
}

impl MemoryHistory {
    /// What has changed since the last call. The changes in shared memory are noted in `shared`.
    pub fn compare(&mut self, subject: &Subject<'_>, shared: &mut SharedMaps) -> Option<Changes> {
        let now = hash_pages(subject.space, subject.pagemap)?;
        let packed = now.iter().map(|&(page, hash)| page << 32 | u64::from(hash as u32));
        let packed = packed.sorted_unstable().flat_map(u64::to_ne_bytes).collect_vec();
        let before = std::mem::replace(&mut self.hashes, packed.into());
        let before = before.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
        let before = before.collect_vec();
        self.looks += 1;
        let differs = |&&(page, hash): &&(u64, u64)| {
            let place = before.binary_search_by_key(&(page as u32), |known| (known >> 32) as u32);
            place.is_ok_and(|place| before[place] as u32 != hash as u32)
        };
        let mut changed = Vec::new();
        for &(page, _) in now.iter().filter(differs) {
            match shared.place_of(page * PAGE) {
                Some(place) => shared.memory[place].changed += 1,
                None => changed.extend(subject.region(page).map(|region| (page, region))),
            }
        }
        let added = if before.is_empty() { 0 } else { now.len().saturating_sub(before.len()) };
        let new = changed.iter().filter(|(page, _)| !self.changing.contains_key(page)).count();
        let pages = if added.max(changed.len()) > MOST_CHANGING {
            self.changing.clear();
            None
        } else {
            if self.changing.len() + new > 2 * MOST_CHANGING {
                self.changing.retain(|page, _| changed.iter().any(|known| known.0 == *page));
            }
            Some(self.follow(subject, &changed))
        };
        let (pages, moments) = pages.unzip();
        Some(Changes {
            looks: self.looks,
            moments: moments.unwrap_or(0),
            looks_with_new_pages: self.looks_with_new_pages,
            pages,
        })
    }

    /// The pages, and at how many moments they were read.
    fn follow(
        &mut self,
        subject: &Subject<'_>,
        changed: &[(u64, (Region, usize))],
    ) -> (Vec<Page>, u32) {
        let numbers = changed.iter().map(|(page, _)| *page).collect_vec();
        let has_advanced = |(page, (region, _)): &(u64, (Region, usize))| {
            region.is_programs() && self.changing.get(page).is_some_and(PageHistory::has_advanced)
        };
        let patience = match changed.iter().any(has_advanced) {
            true => PATIENCE.1,
            false if changed.iter().any(|(_, (region, _))| region.is_programs()) => PATIENCE.0,
            false => Duration::ZERO,
        };
        let readings = read_again_and_again(subject, &numbers, patience);
        let (clocks, mut has_new_page) = (Clocks::now(subject.seconds + 60.0), false);
        let mut follow = |(place, (page, (region, from))): (usize, &(u64, (Region, usize)))| {
            let readings = readings.iter().map(|pages| &pages[place][..]).collect_vec();
            // A page that changes all the time is a loop's, and one that stands still was left behind.
            has_new_page |= region.is_programs()
                && !self.changing.contains_key(page)
                && readings.iter().all_equal();
            let content = |place| {
                if place < *from {
                    Content::Librarys
                } else {
                    subject.content(*page, readings[0], place)
                }
            };
            let history =
                self.changing.entry(*page).or_insert_with(|| PageHistory::new(readings[0]));
            Page { region: region.clone(), ..history.advance(&readings, &clocks, content) }
        };
        let pages = changed.iter().enumerate().map(&mut follow).collect();
        self.looks_with_new_pages = if has_new_page { self.looks_with_new_pages + 1 } else { 0 };
        (pages, readings.len() as u32)
    }
}

impl Subject<'_> {
    /// What the word at this place of a page holds.
    fn content(&self, page: u64, words: &[u64], place: usize) -> Content {
        let address = page * PAGE + 8 * place as u64;
        if self
            .library_pointers
            .range(address.saturating_sub(LIBRARY_OBJECT_BYTES)..=address)
            .next()
            .is_some()
        {
            return Content::Librarys;
        }
        let is_number =
            self.python_types.as_ref().is_none_or(|types| types.has_number_at(words, place));
        match is_number && self.space.mapping_at(words[place]).is_none() {
            true => Content::Number,
            false => Content::Other,
        }
    }

    /// What a page is part of, and the place of its first word that counts. It is `None` for the
    /// part of a stack that only libraries use.
    fn region(&self, page: u64) -> Option<(Region, usize)> {
        let (address, mappings) = (page * PAGE, &self.space.mappings);
        let place = mappings.partition_point(|mapping| mapping.address.1 <= address);
        let (start, end) = mappings.get(place)?.address;
        let in_mapping = self.stacks.iter().filter(|stack| (start..end).contains(&stack.1));
        let is_main = mappings[place].pathname == MMapPath::Stack;
        let above = in_mapping.filter(|stack| is_main || address < stack.1 + DEEPEST_STACK);
        if let Some(&(thread, floor)) = above.min_by_key(|stack| stack.1) {
            let from = floor.saturating_sub(address) / 8;
            return (from < PAGE / 8).then_some((Region::Stack(thread), from as usize));
        }
        // The variables that start as zero follow their file, in a mapping with no name.
        let before = place.checked_sub(1).map(|before| &mappings[before]);
        let file = match &mappings[place].pathname {
            MMapPath::Anonymous if end - start <= DEEPEST_STACK => before.filter(|before| {
                before.address.1 == start && before.perms.contains(MMPermissions::WRITE)
            }),
            _ => mappings.get(place),
        };
        Some(match file.map(|file| &file.pathname) {
            Some(MMapPath::Path(path)) => {
                (Region::Variables(path.file_name()?.to_string_lossy().into_owned()), 0)
            }
            _ => (Region::Heap, 0),
        })
    }
}

/// The pages' words at several moments, between which the process has run. A process that waits
/// for a CPU stands still, and would seem to have only one state.
fn read_again_and_again(
    subject: &Subject<'_>,
    pages: &[u64],
    patience: Duration,
) -> Vec<Vec<Vec<u64>>> {
    let read = |&page: &u64| {
        let mut bytes = [0; PAGE as usize];
        subject.space.read(page * PAGE, &mut bytes);
        bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect_vec()
    };
    let (began, mut all) = (Instant::now(), vec![pages.iter().map(read).collect_vec()]);
    let Some(schedstat) = subject.running else { return all };
    let time_on_cpu = || {
        let mut text = [0; 64];
        schedstat.read_at(&mut text, 0).ok();
        text.into_iter().take_while(u8::is_ascii_digit).collect_vec()
    };
    let mut ran = time_on_cpu();
    while all.len() < READINGS && began.elapsed() < patience {
        thread::sleep(Duration::from_millis(2));
        if std::mem::replace(&mut ran, time_on_cpu()) != ran {
            all.push(pages.iter().map(read).collect());
        }
    }
    all
}

fn is_data(mapping: &&MemoryMap) -> bool {
    let is_device =
        matches!(&mapping.pathname, MMapPath::Path(path) if device_name(path).is_some());
    mapping.perms.contains(MMPermissions::READ | MMPermissions::WRITE) && !is_device
}

/// The first page and length of each run to read of a mapping, of whose start `quota` pages may be.
fn runs(first: u64, length: u64, quota: u64) -> Vec<(u64, u64)> {
    let (count, each) = (RUNS.0.min(quota / 8), RUNS.1);
    // A stack's busy end is its last.
    let end = quota / 8;
    let Some(middle) = length.checked_sub(quota + end).filter(|&it| it > count * each) else {
        return vec![(first, length)];
    };
    let spread = (0..count).map(|run| (first + quota + run * middle / count, each));
    [(first, quota)].into_iter().chain(spread).chain([(first + length - end, end)]).collect()
}

/// Those of these pages that are in RAM. The map has an entry for each of the kernel's own pages.
fn present_pages(pagemap: &File, pages: Range<u64>, kernel_page: u64) -> Option<Vec<u64>> {
    let each = kernel_page / PAGE;
    let first = pages.start / each;
    let mut entries = vec![0; 8 * (pages.end.div_ceil(each) - first) as usize];
    pagemap.read_exact_at(&mut entries, 8 * first).ok()?;
    let entry =
        |page: &u64| u64::from_ne_bytes(entries.as_chunks().0[(page / each - first) as usize]);
    Some(pages.filter(|page| entry(page) & PRESENT != 0).collect())
}

/// Each page's number and hash, sorted.
fn hash_pages(space: &AddressSpace, pagemap: &File) -> Option<Vec<(u64, u64)>> {
    let is_shared = |mapping: &MemoryMap| mapping.perms.contains(MMPermissions::SHARED);
    let length = |mapping: &MemoryMap| (mapping.address.1 - mapping.address.0) / PAGE;
    let mappings = space.mappings.iter().filter(is_data);
    let hasher = foldhash::fast::FixedState::default();
    let (mut all, mut buffer) = (Vec::new(), vec![0; 64 * PAGE as usize]);
    for mapping in mappings.sorted_by_key(|mapping| (!is_shared(mapping), length(mapping))) {
        let quota = (MOST_PAGES.saturating_sub(all.len() as u64) / 2).clamp(16, MOST_OF_A_START);
        for (first, length) in runs(mapping.address.0 / PAGE, length(mapping), quota) {
            let present = present_pages(pagemap, first..first + length, procfs::page_size())?;
            for pages in present.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(64)) {
                let bytes = &mut buffer[..pages.len() * PAGE as usize];
                let read = space.read(pages[0] * PAGE, bytes);
                let hashes =
                    bytes[..read].chunks_exact(PAGE as usize).map(|page| hasher.hash_one(page));
                all.extend(pages.iter().copied().zip(hashes));
            }
        }
    }
    all.sort_unstable();
    Some(all).filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_page_of_64_kib_stands_for_sixteen_small_ones() {
        let pagemap = tempfile::tempfile().unwrap();
        pagemap
            .write_all_at([0, PRESENT, 0, PRESENT].map(u64::to_ne_bytes).as_flattened(), 0)
            .unwrap();
        assert_eq!(present_pages(&pagemap, 1..4, 4096).unwrap(), [1, 3]);
        assert_eq!(present_pages(&pagemap, 30..50, 65_536).unwrap(), [30, 31, 48, 49]);
    }

    #[test]
    fn a_small_mapping_is_read_whole_and_a_large_one_at_both_ends_and_all_along() {
        assert_eq!(runs(100, 2000, 2048), [(100, 2000)]);
        let runs = runs(0, 1 << 20, 2048);
        assert_eq!([runs[0], runs[65]], [(0, 2048), ((1 << 20) - 256, 256)]);
        assert!(runs.iter().tuple_windows().all(|(a, b)| (a.0 + a.1..a.0 + 20_000).contains(&b.0)));
    }
}
