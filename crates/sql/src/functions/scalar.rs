//! One implementation of DataFusion's scalar function interface, so that each function is a typing rule and a kernel.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// The signature of every function of ours: each decides for itself which types it takes.
pub(crate) static OWN_TYPING: LazyLock<Signature> =
    LazyLock::new(|| Signature::user_defined(Volatility::Immutable));

/// The types that the arguments are cast to, and the type of the result.
pub(super) type Typing = Option<(Vec<DataType>, DataType)>;

/// A deterministic function of one row.
#[derive(Debug)]
pub(crate) struct Scalar {
    pub(super) name: &'static str,
    /// Completes "NAME takes ..." in the message for wrong arguments.
    pub(super) takes: &'static str,
    pub(super) typing: fn(&[DataType]) -> Typing,
    pub(super) kernel: Kernel,
    /// Names a call in place of `name(arguments)`.
    pub(super) spelling: Option<fn(&[Expr]) -> String>,
}

#[derive(Debug)]
pub(super) enum Kernel {
    /// An operator, which is null only where an operand is. Constants are not expanded.
    Operator(fn(&[ColumnarValue]) -> Result<ArrayRef>),
    /// Takes every argument as an array.
    Arrays(fn(&[ArrayRef]) -> Result<ArrayRef>),
    /// Takes an array and settings, such as a pattern, that are prepared once a batch. A null setting gives null.
    Configured(fn(&ArrayRef, &[ScalarValue]) -> Result<ArrayRef>),
}

impl Scalar {
    pub(super) const fn new(
        name: &'static str,
        takes: &'static str,
        typing: fn(&[DataType]) -> Typing,
        kernel: Kernel,
    ) -> Self {
        Self { name, takes, typing, kernel, spelling: None }
    }

    pub(super) const fn spelled(mut self, spelling: fn(&[Expr]) -> String) -> Self {
        self.spelling = Some(spelling);
        self
    }

    pub(super) fn udf(&'static self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Function(self)))
    }

    pub(crate) fn call(&'static self, arguments: Vec<Expr>) -> Expr {
        self.udf().call(arguments)
    }

    fn evaluate(&self, arguments: &[ColumnarValue], rows: usize, result: &DataType) -> Result<ArrayRef> {
        let kernel = match self.kernel {
            Kernel::Operator(kernel) => return kernel(arguments),
            Kernel::Arrays(kernel) => return kernel(&ColumnarValue::values_to_arrays(arguments)?),
            Kernel::Configured(kernel) => kernel,
        };
        let (values, settings) = (arguments[0].to_array(rows)?, &arguments[1..]);
        let apply = |values: &ArrayRef, row: usize| {
            let settings = settings.iter().map(|setting| match setting {
                ColumnarValue::Scalar(value) => Ok(value.clone()),
                ColumnarValue::Array(array) => ScalarValue::try_from_array(array, row),
            });
            let settings = settings.collect::<Result<Vec<_>>>()?;
            if settings.iter().any(ScalarValue::is_null) {
                return Ok(new_null_array(result, values.len()));
            }
            kernel(values, &settings)
        };
        if rows == 0 {
            return Ok(new_null_array(result, 0));
        }
        if settings.iter().all(is_constant) {
            return apply(&values, 0);
        }
        let results = (0..rows).map(|row| apply(&values.slice(row, 1), row)).collect::<Result<Vec<_>>>()?;
        Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    }
}

fn is_constant(value: &ColumnarValue) -> bool {
    matches!(value, ColumnarValue::Scalar(_))
}

/// Runs another crate's function on an array and constants.
pub(super) fn delegate(
    function: &ScalarUDF,
    values: &ArrayRef,
    constants: Vec<ScalarValue>,
    result: DataType,
) -> Result<ArrayRef> {
    static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
    let field = |data_type| Arc::new(Field::new("", data_type, true));
    let args: Vec<ColumnarValue> =
        [Arc::clone(values).into()].into_iter().chain(constants.into_iter().map(Into::into)).collect();
    let call = ScalarFunctionArgs {
        arg_fields: args.iter().map(|argument| field(argument.data_type())).collect(),
        args,
        number_rows: values.len(),
        return_field: field(result),
        config_options: Arc::clone(&OPTIONS),
    };
    function.invoke_with_args(call)?.into_array(values.len())
}

/// The type of a column's values, however they are encoded.
pub(super) fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// The refusal of a call whose arguments have the wrong number or types.
pub(super) fn wrong_arguments(name: &str, takes: &str, given: &[DataType]) -> DataFusionError {
    let given: Vec<String> = given.iter().map(|given| value_type(given).to_string()).collect();
    plan_datafusion_err!("{name} takes {takes}, but was given ({})", given.join(", "))
}

#[derive(Debug)]
struct Function(&'static Scalar);

impl Function {
    fn typing(&self, given: &[DataType]) -> Typing {
        (self.0.typing)(&given.iter().map(|given| value_type(given).clone()).collect::<Vec<_>>())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.0.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(match self.0.spelling {
            Some(spelling) => spelling(arguments),
            None => {
                let names: Vec<_> =
                    arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
                format!("{}({})", self.0.name, names.join(","))
            }
        })
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    // Refusals are left to `return_type`, because DataFusion buries an error from here in boilerplate.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.typing(given).map_or_else(|| given.to_vec(), |(arguments, _)| arguments))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        let (_, result) =
            self.typing(given).ok_or_else(|| wrong_arguments(self.0.name, self.0.takes, given))?;
        Ok(result)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let given: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let nullable = !self.is_strict() || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.0.name, self.return_type(&given)?, nullable)))
    }

    fn is_strict(&self) -> bool {
        matches!(self.0.kernel, Kernel::Operator(_))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.args.iter().all(is_constant) {
            let result = self.0.evaluate(&call.args, 1, call.return_type())?;
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        self.0.evaluate(&call.args, call.number_rows, call.return_type()).map(ColumnarValue::Array)
    }
}
