//! Kernels, and the one DataFusion function that runs any of them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::input::Input;
use crate::{Expr, Kind, Result};

/// Computes a column from columns.
pub(crate) type Run = fn(&Input) -> Result<ArrayRef>;

/// A computation on whole arrays, which a worker can find by its name.
pub struct Kernel {
    name: &'static str,
    run: Run,
    is_volatile: bool,
    can_fail: fn(&[Expr]) -> bool,
}

impl Kernel {
    /// A kernel that always gives the same result, and refuses no ordinary value.
    pub(crate) const fn new(name: &'static str, run: Run) -> Self {
        Self { name, run, is_volatile: false, can_fail: |_| false }
    }

    pub(crate) const fn volatile(mut self) -> Self {
        self.is_volatile = true;
        self
    }

    /// Says that it refuses some ordinary values.
    pub(crate) const fn fallible(self) -> Self {
        self.fallible_if(|_| true)
    }

    pub(crate) const fn fallible_if(mut self, test: fn(&[Expr]) -> bool) -> Self {
        self.can_fail = test;
        self
    }

    /// The name that no other kernel has.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it may give another value each time.
    pub fn is_volatile(&self) -> bool {
        self.is_volatile
    }

    /// Whether it refuses some ordinary values of these operands.
    pub fn can_fail(&self, operands: &[Expr]) -> bool {
        (self.can_fail)(operands)
    }

    pub(crate) fn udf(&'static self, result: impl Into<Option<DataType>>) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Udf { kernel: self, result: result.into() }))
    }

    fn evaluate(&self, operands: &[ColumnarValue], rows: usize, result: &DataType) -> Result<ColumnarValue> {
        let is_constant =
            !self.is_volatile && operands.iter().all(|operand| matches!(operand, ColumnarValue::Scalar(_)));
        if rows == 0 {
            return Ok(datafusion::arrow::array::new_empty_array(result).into());
        }
        let values = (self.run)(&Input::new(operands, if is_constant { 1 } else { rows }, result)?)?;
        debug_assert_eq!(values.data_type(), result, "the result of {}", self.name);
        Ok(if is_constant { ScalarValue::try_from_array(&values, 0)?.into() } else { values.into() })
    }
}

impl Expr {
    /// A call of a kernel, or its value if the operands are constants.
    ///
    /// A failure is left for run time, since no row may ever reach the call.
    pub fn call(kernel: &'static Kernel, args: Vec<Self>, data_type: DataType) -> Self {
        let call = Self::new(Kind::Call(kernel), args, data_type);
        match call.value() {
            Some(Ok(value)) => Self::new(Kind::Literal(value), Vec::new(), call.data_type),
            _ => call,
        }
    }

    /// The outcome of a call whose operands are constants.
    pub(crate) fn value(&self) -> Option<Result<ScalarValue>> {
        let Kind::Call(kernel @ Kernel { is_volatile: false, .. }) = self.kind else { return None };
        let constants: Vec<_> =
            self.args.iter().map(|arg| arg.as_constant().map(Into::into)).collect::<Option<_>>()?;
        match kernel.evaluate(&constants, 1, &self.data_type) {
            Ok(ColumnarValue::Scalar(value)) => Some(Ok(value)),
            Ok(ColumnarValue::Array(_)) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The signature of a function whose operands already have their types.
pub(crate) fn any_operands(is_volatile: bool) -> &'static Signature {
    static SIGNATURES: LazyLock<[Signature; 2]> =
        LazyLock::new(|| [Volatility::Immutable, Volatility::Volatile].map(Signature::user_defined));
    &SIGNATURES[usize::from(is_volatile)]
}

#[derive(Debug)]
struct Udf {
    kernel: &'static Kernel,
    /// `None` for the one that a worker finds by name, which stands for a call with any result.
    result: Option<DataType>,
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.kernel == other.kernel
            && self.result.as_ref().zip(other.result.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.kernel.name
    }

    fn signature(&self) -> &Signature {
        any_operands(self.kernel.is_volatile)
    }

    fn coerce_types(&self, given: &[DataType]) -> EngineResult<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.result.clone().unwrap_or(DataType::Null))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        Ok(self.kernel.evaluate(&call.args, call.number_rows, call.return_type())?)
    }
}
