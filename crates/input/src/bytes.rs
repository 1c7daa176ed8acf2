//! From bytes to text: unpacked, decoded, and within a limit.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Take},
    path::Path,
};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use itertools::Either;

/// The most that one file of text may hold.
pub const LARGEST_TEXT: MiB = MiB(1024);
const USUAL_LINE: usize = 1024;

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
    TextReader::open(path)?.rest_after(String::new())
}

/// Reads text with plain line endings, up to the limit.
pub struct TextReader<'a> {
    input: Take<BufReader<Box<dyn Read + Send + 'a>>>,
}

impl<'a> TextReader<'a> {
    /// A file that is too large is refused unread.
    pub fn open(path: &Path) -> Result<Self> {
        TextReader::new(LARGEST_TEXT.open(path)?)
    }

    /// From a stream.
    pub fn new(input: impl Read + Send + 'a) -> Result<Self> {
        let input: Box<dyn Read + Send> = Box::new(decoded(input)?);
        Ok(TextReader { input: BufReader::new(input).take((LARGEST_TEXT.0 << 20) + 1) })
    }

    /// So many bytes, and on to the end of their last line. Empty at the end.
    pub fn lines(&mut self, least: usize) -> Result<String> {
        self.read(Vec::with_capacity(least + USUAL_LINE), least)
    }

    /// Some lines that were read from it, and all that is left.
    pub fn rest_after(&mut self, lines: String) -> Result<String> {
        self.read(lines.into_bytes(), usize::MAX)
    }

    fn read(&mut self, mut bytes: Vec<u8>, least: usize) -> Result<String> {
        self.input.by_ref().take(least as u64).read_to_end(&mut bytes)?;
        self.input.read_until(b'\n', &mut bytes)?;
        LARGEST_TEXT.admit((LARGEST_TEXT.0 << 20) + 1 - self.input.limit())?;
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into());
        Ok(with_plain_endings(text))
    }
}

fn with_plain_endings(text: String) -> String {
    let Some(first) = memchr::memchr(b'\r', text.as_bytes()) else { return text };
    let mut plain = String::with_capacity(text.len());
    plain += &text[..first];
    for part in text[first + 1..].split('\r') {
        plain.extend([if part.starts_with('\n') { "" } else { "\n" }, part]);
    }
    plain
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
