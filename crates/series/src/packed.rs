//! A series in about a byte a reading, for keeping.
//!
//! After a version byte, everything is a LEB128 number: the kind (from version 2), the ticks, the
//! nodes, and then each node's name (its length and bytes), idle power (from version 3) and
//! readings. A reading is rounded on a logarithmic scale, so that watts, CPU load and GPU use all
//! keep the same precision, and stored as the change from the last. An idle power is 0 if it is not
//! known, and otherwise the bits of its two 32-bit floats.

use anyhow::{Context, Result, ensure};

use super::{IdlePower, PowerSeries, SeriesKind};

const VERSION: u8 = 3;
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
        for (node, (name, row)) in series.nodes().iter().zip(series.rows()).enumerate() {
            put(&mut bytes, name.len() as i64);
            bytes.extend(name.as_bytes());
            put(&mut bytes, series.idle(node).map_or(0, idle_code));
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
        let (mut rows, mut idle) = (Vec::new(), Vec::new());
        for _ in 0..nodes {
            let name = take_name(&mut bytes)?;
            idle.push(if self.0[0] >= 3 { take_idle(&mut bytes)? } else { None });
            rows.push((name, take_row(&mut bytes, ticks)?));
        }
        let mut idle = idle.into_iter();
        Ok(PowerSeries::from_rows(rows).of_kind(kind).with_idle(|_| idle.next().flatten()))
    }
}

fn idle_code(idle: IdlePower) -> i64 {
    i64::from(idle.core_shows_from.to_bits()) << 32 | i64::from(idle.watts.to_bits())
}

fn take_idle(bytes: &mut &[u8]) -> Result<Option<IdlePower>> {
    let code = leb128::read::signed(bytes)?;
    let [watts, core_shows_from] = [code, code >> 32].map(|bits| f32::from_bits(bits as u32));
    Ok((watts > 0.0).then_some(IdlePower { watts, core_shows_from }))
}

fn put(bytes: &mut Vec<u8>, number: i64) {
    leb128::write::signed(bytes, number).expect("a Vec takes every write");
}

fn take_count(bytes: &mut &[u8]) -> Result<usize> {
    Ok(leb128::read::signed(bytes)?.try_into()?)
}

fn take_name(bytes: &mut &[u8]) -> Result<String> {
    let length = take_count(bytes)?;
    Ok(str::from_utf8(bytes.split_off(..length).context("it ends inside a name")?)?.to_owned())
}

fn take_row(bytes: &mut &[u8], ticks: usize) -> Result<Vec<f32>> {
    let mut last = 0_i64;
    let row = (0..ticks).map(|_| match leb128::read::signed(bytes)? {
        GAP => Ok(f32::NAN),
        code => {
            last = last.saturating_add(code - i64::from(code > 0));
            Ok((last as f32 / STEPS).exp())
        }
    });
    row.collect()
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
    fn each_node_keeps_its_idle_power_and_a_series_of_version_2_has_none() {
        let known = [None, Some(IdlePower { watts: 51.25, core_shows_from: f32::INFINITY })];
        let series = PowerSeries::of_runs(&[&[(125.0, 3)], &[(125.0, 3)]])
            .with_idle(|node| known[usize::from(node == "n2")]);
        let back = PackedSeries::new(&series).unpack().unwrap();
        assert_eq!([back.idle(0), back.idle(1)], known);
        let earlier = PackedSeries(vec![2, 1, 1, 1, 1, b'n', 41]).unpack().unwrap();
        assert_eq!((earlier.idle(0), earlier.row(0)), (None, &[0.1f32.exp()][..]));
    }

    #[test]
    fn a_steady_reading_takes_one_byte() {
        let row = (0..1000).map(|tick| 220.0 + (tick % 7) as f32).collect();
        let packed = PackedSeries::new(&PowerSeries::from_rows([("n1".to_owned(), row)]));
        assert!(packed.0.len() < 1011, "{}", packed.0.len());
    }

    #[test]
    fn bytes_cut_short_anywhere_are_an_error() {
        let packed = PackedSeries::new(&PowerSeries::of_runs(&[&[(200.0, 3)], &[(90.0, 3)]]));
        for length in 0..packed.0.len() {
            assert!(PackedSeries(packed.0[..length].to_vec()).unpack().is_err(), "{length}");
        }
    }
}
