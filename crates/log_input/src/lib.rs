//! Log lines in: from saved files, followed files and syslog, in the layouts that clusters write.

mod clock;
mod config;
mod counts;
mod follow;
mod inlet;
mod layout;
mod line;
mod listen;
mod saved;
mod sources;
mod split;
mod syslog;
mod words;

pub use config::{Config, FollowedFile};
pub use counts::Counts;
pub use inlet::{Arrival, Stream};
pub use layout::Layout;
pub use line::Line;
pub use saved::{Options, read, read_from};
