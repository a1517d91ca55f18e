//! One column of numbers or text in one row group. Each page is encoded in the way that its values call for.

use std::io::Write;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Compression as Codec, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::super::{OutputError, Result};
use super::dictionary::Dictionary;
use super::numbers::Numbers;
use super::packing::varint;
use super::texts::Texts;

pub(super) struct Flat {
    values: Values,
    dictionary: Dictionary,
    rows: u64,
    nulls: u64,
}

enum Values {
    Numbers(Numbers),
    Texts(Box<Texts>),
}

impl Flat {
    /// `None` for a type that is left to the `parquet` crate.
    pub fn new(data_type: &DataType, column: &ColumnDescPtr) -> Option<Self> {
        let values = match data_type {
            DataType::Utf8 | DataType::Binary => Values::Texts(Box::default()),
            other => Values::Numbers(Numbers::new(other, column.physical_type())?),
        };
        Some(Self { values, dictionary: Dictionary::default(), rows: 0, nulls: 0 })
    }

    pub fn held_bytes(&self) -> usize {
        self.dictionary.bytes.capacity()
            + match &self.values {
                Values::Numbers(numbers) => numbers.held_bytes(),
                Values::Texts(texts) => texts.held_bytes(),
            }
    }

    /// Writes the body of one page to `out`, and returns its encoding.
    pub fn encode(&mut self, arrays: &[ArrayRef], out: &mut Vec<u8>) -> Result<Encoding> {
        let rows: usize = arrays.iter().map(|array| array.len()).sum();
        let nulls: usize = arrays.iter().map(|array| array.logical_null_count()).sum();
        (self.rows, self.nulls) = (self.rows + rows as u64, self.nulls + nulls as u64);
        out.clear();
        levels(arrays, rows, nulls, out);
        match &mut self.values {
            Values::Numbers(numbers) => Ok(numbers.encode(arrays, &mut self.dictionary, out)),
            Values::Texts(texts) => texts.encode(arrays, &mut self.dictionary, out),
        }
    }

    /// Appends the dictionary and the `pages` to a row group.
    pub fn close<W: Write + Send>(
        self,
        pages: Vec<CompressedPage>,
        column: ColumnDescPtr,
        codec: Codec,
        group: &mut SerializedRowGroupWriter<W>,
    ) -> Result<()> {
        let Dictionary { bytes, entries, is_used, .. } = self.dictionary;
        let mut encodings: Vec<_> =
            pages.iter().map(CompressedPage::encoding).chain([Encoding::RLE]).collect();
        let size = bytes.len() + pages.iter().map(|page| page.compressed_size() + 32).sum::<usize>();
        let (mut chunk, mut uncompressed, mut data_offset) =
            (TrackedWrite::new(Vec::with_capacity(size)), 0, 0);
        let mut writer = SerializedPageWriter::new(&mut chunk);
        if is_used {
            let (buf, num_values) = (compress(codec, &bytes)?, entries as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, bytes.len()))?;
            (uncompressed, data_offset) = (written.uncompressed_size, written.compressed_size);
            encodings.push(Encoding::PLAIN);
        }
        for page in pages {
            uncompressed += writer.write_page(page)?.uncompressed_size;
        }
        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(codec)
            .set_encodings(encodings)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(is_used.then_some(0))
            .set_data_page_offset(data_offset as i64)
            .set_statistics(match &self.values {
                Values::Numbers(numbers) => numbers.statistics(self.nulls),
                Values::Texts(texts) => texts.statistics(self.nulls),
            })
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(group.append_column(&chunk, closed)?)
    }
}

/// Which rows have a value: one run if all have, and otherwise Arrow's own bits.
fn levels(arrays: &[ArrayRef], rows: usize, nulls: usize, out: &mut Vec<u8>) {
    out.extend([0; 4]);
    if nulls == 0 || nulls == rows {
        varint((rows as u64) << 1, out);
        out.push(u8::from(nulls == 0));
    } else {
        let mut bits = BooleanBufferBuilder::new(rows);
        for array in arrays {
            match array.logical_nulls() {
                Some(nulls) => bits.append_buffer(nulls.inner()),
                None => bits.append_n(array.len(), true),
            }
        }
        varint((rows.div_ceil(8) as u64) << 1 | 1, out);
        out.extend_from_slice(bits.as_slice());
    }
    let length = out.len() as u32 - 4;
    out[..4].copy_from_slice(&length.to_le_bytes());
}

/// A page of `rows`, from the `body` that [`Flat::encode`] wrote.
pub(super) fn page(body: &[u8], rows: usize, encoding: Encoding, codec: Codec) -> Result<CompressedPage> {
    let page = Page::DataPage {
        buf: compress(codec, body)?,
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    Ok(CompressedPage::new(page, body.len()))
}

fn compress(codec: Codec, bytes: &[u8]) -> Result<Bytes> {
    // A page's sizes have 31 bits, and bytes that do not compress grow a little.
    if bytes.len() > i32::MAX as usize / 4 * 3 {
        return Err(OutputError::Encode("Parquet cannot hold a value of more than 1.5 GiB".into()));
    }
    let compressed = match codec {
        Codec::SNAPPY => snap::raw::Encoder::new().compress_vec(bytes).map_err(std::io::Error::from)?,
        Codec::ZSTD(level) => zstd::bulk::compress(bytes, level.compression_level())?,
        Codec::GZIP(level) => {
            let mut encoder = flate2::write::GzEncoder::new(
                Vec::new(),
                flate2::Compression::new(level.compression_level()),
            );
            encoder.write_all(bytes)?;
            encoder.finish()?
        }
        _ => bytes.to_vec(),
    };
    Ok(compressed.into_boxed_slice().into())
}
