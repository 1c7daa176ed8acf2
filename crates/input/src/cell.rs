//! What one cell of a table says.

const GAP_WORDS: [&str; 10] = ["", "inf", "+inf", "na", "n/a", "#n/a", "nan", "null", "none", "-"];

/// Whether Slurm printed a placeholder instead of a value.
pub fn is_blank(text: &str) -> bool {
    ["", "None", "Unknown", "N/A", "NA", "null", "(null)", "None assigned", "INVALID"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether a cell says that there is no reading.
pub fn is_gap(text: &str) -> bool {
    GAP_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// A decimal comma is read as one, unless it might as well separate thousands.
#[inline(always)]
pub fn number(text: &str) -> Option<f64> {
    short_decimal(text.as_bytes()).or_else(|| any_number(text))
}

/// Such as 12.05, which nearly every reading is. Both sides of the division are exact, so it rounds
/// as any parser does.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 9] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
    let (mut digits, mut point) = (0, None);
    if text.len() > POWERS.len() || !text.first()?.is_ascii_digit() {
        return None;
    }
    for (place, &byte) in text.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = 10 * digits + u32::from(byte - b'0');
        } else if byte != b'.' || point.replace(place).is_some() {
            return None;
        }
    }
    Some(f64::from(digits) / POWERS[point.map_or(0, |point| text.len() - point - 1)])
}

fn any_number(text: &str) -> Option<f64> {
    let parsed = text.parse().ok().or_else(|| {
        let (_, decimals) = text.split_once(',')?;
        text.replace(',', ".").parse().ok().filter(|_| decimals.len() != 3)
    });
    parsed.filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_number_is_the_standard_parsers_to_the_bit(text in "-?[0-9]{0,10}[.e]{0,2}[0-9]{0,8}") {
            let expected = text.parse().ok().filter(|it: &f64| it.is_finite());
            prop_assert_eq!(number(&text).map(f64::to_bits), expected.map(f64::to_bits));
        }
    }
}
