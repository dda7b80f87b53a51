use bytes::BytesMut;
use tagbus_salt::Decoder;
use tagbus_salt::internal::check_tag;
use tagbus_salt::internal::native::{Records, Request, read_line, write_line};

const FRAME_LEN_MAX: usize = 600;

/// All that comes over the daemon's sockets, either way, under arbitrary bytes. The first byte
/// sets the size of the reads.
pub fn sockets(input: &[u8]) {
    let Some((&read_len, stream)) = input.split_first() else { return };
    let read_lens = [usize::MAX, usize::from(read_len) + 1];

    let [whole, split] = read_lens.map(|read_len| {
        let mut decoder = Decoder::strict(FRAME_LEN_MAX);
        read(stream, read_len, |buffer| {
            let next = decoder.decode(buffer).transpose();
            assert!(decoder.expected_len(buffer) <= buffer.len().max(FRAME_LEN_MAX + 4));
            next
        })
    });
    assert_eq!(whole, split);
    // The daemon writes these tags without looking at them again.
    whole.iter().flatten().for_each(|event| check_tag(event.tag()).unwrap());

    let [whole, split] = read_lens.map(|read_len| {
        let mut records = Some(Records::new(FRAME_LEN_MAX));
        read(stream, read_len, |buffer| {
            records.as_mut()?.decode(buffer).inspect_err(|_| records = None).transpose()
        })
    });
    assert_eq!(whole, split);

    if let Ok(request) = read_line::<Request>(stream) {
        assert_eq!(read_line(&write_line(Ok(&request))), Ok(request));
    }
}

fn read<T>(
    stream: &[u8],
    read_len: usize,
    mut next: impl FnMut(&mut BytesMut) -> Option<T>,
) -> Vec<T> {
    let (mut buffer, mut items) = (BytesMut::new(), Vec::new());
    for read in stream.chunks(read_len) {
        buffer.extend_from_slice(read);
        items.extend(std::iter::from_fn(|| next(&mut buffer)));
    }
    items
}
