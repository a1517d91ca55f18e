//! Reading files as a query does, into JSON values that are easy to compare.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, StructArray};
use arrow_schema::DataType;
use chunkmill_scan::{
    Doubt, Error, Input, Layout, Precedent, Projection, ReadOptions, Reader, Result, Scanner, Shape,
    WHOLE_FILE,
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Source {
    inputs: Vec<Input>,
    pub options: ReadOptions,
}

impl Source {
    pub fn new(name: &str, file: impl AsRef<[u8]>) -> Self {
        Self { inputs: Vec::new(), options: ReadOptions::default() }.and(name, file)
    }

    pub fn csv(file: impl AsRef<[u8]>) -> Self {
        Self::new("t.csv", file)
    }

    pub fn json(file: impl AsRef<[u8]>) -> Self {
        Self::new("t.json", file)
    }

    pub fn and(mut self, name: &str, file: impl AsRef<[u8]>) -> Self {
        self.inputs.push(Input::ranged(name, Arc::new(file.as_ref().to_vec())));
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut ReadOptions)) -> Self {
        change(&mut self.options);
        self
    }

    pub fn typed(self, column: &str, kind: &str) -> Self {
        self.with(|options| options.types.push((column.into(), kind.parse().unwrap())))
    }

    fn layout(&self, input: &Input) -> Result<Arc<Layout>> {
        Layout::sniff(input, &self.options, Precedent::default()).map(Arc::new)
    }

    fn reader(&self) -> Reader {
        Reader::new(Arc::new(self.options.clone()))
    }

    /// The guess from all the data.
    pub fn shape(&self) -> Shape {
        let (mut shape, mut reader) = (Shape::default(), self.reader());
        for input in &self.inputs {
            reader.start(self.layout(input).unwrap(), WHOLE_FILE).unwrap();
            while let Some(block) = reader.next_block().unwrap() {
                shape.observe(&block, None);
            }
        }
        shape
    }

    pub fn scan(&self, projection: Projection) -> Result<Vec<Value>> {
        let (mut scanner, mut rows) = (Scanner::new(self.reader(), Arc::new(projection)), Vec::new());
        for input in &self.inputs {
            scanner.start(self.layout(input)?, WHOLE_FILE)?;
            while let Some(batch) = scanner.next_batch()? {
                let batch = StructArray::from(batch);
                rows.extend((0..batch.len()).map(|row| value(&batch, row)));
            }
        }
        Ok(rows)
    }

    /// Starts from no guess at all, and widens it until the files fit.
    pub fn settle(&self) -> Result<(Shape, Vec<Value>)> {
        let mut shape = Shape::default();
        loop {
            let mut projection = knowing(&shape);
            (projection.columns, projection.is_whole) = (shape.columns(&self.options), true);
            match self.scan(projection) {
                Err(Error::Surprise(surprise)) => {
                    let (before, message) = (shape.clone(), surprise.to_string());
                    shape.merge(surprise.shape);
                    assert!(!shape.reads_like(&before), "the guess did not widen: {message}");
                }
                rows => return Ok((shape, rows?)),
            }
        }
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.settle().unwrap().1
    }

    /// The values of a column, which must not depend on how much the guess had seen.
    #[track_caller]
    pub fn column(&self, name: &str) -> Value {
        let pick = |rows: Vec<Value>| rows.iter().map(|row| row[name].clone()).collect::<Value>();
        let values = pick(self.rows());
        assert_eq!(pick(self.clone().with(|options| options.block_bytes = 1).rows()), values, "row by row");
        values
    }

    #[track_caller]
    pub fn error(&self) -> Error {
        self.settle().map(|(_, rows)| rows).unwrap_err()
    }

    pub fn doubt(&self, path: &str) -> Option<Doubt> {
        self.shape().doubt(&path.split('.').collect::<Vec<_>>(), &self.options)
    }
}

/// A projection of no columns.
pub fn knowing(shape: &Shape) -> Projection {
    let mut projection = Projection::default();
    projection.known = shape.names().map(String::from).collect();
    projection
}

/// Leaves out null members, which is how absent keys come back.
fn value(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        DataType::Null => Value::Null,
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => json!(array.as_boolean().value(row)),
        DataType::Int64 => json!(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float64 => json!(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => json!(array.as_primitive::<Decimal128Type>().value_as_string(row)),
        DataType::Date32 => json!(array.as_primitive::<Date32Type>().value_as_date(row).unwrap().to_string()),
        DataType::Time64(_) => {
            json!(array.as_primitive::<Time64MicrosecondType>().value_as_time(row).unwrap().to_string())
        }
        DataType::Timestamp(_, zone) => {
            let time = array.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row).unwrap();
            json!(format!("{time}{}", if zone.is_some() { "Z" } else { "" }))
        }
        DataType::Utf8View => json!(array.as_string_view().value(row)),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| value(&items, item)).collect()
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, column)| (field.name().clone(), value(column, row)));
            members.filter(|(_, value)| !value.is_null()).collect()
        }
        other => panic!("unexpected {other}"),
    }
}

#[test]
fn more_files_than_there_is_memory_for_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    (0..10).for_each(|file| std::fs::write(folder.path().join(format!("{file}.csv")), "a\n1\n").unwrap());
    let list = |bytes| chunkmill_scan::list_within(folder.path().to_str().unwrap(), bytes);
    assert_eq!(list(100_000).unwrap().len(), 10);
    assert!(matches!(list(1000), Err(chunkmill_scan::Error::Memory { .. })));
}
