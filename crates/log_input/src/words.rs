//! Takes a line apart word by word.

/// The rest of a line.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a str);

impl<'a> Words<'a> {
    pub fn next(&mut self) -> Option<&'a str> {
        let text = self.rest();
        let end = memchr::memchr2(b' ', b'\t', text.as_bytes());
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    pub fn take<const N: usize>(&mut self) -> Option<[&'a str; N]> {
        let mut words = [""; N];
        words.iter_mut().try_for_each(|word| self.next().map(|next| *word = next))?;
        Some(words)
    }

    pub fn rest(self) -> &'a str {
        self.0.trim_ascii_start()
    }
}
