//! Cuts a file into records and fields where a server's LOAD DATA would.

use std::ops::Range;

use crate::sql::Charset;
use crate::sql::literal::unescaped;

/// The FIELDS and LINES clauses.
#[derive(Clone, Debug)]
pub struct Format {
    pub field_end: Vec<u8>,
    pub enclosure: Option<u8>,
    pub escape: Option<u8>,
    pub line_start: Vec<u8>,
    pub line_end: Vec<u8>,
    /// Empty unless the rows are of fixed width.
    pub widths: Vec<Width>,
}

#[derive(Clone, Debug)]
pub struct Width {
    pub bytes: usize,
    /// What it adds to the length of a line, which for a BLOB is less.
    pub share: usize,
    pub is_integer: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            field_end: b"\t".to_vec(),
            enclosure: None,
            escape: Some(b'\\'),
            line_start: Vec::new(),
            line_end: b"\n".to_vec(),
            widths: Vec::new(),
        }
    }
}

/// The records of one stretch of the file, without their quotes and escapes.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// `None` is NULL.
    fields: Vec<Option<Range<usize>>>,
    /// Each one's fields, and whether its line held more than was wanted.
    lines: Vec<(Range<usize>, bool)>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    bytes: &'a [u8],
    fields: &'a [Option<Range<usize>>],
    pub was_cut: bool,
}

impl Records {
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn are_ascii(&self) -> bool {
        self.bytes.is_ascii()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        self.lines.iter().map(|(fields, was_cut)| Record {
            bytes: &self.bytes,
            fields: &self.fields[fields.clone()],
            was_cut: *was_cut,
        })
    }
}

impl<'a> Record<'a> {
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    pub fn bytes(&self) -> usize {
        self.fields.iter().flatten().map(Range::len).sum()
    }

    /// `None` if it is NULL or missing.
    #[inline]
    pub fn field(&self, index: usize) -> Option<&'a [u8]> {
        self.fields.get(index)?.clone().map(|range| &self.bytes[range])
    }
}

pub struct Reader {
    format: Format,
    charset: Charset,
    width: usize,
    lines_to_skip: u64,
    /// The bytes that may be more than data.
    is_special: [bool; 256],
}

impl Reader {
    pub fn new(mut format: Format, charset: Charset, width: usize, lines_to_skip: u64) -> Self {
        // Then only the number of fields tells where a record ends.
        if format.line_end == format.field_end {
            format.line_end.clear();
        }
        let marks = [
            format.field_end.first(),
            format.line_end.first(),
            format.enclosure.as_ref(),
            format.escape.as_ref(),
        ];
        let is_special = std::array::from_fn(|byte| {
            marks.contains(&Some(&(byte as u8))) || byte >= 0x80 && charset.hides_ascii()
        });
        Self { format, charset, width, lines_to_skip, is_special }
    }

    /// Replaces `records` with the whole ones at the start of `data`, and returns how many bytes they took.
    pub fn read(&mut self, data: &[u8], is_last: bool, records: &mut Records) -> usize {
        records.bytes.clear();
        records.fields.clear();
        records.lines.clear();
        // What is decided this close to the end could change with the bytes still to come.
        let margin = 2 + self.format.field_end.len().max(self.format.line_end.len());
        let mut unread = data;
        while !unread.is_empty() {
            let (mut rest, first) = (unread, records.fields.len());
            let record = match self.lines_to_skip {
                0 => self.read_line(&mut rest, records),
                _ => {
                    self.skip_line(&mut rest);
                    None
                }
            };
            if !is_last && rest.len() < margin {
                break;
            }
            self.lines_to_skip = self.lines_to_skip.saturating_sub(1);
            records.lines.extend(record.map(|was_cut| (first..records.fields.len(), was_cut)));
            unread = rest;
        }
        data.len() - unread.len()
    }

    /// If there is a record, returns whether its line had more than the wanted fields.
    fn read_line(&self, rest: &mut &[u8], records: &mut Records) -> Option<bool> {
        let start = &self.format.line_start;
        if !start.is_empty() {
            *rest = memchr::memmem::find(rest, start).map_or(&[], |at| &rest[at + start.len()..]);
        }
        if rest.is_empty() {
            return None;
        }
        if !self.format.widths.is_empty() {
            return Some(self.read_fixed(rest, records));
        }
        for _ in 0..self.width {
            if rest.is_empty() || self.read_field(rest, records) {
                return Some(false);
            }
        }
        Some(self.skip_line(rest))
    }

    fn read_fixed(&self, rest: &mut &[u8], records: &mut Records) -> bool {
        let Format { escape, line_end, widths, .. } = &self.format;
        let (mut at, mut has_ended) = (records.bytes.len(), false);
        let full = at + widths.iter().map(|width| width.share).sum::<usize>();
        while records.bytes.len() < full && !has_ended {
            let unread = *rest;
            match *unread {
                [first, next, ..] if Some(first) == *escape => {
                    records.bytes.push(unescaped(next));
                    *rest = &rest[2..];
                }
                [first, ..] if !eat(rest, line_end) => {
                    records.bytes.push(first);
                    *rest = &rest[1..];
                }
                _ => has_ended = true,
            }
        }
        for width in widths {
            let field = &records.bytes[at..records.bytes.len().min(at + width.bytes)];
            if field.is_empty() {
                break;
            }
            // Without its padding, a key can be placed without asking a server.
            let is_blank = |byte: &&u8| width.is_integer && **byte == b' ';
            let start = field.iter().take_while(is_blank).count() % field.len();
            let end = field.len() - field.iter().rev().take_while(is_blank).count() % field.len();
            records.fields.push(Some(at + start..at + end));
            at += field.len();
        }
        (!has_ended && self.skip_line(rest)) | (at < records.bytes.len())
    }

