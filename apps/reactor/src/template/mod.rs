//! Expressions in a rule, filled in from an event.
//!
//! A rule's structure comes from the config alone. Nothing is rendered and then parsed: each
//! `{{ expression }}` gives one value, which stands where the expression stood.

mod context;
mod evaluator;
mod expression;
mod ordering;
mod program;
mod shape;
mod syntax;
mod target;
mod text;

pub(crate) use self::context::Context;
pub(crate) use self::evaluator::become_evaluator_if_asked;
pub(crate) use self::expression::{Expression, Guard};
pub(crate) use self::shape::Shape;
pub(crate) use self::syntax::Cost;
pub(crate) use self::target::TargetTemplate;
pub(crate) use self::text::Template;
