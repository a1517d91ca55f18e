//! Input whose values end in NUL, as `find -print0` writes it.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use crate::scan;
use crate::table::Result;
use crate::table::arrow::array::{RecordBatch, StringArray};
use crate::table::arrow::datatypes::SchemaRef;

/// Far more than a path or an argument may have.
const MAX_VALUE_BYTES: u64 = 16 << 20;

/// Each batch has the values that have arrived.
pub(super) fn batches(
    name: String,
    input: impl Read,
    schema: SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut input = BufReader::new(input);
    let mut read = move || {
        let mut values = Vec::new();
        while values.is_empty() || input.buffer().contains(&0) {
            let mut value = Vec::new();
            if input.by_ref().take(MAX_VALUE_BYTES).read_until(0, &mut value)? == 0 {
                break;
            }
            if value.pop_if(|last| *last == 0).is_none() && value.len() as u64 == MAX_VALUE_BYTES {
                return Err(io::Error::other("it has no NUL in 16 MiB"));
            }
            let not_text = |value: &[u8]| format!("'{}' is not UTF-8", String::from_utf8_lossy(value));
            values.push(
                String::from_utf8(value).map_err(|error| io::Error::other(not_text(error.as_bytes())))?,
            );
        }
        Ok(values)
    };
    std::iter::from_fn(move || match read() {
        Ok(values) if values.is_empty() => None,
        Ok(values) => {
            let batch = RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(StringArray::from(values))]);
            Some(batch.map_err(Into::into))
        }
        Err(cause) => Some(Err(scan::Error::io(&name, cause).into())),
    })
}
