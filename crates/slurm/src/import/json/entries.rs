//! Walks `sacct --json` a step or a job at a time, since a year of it is many gigabytes.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufRead, Read},
};

use anyhow::{Context, Result, ensure};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Four times the longest script that Slurm takes by default.
const LARGEST_ENTRY_MIB: usize = 16;

pub(super) enum Entry {
    Step(Value),
    /// Without its steps, which came before it.
    Job {
        place: usize,
        job: Value,
    },
}

pub(super) fn read(
    mut input: impl BufRead,
    sink: &mut dyn FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let entry_bytes = &Cell::new(0);
    let mut walk = Walk { sink, entry_bytes, failure: None, found: false };
    // Exports may be concatenated.
    while skip_to_value(&mut input)? {
        entry_bytes.set(0);
        let mut json = serde_json::Deserializer::from_reader(Metered(&mut input, entry_bytes));
        let parsed = At(Depth::Export, &mut walk).deserialize(&mut json);
        ensure!(
            entry_bytes.get() <= LARGEST_ENTRY_MIB << 20,
            "one job or step in it is larger than the limit of {LARGEST_ENTRY_MIB} MiB"
        );
        walk.failure.take().map_or(parsed.context("it is not whole JSON from sacct"), Err)?;
    }
    ensure!(walk.found, "the JSON has no \"jobs\" list; is it from `sacct --json`?");
    Ok(())
}

fn skip_to_value(input: &mut impl BufRead) -> Result<bool> {
    while input.fill_buf()?.first().is_some_and(u8::is_ascii_whitespace) {
        input.consume(1);
    }
    Ok(!input.fill_buf()?.is_empty())
}

/// Counts what is read, and ends early once that is more than an entry may have.
struct Metered<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.set(self.1.get() + length);
        Ok(if self.1.get() > LARGEST_ENTRY_MIB << 20 { 0 } else { length })
    }
}

struct Walk<'a> {
    sink: &'a mut dyn FnMut(Entry) -> Result<()>,
    entry_bytes: &'a Cell<usize>,
    /// The sink's own error, which serde would turn into text.
    failure: Option<anyhow::Error>,
    found: bool,
}

impl Walk<'_> {
    fn hand_on<E: de::Error>(&mut self, entry: Entry) -> Result<(), E> {
        self.entry_bytes.set(0);
        self.failure = (self.sink)(entry).err();
        if self.failure.is_some() { Err(E::custom("stopped")) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Export,
    Jobs,
    Job { place: usize },
    Steps,
}

struct At<'w, 'a>(Depth, &'w mut Walk<'a>);

impl<'de> DeserializeSeed<'de> for At<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        match self.0 {
            Depth::Export | Depth::Job { .. } => json.deserialize_map(self),
            Depth::Jobs => json.deserialize_seq(self),
            Depth::Steps => json.deserialize_option(self),
        }
    }
}

impl<'de> Visitor<'de> for At<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Depth::Export => "an object with a list of jobs",
            Depth::Jobs => "a list of jobs",
            Depth::Job { .. } => "a job",
            Depth::Steps => "a list of steps",
        })
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (At(depth, walk), mut fields) = (self, Map::new());
        while let Some(key) = map.next_key::<String>()? {
            match (depth, key.as_str()) {
                (Depth::Export, "jobs") => map.next_value_seed(At(Depth::Jobs, walk))?,
                (Depth::Export, _) => _ = map.next_value::<IgnoredAny>()?,
                (_, "steps") => map.next_value_seed(At(Depth::Steps, walk))?,
                _ => _ = fields.insert(key, map.next_value()?),
            }
        }
        let Depth::Job { place } = depth else { return Ok(()) };
        walk.hand_on(Entry::Job { place, job: fields.into() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let At(depth, walk) = self;
        if depth == Depth::Steps {
            let of_job = walk.entry_bytes.get();
            while let Some(step) = list.next_element()? {
                walk.hand_on(Entry::Step(step))?;
            }
            walk.entry_bytes.set(of_job);
            return Ok(());
        }
        walk.found = true;
        let mut place = 1;
        while list.next_element_seed(At(Depth::Job { place }, walk))?.is_some() {
            place += 1;
        }
        Ok(())
    }
}
