//! From bytes to text: unpacked, decoded, and within a limit.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use itertools::Either;

/// The most that one file of text may hold.
pub const LARGEST_TEXT: MiB = MiB(1024);

/// The same bytes, or what they hold if they are gzipped.
pub fn unpacked(mut input: impl Read) -> io::Result<impl Read> {
    let mut start = Vec::new();
    input.by_ref().take(2).read_to_end(&mut start)?;
    let is_gzip = start == [0x1f, 0x8b];
    let input = BufReader::new(io::Cursor::new(start).chain(input));
    Ok(if is_gzip { Either::Left(MultiGzDecoder::new(input)) } else { Either::Right(input) })
}

/// Unpacked, and turned into UTF-8 if a byte order mark names another encoding.
pub fn decoded(input: impl Read) -> io::Result<impl Read> {
    Ok(DecodeReaderBytesBuilder::new().strip_bom(true).build(unpacked(input)?))
}

/// All of a file's text, with plain line endings.
pub fn text_at(path: &Path) -> Result<String> {
    text_of(LARGEST_TEXT.open(path)?)
}

/// The same for a stream.
pub fn text_of(input: impl Read) -> Result<String> {
    let mut bytes = LARGEST_TEXT.read(decoded(input)?)?;
    make_endings_plain(&mut bytes);
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into()))
}

/// Turns each CRLF, and each carriage return that stands alone, into a line feed.
fn make_endings_plain(bytes: &mut Vec<u8>) {
    let Some(first) = memchr::memchr(b'\r', bytes) else { return };
    let (mut kept, mut at_return) = (first, first);
    while at_return < bytes.len() {
        bytes[at_return] = b'\n';
        let start = at_return + usize::from(bytes.get(at_return + 1) == Some(&b'\n'));
        at_return = memchr::memchr(b'\r', &bytes[start..]).map_or(bytes.len(), |at| start + at);
        bytes.copy_within(start..at_return, kept);
        kept += at_return - start;
    }
    bytes.truncate(kept);
}

/// The most that an input may hold.
#[derive(Debug, Clone, Copy)]
pub struct MiB(pub u64);

impl MiB {
    /// All of a stream.
    pub fn read(self, input: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        input.take((self.0 << 20) + 1).read_to_end(&mut bytes)?;
        self.admit(bytes.len() as u64).map(|()| bytes)
    }

    /// All of a file. One that is too large is refused unread.
    pub fn read_file(self, path: &Path) -> Result<Vec<u8>> {
        self.read(self.open(path)?)
    }

    fn open(self, path: &Path) -> Result<File> {
        let file = File::open(path)?;
        self.admit(file.metadata()?.len()).map(|()| file)
    }

    fn admit(self, bytes: u64) -> Result<()> {
        ensure!(bytes <= self.0 << 20, "it is larger than the limit of {} MiB", self.0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_kind_of_line_ending_becomes_a_line_feed(text in "[aé\r\n]{0,12}") {
            let expected = text.replace("\r\n", "\n").replace('\r', "\n");
            prop_assert_eq!(text_of(text.as_bytes()).unwrap(), expected);
        }
    }
}
