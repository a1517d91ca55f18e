//! What the writers of all formats need.

use std::collections::HashSet;
use std::io::{self, Write};

use arrow::array::{Array, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::{DataType, Schema};

/// The destination, with a count of what it was given.
pub(crate) struct Sink {
    pub(crate) inner: Box<dyn Write + Send>,
    pub(crate) bytes: u64,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&count| self.bytes += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// The column names for formats that find values by name: a second `a` becomes `a_1`.
pub fn unique_names(schema: &Schema) -> Vec<String> {
    let given: HashSet<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let mut taken = HashSet::new();
    let names = schema.fields().iter().map(|field| {
        let (mut name, mut suffix) = (field.name().clone(), 0);
        while taken.contains(&name) || (suffix > 0 && given.contains(name.as_str())) {
            suffix += 1;
            name = format!("{}_{suffix}", field.name());
        }
        taken.insert(name.clone());
        name
    });
    names.collect()
}

/// About the size of a batch's own values. Arrow's measures count the whole of buffers that a slice shares.
pub(crate) fn data_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| array_bytes(array)).sum()
}

fn array_bytes(array: &dyn Array) -> usize {
    match array.data_type() {
        DataType::Utf8View => array.len() * 16 + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => array.len() * 16 + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|member| array_bytes(member)).sum(),
        DataType::List(_) => list_bytes(array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
        DataType::LargeList(_) => {
            list_bytes(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => list_bytes(array.as_map().offsets(), array.as_map().entries()),
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            array.len() * array_bytes(values).div_ceil(values.len().max(1))
        }
        flat if flat.is_primitive() => array.len() * flat.primitive_width().unwrap_or(0),
        _ => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

fn list_bytes<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> usize {
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    size_of_val(offsets) + array_bytes(&items.slice(start, end - start))
}
