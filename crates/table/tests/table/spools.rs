//! Rows that wait on disk.

use std::sync::Arc;

use chunkmill_exec::SpoolWriter;
use chunkmill_table::arrow::array::{
    ArrayRef, DictionaryArray, FixedSizeListArray, Int32Array, LargeListArray, ListArray, RecordBatch,
    StringViewArray, StructArray,
};
use chunkmill_table::arrow::buffer::OffsetBuffer;
use chunkmill_table::arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;

#[tokio::test]
async fn a_spool_holds_only_the_text_of_its_rows_and_is_read_many_times() {
    let all = StringViewArray::from_iter_values((0..10_000).map(|row| format!("{row:0100}")));
    let two: ArrayRef = Arc::new(all.slice(5000, 2));
    let item = Arc::new(Field::new("item", DataType::Utf8View, true));
    let list: ArrayRef =
        Arc::new(ListArray::new(item.clone(), OffsetBuffer::from_lengths([0, 2]), two.clone(), None));
    let columns: [ArrayRef; 5] = [
        Arc::new(StructArray::try_from(vec![("inner", list)]).unwrap()),
        Arc::new(LargeListArray::new(item.clone(), OffsetBuffer::from_lengths([2, 0]), two.clone(), None)),
        Arc::new(FixedSizeListArray::new(item, 1, two.clone(), None)),
        Arc::new(DictionaryArray::new(Int32Array::from(vec![1, 0]), two.clone())),
        two,
    ];
    for column in columns {
        let batch = RecordBatch::try_from_iter([("v", column)]).unwrap();
        let mut writer = SpoolWriter::in_folder(std::env::temp_dir(), batch.schema()).unwrap();
        let written = [batch.clone(), batch.slice(1, 1)];
        written.iter().for_each(|batch| writer.write(batch).unwrap());
        let spool = writer.finish().unwrap();
        assert!(spool.rows() == 3 && spool.bytes() < 4000, "{} bytes of {:?}", spool.bytes(), spool.schema());
        for reader in [spool.read().unwrap(), spool.read().unwrap()] {
            let read: Vec<_> = reader.try_collect().await.unwrap();
            // A spool's reader skips this.
            read.iter().for_each(|batch| batch.column(0).to_data().validate_full().unwrap());
            assert_eq!(read, written);
        }
    }
}
