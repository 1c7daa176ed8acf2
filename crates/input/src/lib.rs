//! What all readers of files share: bytes into text, text into fields, and fields into times.

mod blocks;
mod bytes;
pub mod cell;
mod clock;
mod rows;
mod split;
mod table;

pub use blocks::BLOCK_BYTES;
pub use bytes::{LARGEST_TEXT, MiB, TextReader, decoded, text_at, unpacked};
pub use clock::{Clock, DateOrder, Readings, UnknownDateOrder, epoch, parse_zone};
pub use rows::{Block, Row};
pub use split::{Fields, Splitter};
pub use table::{Column, Header, Table};
