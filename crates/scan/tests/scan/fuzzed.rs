//! Inputs that the fuzz targets found.

use std::sync::Arc;

use chunkmill_scan::{Kernel, ReadOptions, Reader, WHOLE_FILE};

use crate::{layout, options};

#[test]
fn a_file_cut_inside_its_first_row_s_quotes_is_not_taken_for_a_header_alone() {
    let options = ReadOptions::default();
    assert!(layout("t.csv", b"a,b\n1,\"cut", &options).has_rows());
    assert!(!layout("t.csv", b"a,b\n", &options).has_rows());
}

#[test]
fn utf16_that_ends_in_half_a_character_is_refused_at_every_block_size() {
    for block_bytes in 1..8 {
        let mut options = options(Kernel::Portable, block_bytes);
        options.header = Some(false);
        let mut reader = Reader::new(Arc::new(options.clone()));
        reader.start(layout("t.csv", b"\xff\xfe,", &options), WHOLE_FILE).unwrap();
        let error = reader.next_block().map(drop).unwrap_err();
        assert_eq!(
            error.to_string(),
            "t.csv, line 1: the text is not valid UTF-16LE",
            "blocks of {block_bytes}"
        );
    }
}
