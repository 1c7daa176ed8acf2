//! Makes large values fit in one message.

use std::io::{Read, Write};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde::{Serialize, de::DeserializeOwned};

/// The most that one packed value may unpack to.
const LARGEST: u64 = 32 << 20;

/// A value as compressed text.
pub fn pack(value: &impl Serialize) -> Result<String> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(value)?)?;
    Ok(STANDARD.encode(encoder.finish()?))
}

/// The value that [`pack`] was given.
pub fn unpack<T: DeserializeOwned>(packed: &str) -> Result<T> {
    let mut json = Vec::new();
    DeflateDecoder::new(&STANDARD.decode(packed)?[..]).take(LARGEST).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
