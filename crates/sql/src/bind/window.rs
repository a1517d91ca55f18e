//! The `OVER` clause.

use chunkmill_functions::{self as functions, Bound, Exclude, Frame, Over, Units};
use datafusion::sql::sqlparser::ast::{
    NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::{Binder, same_name};
use crate::Result;
use crate::error::fail;
use crate::parse::frame_exclusion;

impl<'a> Binder<'a> {
    pub(super) fn window(&mut self, window: &'a WindowType) -> Result<Over> {
        let mut over = Over { partition: Vec::new(), order: Vec::new(), frame: None };
        let mut specs: Vec<&'a WindowSpec> = Vec::new();
        let mut base = match window {
            WindowType::NamedWindow(name) => Some(name),
            WindowType::WindowSpec(spec) => {
                specs.push(spec);
                spec.window_name.as_ref()
            }
        };
        let mut named = self.level().named_windows;
        while let Some(name) = base {
            // Each window builds only on those before it.
            let Some(at) = named.iter().position(|it| same_name(&it.0.value, &name.value)) else {
                fail!(Name, "there is no window {name}");
            };
            base = match &named[at].1 {
                NamedWindowExpr::NamedWindow(name) => Some(name),
                NamedWindowExpr::WindowSpec(spec) => {
                    specs.push(spec);
                    spec.window_name.as_ref()
                }
            };
            named = &named[..at];
        }
        for spec in specs.into_iter().rev() {
            let exclude = spec.partition_by.first().and_then(frame_exclusion);
            let partition = &spec.partition_by[usize::from(exclude.is_some())..];
            let repeats = !over.partition.is_empty() && !partition.is_empty()
                || !over.order.is_empty() && !spec.order_by.is_empty()
                || over.frame.is_some() && spec.window_frame.is_some();
            if repeats {
                fail!(Syntax, "a window cannot replace a clause of the window that it builds on");
            }
            over.partition.extend(self.exprs(partition)?.into_iter().map(functions::key));
            over.order.extend(self.sort_keys(&spec.order_by)?);
            if let Some(frame) = &spec.window_frame {
                let units = match frame.units {
                    WindowFrameUnits::Rows => Units::Rows,
                    WindowFrameUnits::Range => Units::Range,
                    WindowFrameUnits::Groups => Units::Groups,
                };
                let start = self.frame_bound(&frame.start_bound)?;
                let end =
                    self.frame_bound(frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow))?;
                over.frame = Some(Frame { units, start, end, exclude: exclude.unwrap_or(Exclude::NoOthers) });
            }
        }
        Ok(over)
    }

    fn frame_bound(&mut self, bound: &'a WindowFrameBound) -> Result<Bound> {
        Ok(match bound {
            WindowFrameBound::CurrentRow => Bound::CurrentRow,
            WindowFrameBound::Preceding(None) => Bound::UnboundedPreceding,
            WindowFrameBound::Following(None) => Bound::UnboundedFollowing,
            WindowFrameBound::Preceding(Some(offset)) => Bound::Preceding(self.expr(offset)?),
            WindowFrameBound::Following(Some(offset)) => Bound::Following(self.expr(offset)?),
        })
    }
}
