//! Starts the live sources that a config names.

use anyhow::Result;

use crate::{config::Config, follow, inlet::Stream, listen};

impl Stream {
    /// Starts the sources' threads, which last as long as the process.
    pub fn open(config: &Config) -> Result<Stream> {
        let stream = Stream::new(config.lines_per_second);
        listen::start(config, stream.inlet())?;
        follow::start(&config.files, stream.inlet());
        Ok(stream)
    }
}
