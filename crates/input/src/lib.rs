//! What all readers of files share: bytes into text, text into fields, and fields into times.

mod bytes;
pub mod cell;
mod clock;
mod column_clock;
mod header;
mod rows;
mod split;
mod table;

pub use bytes::{LARGEST_TEXT, MiB, decoded, text_at, text_of, unpacked};
pub use clock::{Clock, DateOrder, Readings, UnknownDateOrder, epoch, parse_zone};
pub use column_clock::ColumnClock;
pub use header::{Column, Header};
pub use rows::Row;
pub use split::{Fields, Splitter};
pub use table::Table;
