//! Some rows of a column, still as codes where the file has a dictionary.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::Result;

#[derive(Clone)]
pub enum Values {
    Plain(ArrayRef),
    /// Every code lies within the dictionary, also that of a null.
    Coded {
        codes: UInt32Array,
        dictionary: ArrayRef,
    },
}

impl Values {
    pub fn into_array(self) -> Result<ArrayRef> {
        match self {
            Self::Plain(values) => Ok(values),
            Self::Coded { codes, dictionary } => chunkmill_exec::expand(codes, &dictionary),
        }
    }

    /// The rows of `picks`, or all.
    pub fn pick(self, picks: Option<&[u32]>) -> Result<Self> {
        picks.map_or(Ok(self.clone()), |picks| self.take(&picks.to_vec().into()))
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        Ok(match self {
            Self::Plain(values) => Self::Plain(take(values, rows, None)?),
            Self::Coded { codes, dictionary } => Self::Coded {
                codes: take(codes, rows, None)?.as_primitive().clone(),
                dictionary: dictionary.clone(),
            },
        })
    }

    pub fn concat(mut parts: Vec<Self>, data_type: &DataType) -> Result<Self> {
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or_else(|| Self::Plain(new_empty_array(data_type))));
        }
        if let Self::Coded { dictionary: first, .. } = &parts[0] {
            let codes = parts.iter().map(|part| match part {
                Self::Coded { codes, dictionary } if Arc::ptr_eq(dictionary, first) => {
                    Some(codes as &dyn Array)
                }
                _ => None,
            });
            if let Some(codes) = codes.collect::<Option<Vec<_>>>() {
                return Ok(Self::Coded {
                    codes: concat(&codes)?.as_primitive().clone(),
                    dictionary: first.clone(),
                });
            }
        }
        let arrays = parts.into_iter().map(Self::into_array).collect::<Result<Vec<_>>>()?;
        concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map(Self::Plain)
    }
}
