//! A series in about a byte a reading, for keeping.
//!
//! After a version byte, everything is a LEB128 number: the kind (not in version 1), the ticks,
//! the nodes, then each node's
//! name (its length and bytes) and readings. A reading is rounded on a logarithmic scale, so that
//! watts, CPU load and GPU use all keep the same precision, and stored as the change from the last.

use anyhow::{Context, Result, ensure};

use super::{PowerSeries, SeriesKind};

const VERSION: u8 = 2;
/// Steps in one e-fold: a reading moves by at most 0.125%.
const STEPS: f32 = 400.0;
const GAP: i64 = 0;

/// The bytes of a packed series.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackedSeries(pub Vec<u8>);

impl PackedSeries {
    /// Packs a series.
    pub fn new(series: &PowerSeries) -> PackedSeries {
        let mut bytes = vec![VERSION];
        put(&mut bytes, series.kind() as i64);
        put(&mut bytes, series.ticks() as i64);
        put(&mut bytes, series.nodes().len() as i64);
        for (name, row) in series.nodes().iter().zip(series.rows()) {
            put(&mut bytes, name.len() as i64);
            bytes.extend(name.as_bytes());
            let mut last = 0;
            for watts in row {
                if watts.is_nan() {
                    put(&mut bytes, GAP);
                    continue;
                }
                let change = (watts.ln() * STEPS).round() as i64 - last;
                last += change;
                // Changes from zero upwards make room for the gap's code.
                put(&mut bytes, change + i64::from(change >= 0));
            }
        }
        PackedSeries(bytes)
    }

    /// The series again.
    pub fn unpack(&self) -> Result<PowerSeries> {
        self.read().context("a stored power series is damaged")
    }

    /// What it measures.
    pub fn kind(&self) -> SeriesKind {
        self.header().map_or(SeriesKind::Unknown, |(kind, _)| kind)
    }

    fn header(&self) -> Result<(SeriesKind, &[u8])> {
        let (&version, mut bytes) = self.0.split_first().context("it is empty")?;
        ensure!(
            (1..=VERSION).contains(&version),
            "it is version {version}, and this scull reads up to {VERSION}"
        );
        let number = if version == 1 { 0 } else { take_count(&mut bytes)? };
        Ok((SeriesKind::ALL.get(number).copied().unwrap_or_default(), bytes))
    }

    fn read(&self) -> Result<PowerSeries> {
        let (kind, mut bytes) = self.header()?;
        let (ticks, nodes) = (take_count(&mut bytes)?, take_count(&mut bytes)?);
        let rows = (0..nodes).map(|_| take_row(&mut bytes, ticks)).collect::<Result<Vec<_>>>()?;
        Ok(PowerSeries::from_rows(rows).of_kind(kind))
    }
}

fn put(bytes: &mut Vec<u8>, number: i64) {
    leb128::write::signed(bytes, number).expect("a Vec takes every write");
}

fn take_count(bytes: &mut &[u8]) -> Result<usize> {
    Ok(leb128::read::signed(bytes)?.try_into()?)
}

fn take_row(bytes: &mut &[u8], ticks: usize) -> Result<(String, Vec<f32>)> {
    let length = take_count(bytes)?;
    let name = str::from_utf8(bytes.split_off(..length).context("it ends inside a name")?)?;
    let mut last = 0_i64;
    let row = (0..ticks).map(|_| match leb128::read::signed(bytes)? {
        GAP => Ok(f32::NAN),
        code => {
            last = last.saturating_add(code - i64::from(code > 0));
            Ok((last as f32 / STEPS).exp())
        }
    });
    Ok((name.to_owned(), row.collect::<Result<_>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_come_back_within_an_eighth_of_a_percent_and_gaps_as_gaps() {
        let row = vec![f32::NAN, 1.0, 1.0, 224.3, 0.004, f32::NAN, 11_000.0, 10_999.0];
        let series = PowerSeries::from_rows([("nœud1".to_owned(), row.clone())]);
        let back = PackedSeries::new(&series).unpack().unwrap();
        assert_eq!((back.nodes(), back.ticks()), (series.nodes(), row.len()));
        for (before, after) in row.iter().zip(back.row(0)) {
            assert_eq!(before.is_nan(), after.is_nan());
            assert!(before.is_nan() || (after / before - 1.0).abs() < 0.0013, "{before} {after}");
        }
    }

    #[test]
    fn a_series_keeps_its_kind_and_a_released_one_has_none() {
        let series = PowerSeries::of_runs(&[&[(125.0, 3)]]).of_kind(SeriesKind::GpuUse);
        let packed = PackedSeries::new(&series);
        assert_eq!(packed.unpack().unwrap().kind(), SeriesKind::GpuUse);
        // One tick of one node, named n, at e^(40/400).
        let released = PackedSeries(vec![1, 1, 1, 1, b'n', 41]).unpack().unwrap();
        assert_eq!((released.kind(), released.row(0)), (SeriesKind::Unknown, &[0.1f32.exp()][..]));
    }

    #[test]
    fn a_steady_reading_takes_one_byte() {
        let row = (0..1000).map(|tick| 220.0 + (tick % 7) as f32).collect();
        let packed = PackedSeries::new(&PowerSeries::from_rows([("n1".to_owned(), row)]));
        assert!(packed.0.len() < 1010, "{}", packed.0.len());
    }

    #[test]
    fn bytes_cut_short_anywhere_are_an_error() {
        let packed = PackedSeries::new(&PowerSeries::of_runs(&[&[(200.0, 3)], &[(90.0, 3)]]));
        for length in 0..packed.0.len() {
            assert!(PackedSeries(packed.0[..length].to_vec()).unpack().is_err(), "{length}");
        }
    }
}
