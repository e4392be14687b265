//! The file of a LOAD DATA, whose records must not depend on how it is cut into packets.

use mycat_rs::execute::{Format, RecordReader, Records};
use mycat_rs::sql::Charset;

use super::pieces;

/// The pieces are the field end, enclosure, escape, line start, line end and file.
pub fn check(input: &[u8]) {
    let [field_end @ [_, ..], enclosure, escape, line_start, line_end, file @ [_, ..]] =
        pieces(input).collect::<Vec<_>>()[..]
    else {
        return;
    };
    let format = Format {
        field_end: field_end.to_vec(),
        enclosure: enclosure.first().copied(),
        escape: escape.first().copied(),
        line_start: line_start.to_vec(),
        line_end: line_end.to_vec(),
        widths: Vec::new(),
    };
    let charset = Charset::named(["utf8", "gbk"][enclosure.len() / 2 % 2]).unwrap();
    let read_in_packets_of = |length| {
        let mut reader = RecordReader::new(format.clone(), charset, 3, escape.len() as u64 / 2);
        let (mut records, mut data, mut all) = (Records::default(), Vec::new(), Vec::new());
        for packet in file.chunks(length).chain([&[][..]]) {
            data.extend_from_slice(packet);
            data.drain(..reader.read(&data, packet.is_empty(), &mut records));
            for record in records.iter() {
                let fields = (0..record.width()).map(|index| record.field(index).map(<[u8]>::to_vec));
                all.push((fields.collect::<Vec<_>>(), record.was_cut));
            }
        }
        all
    };
    assert_eq!(read_in_packets_of(1 + file.len() / 64), read_in_packets_of(file.len()));
}
