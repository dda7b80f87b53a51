//! Splits a JSON array, or objects that are spread over lines, into items of bounded length.

use bytes::{Buf, BytesMut};

use super::lines::Line;

#[derive(Default)]
pub struct Items {
    len_max: usize,
    /// The line that the last item started on, from 1.
    pub number: u64,
    line_ends: u64,
    /// While it is inside an item.
    scan: Option<Scan>,
}

#[derive(Default)]
struct Scan {
    /// This much of the buffer has been looked at.
    len: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    is_too_long: bool,
}

impl Items {
    pub fn new(len_max: usize) -> Self {
        Self { len_max, ..Self::default() }
    }

    /// Whether a text starts as such a one does, and not as JSON Lines. `None` asks for more of it.
    pub fn is_start(text: &[u8]) -> Option<bool> {
        match text.trim_ascii_start() {
            [b'[', rest @ ..] => rest.trim_ascii_start().first().map(|next| b"{]".contains(next)),
            [b'{', rest @ ..] => {
                rest.iter().find(|&&next| next != b' ').map(|next| b"\r\n".contains(next))
            }
            text => text.first().map(|_| false),
        }
    }

    /// Takes the next item off `input`. `None` means that more bytes are needed.
    pub fn next(&mut self, input: &mut BytesMut, is_end: bool) -> Option<Line> {
        if self.scan.is_none() {
            while input.first()?.is_ascii_whitespace() || b"[,]".contains(&input[0]) {
                self.line_ends += u64::from(input.get_u8() == b'\n');
            }
            self.number = self.line_ends + 1;
        }
        let scan = self.scan.get_or_insert_default();
        let is_whole = input[scan.len..].iter().any(|&byte| {
            self.line_ends += u64::from(byte == b'\n');
            scan.ends_with(byte)
        });
        scan.is_too_long |= scan.len > self.len_max;
        if scan.is_too_long {
            input.advance(std::mem::take(&mut scan.len));
        }
        let scan = self.scan.take_if(|_| is_whole || is_end)?;
        Some(if scan.is_too_long { Line::TooLong } else { Line::Text(input.split_to(scan.len)) })
    }
}

impl Scan {
    fn ends_with(&mut self, byte: u8) -> bool {
        self.len += 1;
        match (self.is_in_string, byte) {
            _ if std::mem::take(&mut self.is_escaped) => {}
            (true, b'\\') => self.is_escaped = true,
            (_, b'"') => self.is_in_string = !self.is_in_string,
            (false, b'{') => self.depth += 1,
            (false, b'}') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        !self.is_in_string && self.depth == 0 && b"},\n".contains(&byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_are_the_same_wherever_the_reads_end() {
        let stream = b"[{\"\\\"}\":{}},\n {\"far too long\":\n1}, 7,\n{}]\n[{";
        for read_len in 1..=stream.len() {
            let (mut items, mut input, mut found) = (Items::new(12), BytesMut::new(), Vec::new());
            for read in stream.chunks(read_len).chain([&[][..]]) {
                input.extend_from_slice(read);
                while let Some(item) = items.next(&mut input, read.is_empty()) {
                    found.push(match item {
                        Line::Text(text) => {
                            format!("{}:{}", items.number, str::from_utf8(&text).unwrap())
                        }
                        Line::TooLong => format!("{}!", items.number),
                    });
                }
                assert!(input.len() <= 12);
            }
            assert_eq!(
                found,
                [r#"1:{"\"}":{}}"#, "2!", "3:7,", "4:{}", "5:{"],
                "reads of {read_len}"
            );
        }
    }
}
