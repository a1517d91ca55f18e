//! The sniffer, and a read of the file as it was sniffed. Two bytes of settings precede the file.
#![no_main]

use chunkmill_fuzz::{Case, bit};
use chunkmill_scan::WHOLE_FILE;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[flags, more, ref file @ ..] = data else { return };
    let mut case = Case::new(["fuzz", "fuzz.csv", "fuzz.tsv", "fuzz.json"][usize::from(flags & 3)], file);
    case.options.header = bit(flags, 2).then_some(bit(flags, 3));
    case.options.backslash_escapes = bit(flags, 4);
    case.options.skip = bit(flags, 5).then_some(usize::from(more >> 6));
    case.options.encoding = bit(flags, 6).then(|| "latin1".into());
    case.keep_going = bit(flags, 7);
    if bit(more, 0) {
        case.known_names = vec!["a".into(), "b".into()];
    }
    if bit(more, 1) {
        case.options.max_record_bytes = 100;
    }
    case.options.null_padding = bit(more, 2);
    case.options.comment = bit(more, 3).then_some(b'#');
    case.options.footer = bit(more, 4).then_some(1);
    case.options.header_rows = bit(more, 5).then_some(2);
    case.assert_kernels_agree(|case| {
        let layout = case.layout()?;
        Ok((
            layout.format(),
            layout.dialect(),
            layout.names().to_vec(),
            layout.has_header(),
            layout.title_lines(),
        ))
    });
    if let Ok(layout) = case.layout() {
        let clear = layout.is_clear_cut(file.len() as u64 / 2, &case.options).unwrap();
        assert!(!clear || layout.is_splittable());
        if let Ok((rows, _)) = case.records(&layout, &[WHOLE_FILE]) {
            let fields = layout.dialect().map_or(0, |_| layout.names().len());
            assert!(rows.iter().all(|row| row.len() == 1 + fields));
            assert!(layout.has_rows() || rows.is_empty(), "rows in a file that was said to have none");
        }
    }
});
