//! A Python function in SQL.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use chunkmill_scan::lattice;
use chunkmill_table::external::{External, conform};
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::crew::{Crew, Host};
use crate::function::{Failure, Function, Reply};
use crate::step::not_allowed;
use crate::{calls, frame};

pub struct Scalar {
    function: Arc<Function>,
    /// The types of the parameters, which are null where there is no hint, and last that of the result.
    signature: Vec<u8>,
    result: FieldRef,
    /// Set where Python may run.
    crew: Option<Crew>,
    /// The first. It cancels the calls of the other partitions, and one of those may be heard before it.
    failure: OnceLock<Failure>,
}

impl Scalar {
    /// `signature` is an Arrow IPC stream.
    pub(crate) fn external(function: Function, signature: &[u8], host: Option<Host>) -> Result<External> {
        let schema = frame::decode(signature)?.schema();
        let mut parameters: Vec<_> = schema.fields().iter().map(|field| lattice::canonical(field)).collect();
        let result = Arc::new(parameters.pop().unwrap_or_else(|| Field::new("", DataType::Null, true)));
        let parameters =
            parameters.iter().map(|it| Some(it.data_type().clone()).filter(|it| !it.is_null())).collect();
        let function = Arc::new(function);
        let crew = host.map(|host| Crew::new(function.clone(), Host { watch: host.watch.nested(), ..host }));
        let scalar = Self {
            function,
            signature: signature.to_vec(),
            result: result.clone(),
            crew,
            failure: OnceLock::new(),
        };
        Ok(External { function: Arc::new(ScalarUDF::new_from_impl(scalar)), parameters, result })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        frame::write(&mut bytes, &self.signature, &self.function.to_bytes()?)?;
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8], host: Option<Host>) -> Result<Arc<ScalarUDF>> {
        let (signature, function): (Vec<u8>, _) = frame::read(bytes)?;
        Ok(Self::external(Function::from_bytes(&function)?, &signature, host)?.function)
    }

    fn call(&self, crew: &Crew, arguments: RecordBatch) -> Result<ArrayRef> {
        let mut parts = vec![new_empty_array(self.result.data_type())];
        let outcome = calls::run(crew, &mut [Ok(arguments)].into_iter(), &mut |reply| {
            match reply {
                Reply::Rows(rows) => {
                    let values = conform(frame::decode(&rows)?.column(0), &self.result);
                    parts.push(values.map_err(|misfit| chunkmill_table::Error::Other(misfit.into()))?);
                }
                // Its rows are counted within this batch, which means nothing to the user.
                Reply::Failed(own) => _ = self.failure.set(Failure { rows: 0, ..*own }),
            }
            Ok(())
        });
        self.failure.get().cloned().map_or(Ok(()), Err)?;
        outcome?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.function.name)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.function.id == other.function.id
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.id.hash(state);
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        &ANY
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let crew = self.crew.as_ref().ok_or_else(not_allowed)?;
        let columns =
            call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let fields = columns
            .iter()
            .enumerate()
            .map(|(at, it)| Field::new(at.to_string(), it.data_type().clone(), true));
        let (schema, rows) = (Schema::new(fields.collect::<Vec<_>>()), Some(call.number_rows));
        let arguments = RecordBatch::try_new_with_options(
            schema.into(),
            columns,
            &RecordBatchOptions::new().with_row_count(rows),
        )?;
        // The scan that feeds it needs this thread meanwhile.
        tokio::task::block_in_place(|| self.call(crew, arguments)).map(ColumnarValue::Array)
    }
}
