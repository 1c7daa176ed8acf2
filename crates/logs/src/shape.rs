//! A message with its values masked, which most lines of one template have in common.

/// Stands for one value, or for several in a row.
pub const WILDCARD: &str = "<*>";
/// The rest of a longer message is left out, which bounds the size of a template.
const LONGEST_SHAPE: usize = 512;

/// Replaces `shape` with the message's words. A word with a digit or a slash is a value, but for a
/// label such as `size=` before it.
pub fn mask(message: &str, shape: &mut String) {
    shape.clear();
    let (mut rest, mut follows_value) = (message, false);
    while shape.len() < LONGEST_SHAPE
        && let Some(start) = rest.bytes().position(|byte| byte > b' ')
    {
        rest = &rest[start..];
        let (wording, after) = rest.split_at(length_of_wording(rest));
        let value_length = after.bytes().position(|byte| byte <= b' ').unwrap_or(after.len());
        rest = &after[value_length..];
        if value_length == 0 {
            shape.extend([wording.strip_suffix(' ').unwrap_or(wording), " "]);
            follows_value = false;
            continue;
        }
        let last_mark = wording.bytes().rposition(|byte| matches!(byte, b' ' | b'=' | b'.' | b'('));
        let kept = &wording[..last_mark.map_or(0, |place| place + 1)];
        if !(kept.is_empty() && follows_value) {
            shape.extend([kept, WILDCARD, " "]);
        }
        follows_value = kept.is_empty() || kept.ends_with(' ');
    }
    shape.truncate(shape.floor_char_boundary(LONGEST_SHAPE));
    shape.truncate(shape.trim_ascii_end().len());
}

/// Up to a digit, a slash or any gap but a single space. It is quicker than stopping at each word.
fn length_of_wording(text: &str) -> usize {
    const ALWAYS: u8 = 1;
    const IF_REPEATED: u8 = 2;
    static ENDS: [u8; 256] = {
        let (mut ends, mut byte) = ([0; 256], 0);
        while byte <= b'9' {
            // The digits follow the slash in ASCII.
            ends[byte as usize] = match byte {
                b' ' => IF_REPEATED,
                b'!'..b'/' => 0,
                _ => ALWAYS,
            };
            byte += 1;
        }
        ends
    };
    let mut before = 0;
    let ends = |byte: u8| {
        let own = ENDS[usize::from(byte)];
        own & (ALWAYS | std::mem::replace(&mut before, own)) != 0
    };
    text.bytes().position(ends).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, seq::IteratorRandom};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn shape_of(message: &str) -> String {
        let mut shape = "left over".to_owned();
        mask(message, &mut shape);
        shape
    }

    #[test]
    fn values_are_masked_and_their_labels_kept() {
        assert_eq!(
            shape_of("  wrote\tcore.17 to /tmp/é, size=4k on n1 n2  n3 again "),
            "wrote core.<*> to <*> size=<*> on <*> again"
        );
        assert_eq!(["", " ", "7 8"].map(shape_of), ["", "", "<*>"]);
    }

    fn word_by_word(message: &str) -> String {
        let masked = |word: &str| match word.find(|c: char| c == '/' || c.is_ascii_digit()) {
            Some(value) => {
                word[..value].trim_end_matches(|c| !"=.(".contains(c)).to_owned() + WILDCARD
            }
            None => word.to_owned(),
        };
        let mut words: Vec<_> = message.split_ascii_whitespace().map(masked).collect();
        words.dedup_by(|word, before| word == WILDCARD && before == WILDCARD);
        words.join(" ")
    }

    #[test]
    fn masking_runs_of_words_gives_what_masking_each_word_does() {
        let (mut rng, letters) = (ChaCha8Rng::seed_from_u64(0), "abé:   \t=.(/09".chars());
        for length in (0..40).cycle().take(20_000) {
            let message: String =
                (0..length).filter_map(|_| letters.clone().choose(&mut rng)).collect();
            assert_eq!(shape_of(&message), word_by_word(&message), "{message:?}");
        }
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(shape_of(&format!("x{}", "é".repeat(9000))).len(), 511);
    }
}
