//! Splits a stream into lines of bounded length, whichever way they end.

use bytes::{Buf, BytesMut};

pub enum Line {
    Text(BytesMut),
    /// It is over the limit. The rest of it is discarded as it arrives.
    TooLong,
}

pub struct Lines {
    len_max: usize,
    /// The number of the line that was returned last, from 1.
    pub number: u64,
    /// This much of the buffer is known to have no line end.
    searched: usize,
    is_skipping: bool,
    follows_carriage_return: bool,
}

impl Lines {
    pub fn new(len_max: usize) -> Self {
        Self { len_max, number: 0, searched: 0, is_skipping: false, follows_carriage_return: false }
    }

    /// Takes the next line off `input`. `None` means that more bytes are needed.
    pub fn next(&mut self, input: &mut BytesMut, is_end: bool) -> Option<Line> {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.follows_carriage_return) && first == b'\n' {
                input.advance(1);
                continue;
            }
            let end =
                memchr::memchr2(b'\n', b'\r', &input[self.searched..]).map(|at| self.searched + at);
            let len = end.unwrap_or(input.len());
            if end.is_none() && !is_end && !self.is_skipping && len <= self.len_max {
                self.searched = len;
                break;
            }
            let text = input.split_to(len);
            self.searched = 0;
            self.follows_carriage_return = end.is_some() && input.get_u8() == b'\r';
            if !std::mem::replace(&mut self.is_skipping, end.is_none()) {
                self.number += 1;
                return Some(if len > self.len_max { Line::TooLong } else { Line::Text(text) });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_are_the_same_wherever_the_reads_end() {
        let stream = b"a\r\n\nfar too long\rbc\r\r\nlast";
        for read_len in 1..=stream.len() {
            let (mut lines, mut input, mut found) = (Lines::new(4), BytesMut::new(), Vec::new());
            for read in stream.chunks(read_len).chain([&[][..]]) {
                input.extend_from_slice(read);
                while let Some(line) = lines.next(&mut input, read.is_empty()) {
                    found.push(match line {
                        Line::Text(text) => format!("{}:{}", lines.number, text.escape_ascii()),
                        Line::TooLong => format!("{}!", lines.number),
                    });
                }
                assert!(input.len() <= 4);
            }
            assert_eq!(found, ["1:a", "2:", "3!", "4:bc", "5:", "6:last"], "reads of {read_len}");
        }
    }
}
