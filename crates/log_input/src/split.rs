//! Cuts a stream of bytes into lines, and never holds more than one.

/// Twice rsyslog's own limit.
pub const LONGEST_LINE: usize = 16 * 1024;
const MOST_DIGITS: usize = 9;

/// What ends a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// A line feed alone, so that a carriage return in someone's text starts no line of theirs.
    Followed,
    /// A carriage return too.
    Saved,
    /// A line feed, or the length before the message (RFC 6587).
    Tcp,
}

pub struct Splitter {
    framing: Framing,
    held: Vec<u8>,
    is_overlong: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Between,
    InLength,
    Counted(usize),
    Delimited,
}

impl Splitter {
    pub fn new(framing: Framing) -> Splitter {
        Splitter { framing, held: Vec::new(), is_overlong: false, state: State::Between }
    }

    /// Gives each line that these bytes complete, or `None` for one that was too long.
    pub fn feed(&mut self, mut bytes: &[u8], take: &mut impl FnMut(Option<&[u8]>)) {
        while let Some(&first) = bytes.first() {
            match self.state {
                State::Between if self.framing == Framing::Tcp && first.is_ascii_digit() => {
                    self.state = State::InLength;
                }
                State::InLength if first.is_ascii_digit() && self.held.len() < MOST_DIGITS => {
                    self.held.push(first);
                    bytes = &bytes[1..];
                }
                State::InLength if first == b' ' => {
                    let digits = self.held.drain(..).map(|digit| usize::from(digit - b'0'));
                    self.state = State::Counted(digits.fold(0, |sum, digit| sum * 10 + digit));
                    bytes = &bytes[1..];
                }
                State::Counted(left) if left > bytes.len() => {
                    self.state = State::Counted(left - bytes.len());
                    return self.hold(bytes);
                }
                State::Counted(left) => {
                    self.complete(&bytes[..left], take);
                    bytes = &bytes[left..];
                }
                _ => {
                    let other = if self.framing == Framing::Saved { b'\r' } else { b'\n' };
                    let Some(end) = memchr::memchr2(b'\n', other, bytes) else {
                        self.state = State::Delimited;
                        return self.hold(bytes);
                    };
                    self.complete(&bytes[..end], take);
                    bytes = &bytes[end + 1..];
                }
            }
        }
    }

    /// Gives a last line that has no end.
    pub fn finish(&mut self, take: &mut impl FnMut(Option<&[u8]>)) {
        if self.state != State::Between {
            self.complete(&[], take);
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.is_overlong |= self.held.len() + bytes.len() > LONGEST_LINE;
        if !self.is_overlong {
            self.held.extend_from_slice(bytes);
        }
    }

    fn complete(&mut self, end: &[u8], take: &mut impl FnMut(Option<&[u8]>)) {
        if self.state == State::Between {
            return take((end.len() <= LONGEST_LINE).then_some(end));
        }
        self.hold(end);
        take((!self.is_overlong).then_some(&self.held));
        self.held.clear();
        (self.is_overlong, self.state) = (false, State::Between);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_the_stream_is_cut_and_an_overlong_one_costs_no_other() {
        let long = "x".repeat(LONGEST_LINE + 1);
        let stream = format!("<1>a\n6 <2>b\nc{long}\n{} {long}2026-01 d\n<3>e", long.len());
        for size in [1, 2, 7, 5000, stream.len()] {
            let (mut splitter, mut lines) = (Splitter::new(Framing::Tcp), Vec::new());
            let mut take = |line: Option<&[u8]>| {
                lines.push(String::from_utf8(line.unwrap_or(b"(overlong)").to_vec()).unwrap());
            };
            stream.as_bytes().chunks(size).for_each(|chunk| splitter.feed(chunk, &mut take));
            splitter.finish(&mut take);
            assert_eq!(lines, ["<1>a", "<2>b\nc", "(overlong)", "(overlong)", "2026-01 d", "<3>e"]);
        }
    }
}
