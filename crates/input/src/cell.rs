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
#[inline]
pub fn number(text: &str) -> Option<f64> {
    let parsed = fast_float2::parse(text).ok().or_else(|| {
        let (_, decimals) = text.split_once(',')?;
        text.replace(',', ".").parse().ok().filter(|_| decimals.len() != 3)
    });
    parsed.filter(|number: &f64| number.is_finite())
}
