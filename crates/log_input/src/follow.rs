//! Follows files from their ends, across rotation by renaming or by truncation.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
    thread,
    time::{Duration, Instant},
};

use log::warn;

use crate::{
    config::FollowedFile,
    inlet::{Inlet, clock_of_now},
    layout::Parser,
    split::{Framing, Splitter},
};

const POLL_EVERY: Duration = Duration::from_millis(200);
/// Its writer goes on writing to a renamed file until it is told.
const LINGER: Duration = Duration::from_secs(60);
/// So that one busy file doesn't hold up the others.
const MOST_BYTES_A_POLL: u64 = 1 << 20;
const HEAD_BYTES: usize = 64;

pub fn start(files: &[FollowedFile], inlet: &Inlet) {
    if files.is_empty() {
        return;
    }
    let (mut followers, inlet) =
        (files.iter().map(Follower::new).collect::<Vec<_>>(), inlet.clone());
    thread::spawn(move || {
        loop {
            let read: usize = followers.iter_mut().map(|follower| follower.poll(&inlet)).sum();
            if read < MOST_BYTES_A_POLL as usize {
                thread::sleep(POLL_EVERY);
            }
        }
    });
}

struct Follower {
    config: FollowedFile,
    parser: Parser,
    current: Option<Open>,
    rotated: Option<(Open, Instant)>,
    is_troubled: bool,
}

struct Open {
    file: File,
    splitter: Splitter,
    /// Its first bytes. Others there mean that it was emptied, even if it has since grown as long.
    head: Vec<u8>,
}

impl Open {
    fn new(file: File) -> Open {
        Open { file, splitter: Splitter::new(Framing::Followed), head: Vec::new() }
    }

    fn read(&mut self, take: &mut impl FnMut(Option<&[u8]>)) -> io::Result<usize> {
        let mut head = vec![0; HEAD_BYTES];
        let length = self.file.read_at(&mut head, 0)?;
        head.truncate(length);
        if !head.starts_with(&self.head)
            || self.file.metadata()?.len() < self.file.stream_position()?
        {
            self.splitter.finish(take);
            self.file.rewind()?;
        }
        self.head = head;
        let mut bytes = Vec::new();
        (&self.file).take(MOST_BYTES_A_POLL).read_to_end(&mut bytes)?;
        self.splitter.feed(&bytes, take);
        Ok(bytes.len())
    }
}

impl Follower {
    fn new(config: &FollowedFile) -> Follower {
        let at_end = |mut file: File| file.seek(SeekFrom::End(0)).map(|_| Open::new(file));
        let FollowedFile { path, layout, node, .. } = config;
        Follower {
            parser: Parser::of_file(path, *layout, node.as_deref(), clock_of_now()),
            current: File::open(path).and_then(at_end).ok(),
            config: config.clone(),
            rotated: None,
            is_troubled: false,
        }
    }

    /// How many bytes it read.
    fn poll(&mut self, inlet: &Inlet) -> usize {
        let read = self.read(inlet);
        let was_troubled = std::mem::replace(&mut self.is_troubled, read.is_err());
        if let (Err(error), false) = (&read, was_troubled) {
            warn!("following {}: {error}; it is tried again", self.config.path.display());
        }
        read.unwrap_or(0)
    }

    fn read(&mut self, inlet: &Inlet) -> io::Result<usize> {
        let Follower { config, parser, current, rotated, .. } = self;
        parser.clock = clock_of_now();
        let mut take = |line: Option<&[u8]>| inlet.offer(line, parser, |_| config.trusted);
        let mut read = 0;
        for open in rotated.iter_mut().map(|(open, _)| open).chain(current.as_mut()) {
            read += open.read(&mut take)?;
        }
        let named = fs::metadata(&config.path)?;
        let held = current.as_ref().map(|it| it.file.metadata()).transpose()?;
        let is_same = held.is_some_and(|it| (it.dev(), it.ino()) == (named.dev(), named.ino()));
        if let Some((mut old, _)) = rotated.take_if(|(_, at)| !is_same || at.elapsed() > LINGER) {
            old.splitter.finish(&mut take);
        }
        if !is_same {
            let new = Open::new(File::open(&config.path)?);
            *rotated = current.replace(new).map(|old| (old, Instant::now()));
        }
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::inlet::Stream;

    #[test]
    fn no_line_is_lost_or_repeated_across_either_kind_of_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let (path, old) = (folder.path().join("messages"), folder.path().join("messages.1"));
        let line = |message: &str| format!("2026-01-02T03:04:05Z n1 kernel: {message}\n");
        let append = |path, text: &str| {
            let mut file = File::options().create(true).append(true).open(path).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        };
        append(&path, &line("from before"));
        let config = FollowedFile { path: path.clone(), layout: None, node: None, trusted: false };
        let (mut follower, stream) = (Follower::new(&config), Stream::new(100));
        let mut news = || {
            (0..2).for_each(|_| _ = follower.poll(stream.inlet()));
            std::iter::from_fn(|| Some(stream.next(Duration::ZERO)?.message)).collect::<Vec<_>>()
        };

        append(&path, &(line("a") + line("half").trim_end()));
        assert_eq!(news(), ["a"]);
        append(&path, " whole\n");
        fs::rename(&path, &old).unwrap();
        assert_eq!(news(), ["half whole"]);
        append(&path, &line("b"));
        assert_eq!(news(), ["b"]);
        append(&old, &line("late"));
        assert_eq!(news(), ["late"]);
        fs::write(&path, line("emptied, and now longer")).unwrap();
        assert_eq!(news(), ["emptied, and now longer"]);
    }
}
