//! How long the data that a flow borrows lives.

use std::marker::PhantomData;

use crate::Result;
use crate::engine::{Plan, Stage};

/// Says that a flow's closures and items borrow data that lives for `'a`.
///
/// It is inferred, so write it only in a signature: `fn prices<'a>(list: &'a List) -> Flow<u64, Borrows<'a>>`.
/// A plain `Flow<T>` borrows nothing. It is a type and not a lifetime so that it can have that default.
#[derive(Debug)]
pub struct Borrows<'a>(PhantomData<&'a ()>);

/// Gives the boxed closures of a flow their lifetime. Only [`Borrows`] has it.
pub trait Scope {
    type Build<T>;
    type Make<S>;
    type Look<T, R>;
    type Take<T, R>;
    type Update<S, T, R>;
}

impl<'a> Scope for Borrows<'a> {
    type Build<T> = Build<'a, T>;
    type Make<S> = Box<dyn Fn() -> S + Send + Sync + 'a>;
    type Look<T, R> = Box<dyn Fn(&T) -> R + Send + Sync + 'a>;
    type Take<T, R> = Box<dyn Fn(T) -> R + Send + Sync + 'a>;
    type Update<S, T, R> = Box<dyn Fn(&mut S, &T) -> R + Send + Sync + 'a>;
}

type BuildFn<'a, T> = dyn FnOnce(&mut Plan<'a>) -> Result<Stage<'a, T>> + Send + 'a;

/// Adds a flow's stages to a plan, and returns the last.
pub struct Build<'a, T>(pub(crate) Box<BuildFn<'a, T>>);
