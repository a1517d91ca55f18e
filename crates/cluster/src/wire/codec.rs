//! Plans as bytes. DataFusion and Ballista encode their own steps, and this adds ours.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use chunkmill_python::{CallExec, Function, Host, Scalar};
use chunkmill_table::remote::TextParts;
use chunkmill_table::store::WriteChunksExec;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode, PhysicalPlanNode};
use prost::Message;

use super::loader::LoadExec;
use super::pinned_join::PinnedJoin;
use super::protocol::Plan;

/// The first byte of a step says what the others are.
mod kind {
    pub const SHUFFLE: u8 = 0;
    pub const TEXT: u8 = 1;
    pub const JOIN: u8 = 2;
    pub const WRITE: u8 = 3;
    pub const LOAD: u8 = 4;
    pub const CALL: u8 = 5;
}

#[derive(Clone, PartialEq, Message)]
struct TextScan {
    #[prost(bytes, tag = "1")]
    settings: Vec<u8>,
    #[prost(message, required, tag = "2")]
    row_schema: protobuf::Schema,
    #[prost(message, optional, tag = "3")]
    filter: Option<PhysicalExprNode>,
    #[prost(message, repeated, tag = "4")]
    groups: Vec<Group>,
}

#[derive(Clone, PartialEq, Message)]
struct Group {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
}

#[derive(Clone, PartialEq, Message)]
struct Piece {
    #[prost(bytes, tag = "1")]
    address: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    constants: Vec<protobuf::ScalarValue>,
}

#[derive(Debug, Default)]
pub struct Codec {
    shuffles: BallistaPhysicalExtensionCodec,
    only_passes_on: bool,
    /// Where the Python functions of a plan run, if they may.
    python: Option<Host>,
}

impl Codec {
    /// Leaves lists of files packed, since Ballista copies a stage's whole plan for each of its tasks.
    pub fn for_scheduler() -> Self {
        Self { only_passes_on: true, ..Self::default() }
    }

    pub fn for_worker(python: Option<Host>) -> Self {
        Self { python, ..Self::default() }
    }

    pub fn encode(&self, plan: &Plan) -> Result<Vec<u8>> {
        Ok(PhysicalPlanNode::try_from_physical_plan(plan.clone(), self)?.encode_to_vec())
    }

    pub fn decode(&self, bytes: &[u8], context: &TaskContext) -> Result<Plan> {
        PhysicalPlanNode::try_decode(bytes)?.try_into_physical_plan(context, self)
    }

    fn encode_text(
        &self,
        parts: TextParts,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Vec<u8>> {
        let piece = |(address, constants): (_, Vec<ScalarValue>)| {
            Ok(Piece {
                address,
                constants: constants.iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
            })
        };
        let group =
            |pieces: Vec<_>| Ok(Group { pieces: pieces.into_iter().map(piece).collect::<Result<_>>()? });
        let scan = TextScan {
            settings: parts.settings,
            row_schema: parts.row_schema.as_ref().try_into()?,
            filter: parts.filter.map(|filter| converter.physical_expr_to_proto(&filter, self)).transpose()?,
            groups: parts.groups.into_iter().map(group).collect::<Result<_>>()?,
        };
        Ok(scan.encode_to_vec())
    }

    fn decode_text(
        &self,
        bytes: &[u8],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let scan = TextScan::decode(bytes).map_err(external)?;
        let (schema, context) =
            (Schema::try_from(&scan.row_schema)?, PhysicalPlanDecodeContext::new(context, self));
        let piece = |Piece { address, constants }| {
            Ok((address, constants.iter().map(ScalarValue::try_from).collect::<Result<_, _>>()?))
        };
        let groups = scan.groups.into_iter().map(|group| group.pieces.into_iter().map(piece).collect());
        let filter = scan.filter.map(|filter| converter.proto_to_physical_expr(&filter, &schema, &context));
        let parts = TextParts {
            settings: scan.settings,
            filter: filter.transpose()?,
            row_schema: Arc::new(schema),
            groups: groups.collect::<Result<_>>()?,
        };
        parts.into_plan(self.only_passes_on)
    }
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let (kind, bytes) = if let Some(parts) = TextParts::of(&*node)? {
            (kind::TEXT, self.encode_text(parts, converter)?)
        } else if let Some(PinnedJoin(join)) = node.downcast_ref() {
            // Its sides are encoded beside it, where Ballista finds them.
            let sides =
                join.children().into_iter().map(|side| Arc::new(EmptyExec::new(side.schema())) as Plan);
            (kind::JOIN, self.encode(&replace_children_if_necessary(join.clone(), sides.collect())?)?)
        } else if let Some(write) = node.downcast_ref::<WriteChunksExec>() {
            (kind::WRITE, serde_json::to_vec(write.settings()).map_err(external)?)
        } else if let Some(load) = node.downcast_ref::<LoadExec>() {
            (kind::LOAD, serde_json::to_vec(&load.call).map_err(external)?)
        } else if let Some(call) = node.downcast_ref::<CallExec>() {
            (kind::CALL, [&call.piece.to_le_bytes()[..], &call.function.to_bytes()?].concat())
        } else {
            let mut bytes = Vec::new();
            self.shuffles.try_encode(node, &mut bytes, converter)?;
            (kind::SHUFFLE, bytes)
        };
        buffer.push(kind);
        buffer.extend(bytes);
        Ok(())
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        Ok(match (buffer.split_first(), inputs) {
            (Some((&kind::SHUFFLE, bytes)), _) => {
                self.shuffles.try_decode(bytes, inputs, context, converter)?
            }
            (Some((&kind::TEXT, bytes)), []) => self.decode_text(bytes, context, converter)?,
            (Some((&kind::JOIN, bytes)), [_, _]) => Arc::new(PinnedJoin(replace_children_if_necessary(
                self.decode(bytes, context)?,
                inputs.to_vec(),
            )?)),
            (Some((&kind::WRITE, bytes)), [input]) => Arc::new(WriteChunksExec::new(
                input.clone(),
                serde_json::from_slice(bytes).map_err(external)?,
            )),
            (Some((&kind::LOAD, bytes)), [input]) => {
                LoadExec::above(input.clone(), serde_json::from_slice(bytes).map_err(external)?)
            }
            (Some((&kind::CALL, bytes)), [input]) => {
                let (piece, function) = bytes
                    .split_first_chunk()
                    .ok_or_else(|| internal_datafusion_err!("a call is cut short"))?;
                let function = Arc::new(Function::from_bytes(function)?);
                CallExec::above(input.clone(), function, u64::from_le_bytes(*piece), self.python.clone())
            }
            _ => return Err(internal_datafusion_err!("a step of an unknown kind")),
        })
    }

    /// Any other function travels as its name.
    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.extend(function.inner().downcast_ref().map(Scalar::to_bytes).transpose()?.unwrap_or_default());
        Ok(())
    }

    fn try_decode_udf(&self, _: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        Scalar::from_bytes(buffer, self.python.clone())
    }
}
