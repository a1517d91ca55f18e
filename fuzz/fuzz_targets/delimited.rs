//! The scanner of CSV and TSV, with the dialect given. Three bytes of settings precede the file.
#![no_main]

use chunkmill_fuzz::{Case, bit};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[flags, block_bytes, cut, ref file @ ..] = data else { return };
    let mut case = Case::new("fuzz.csv", file);
    case.options.delimiter = Some(b",\t; "[usize::from(flags & 3)]);
    case.options.header = Some(bit(flags, 2));
    case.options.quoting = Some(!bit(flags, 3));
    case.options.backslash_escapes = bit(flags, 4);
    case.options.skip = Some(0);
    case.options.null_padding = bit(flags, 6);
    case.options.comment = bit(flags, 7).then_some(b'#');
    // No cut falls where a footer may be, which is all of a small file.
    case.options.footer = Some(0);
    case.keep_going = bit(flags, 5);
    case.check(usize::from(block_bytes) + 1, 1 + file.len() as u64 * u64::from(cut) / 256);
});