    /// Returns whether the line ended with the field.
    #[inline]
    fn read_field(&self, rest: &mut &[u8], records: &mut Records) -> bool {
        let Format { field_end, enclosure, escape, line_end, .. } = &self.format;
        let (bytes, mut has_null_mark) = (&mut records.bytes, false);
        let (start, quote) = (bytes.len(), enclosure.filter(|quote| eat(rest, &[*quote])));
        let ends_line = loop {
            let plain =
                rest.iter().position(|&byte| self.is_special[usize::from(byte)]).unwrap_or(rest.len());
            bytes.extend_from_slice(&rest[..plain]);
            *rest = &rest[plain..];
            let taken = match **rest {
                [] => {
                    // A quote that is never closed is data.
                    bytes.splice(start..start, quote);
                    break true;
                }
                [lead, trail, ..] if lead >= 0x80 && self.charset.starts_with_pair(rest) => {
                    bytes.extend([lead, trail]);
                    2
                }
                [first, next, ..] if Some(first) == *escape && (escape != enclosure || next == first) => {
                    has_null_mark |= next == b'N';
                    bytes.push(unescaped(next));
                    2
                }
                [first, next, ..] if Some(first) == quote && next == first => {
                    bytes.push(first);
                    2
                }
                [first, ..] => {
                    let mut after = if quote.is_some() { &rest[1..] } else { *rest };
                    let may_end = quote.is_none_or(|quote| quote == first);
                    let ends_line = may_end && (after.is_empty() || eat(&mut after, line_end));
                    if ends_line || may_end && eat(&mut after, field_end) {
                        *rest = after;
                        break ends_line;
                    }
                    bytes.push(first);
                    1
                }
            };
            *rest = &rest[taken..];
        };
        let text = &bytes[start..];
        let is_null =
            has_null_mark && text.len() == 1 || quote.is_none() && enclosure.is_some() && text == b"NULL";
        records.fields.push((!is_null).then_some(start..bytes.len()));
        ends_line
    }

    /// Skips past the line's end, blind to quotes, and returns whether anything came before it.
    fn skip_line(&self, rest: &mut &[u8]) -> bool {
        let mut has_skipped = false;
        while !(self.format.line_end.is_empty() || rest.is_empty() || eat(rest, &self.format.line_end)) {
            let is_pair = self.format.escape == Some(rest[0]) || self.charset.starts_with_pair(rest);
            *rest = rest.get(1 + usize::from(is_pair)..).unwrap_or_default();
            has_skipped = true;
        }
        has_skipped
    }
}

/// An empty mark is never found.
#[inline]
fn eat(rest: &mut &[u8], mark: &[u8]) -> bool {
    let is_there =
        !mark.is_empty() && rest.first() == mark.first() && (mark.len() == 1 || rest.starts_with(mark));
    if is_there {
        *rest = &rest[mark.len()..];
    }
    is_there
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn read_in_pieces(format: &Format, file: &[u8], piece: usize) -> Vec<(Vec<Option<Vec<u8>>>, bool)> {
        let mut reader = Reader::new(format.clone(), Charset::named("gbk").unwrap(), 2, 1);
        let (mut records, mut data, mut all) = (Records::default(), Vec::new(), Vec::new());
        for bytes in file.chunks(piece).chain([&[][..]]) {
            data.extend_from_slice(bytes);
            data.drain(..reader.read(&data, bytes.is_empty(), &mut records));
            let owned = |record: Record<'_>| {
                (0..record.width()).map(|at| record.field(at).map(<[u8]>::to_vec)).collect()
            };
            all.extend(records.iter().map(|record| (owned(record), record.was_cut)));
        }
        all
    }

    #[test]
    fn records_do_not_depend_on_how_the_file_arrives() {
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        let alphabet = b"aN,,|\"\\\r\n\n>\x81";
        for round in 0..3000 {
            let format = Format {
                field_end: [&b","[..], b",|"][round % 2].to_vec(),
                enclosure: [None, Some(b'"')][round / 2 % 2],
                escape: [None, Some(b'\\'), Some(b'"')][round % 3],
                line_start: [&b""[..], b">a"][round % 5 / 4].to_vec(),
                line_end: [&b"\n"[..], b"\r\n"][round / 4 % 2].to_vec(),
                widths: vec![Width { bytes: 3, share: 3, is_integer: false }; round % 7 / 6 * 2],
            };
            let file: Vec<u8> = (0..60).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
            assert_eq!(
                read_in_pieces(&format, &file, 1),
                read_in_pieces(&format, &file, 60),
                "{format:?} {file:?}"
            );
        }
    }
}
