//! What an expression's syntax tree says of it.

use minijinja::machinery::ast::{BinOpKind, CallArg, CompareOpKind, Expr};
use minijinja::machinery::parse_expr;
use tagbus_core::Tagged;
use tagbus_salt::Event;

use crate::aside::LIGHT_LEN_MAX;

/// A filter or a test that an expression uses.
#[derive(PartialEq, Eq)]
pub(super) enum Named {
    Filter(String),
    Test(String),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// It has a `default`, or asks whether something is defined.
    pub(super) provides_for_missing: bool,
    /// It is an `if` with no `else`.
    pub(super) lacks_else: bool,
    /// Its value may come straight from `quote`.
    pub(super) may_be_quoted: bool,
    /// A mark of safety on its value can only be from `quote` or `safe`. Other filters make or keep
    /// that mark too, though not for a shell.
    pub(super) is_mark_trusted: bool,
    pub(super) cost: Cost,
}

/// A bound on how many times the work passes over its event's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost(usize);

/// How much longer a text may get by being quoted or escaped.
const GROWTH: usize = 6;

/// Filters and methods that pass over their input once, and add nothing to it.
const LINEAR: [&str; 21] = [
    "abs",
    "bool",
    "count",
    "endswith",
    "first",
    "float",
    "get",
    "int",
    "items",
    "keys",
    "last",
    "length",
    "lower",
    "round",
    "safe",
    "split",
    "startswith",
    "strip",
    "trim",
    "upper",
    "values",
];

impl Cost {
    /// Whether the bus's thread can afford it, for this event.
    pub(crate) fn is_light(self, event: &Event) -> bool {
        self.0.max(8).saturating_mul(event.weight()) <= 8 * LIGHT_LEN_MAX
    }

    fn of(root: &Expr<'_>) -> Self {
        Self(
            walk(root, operands)
                .map(growth)
                .fold(walk(root, operands).count(), usize::saturating_mul),
        )
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        Self(costs.map(|cost| cost.0).fold(0, usize::saturating_add))
    }
}

/// By how much one step may multiply the work. It is without bound unless we know better.
fn growth(step: &Expr<'_>) -> usize {
    let is_fixed = |it: &Expr<'_>| {
        walk(it, operands).all(|it| {
            matches!(it, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::UnaryOp(_))
        })
    };
    let from_event = || operands(step).into_iter().filter(|it| !is_fixed(it)).count();
    let name = match step {
        Expr::BinOp(it) => match it.op {
            BinOpKind::Mul | BinOpKind::Pow | BinOpKind::Rem => return usize::MAX,
            BinOpKind::In => "in",
            BinOpKind::ScAnd | BinOpKind::ScOr => return 1,
            BinOpKind::Concat => return GROWTH,
            _ => return if from_event() > 1 { GROWTH } else { 1 },
        },
        Expr::Compare(it)
            if it
                .ops
                .iter()
                .any(|it| matches!(it.op, CompareOpKind::In | CompareOpKind::NotIn)) =>
        {
            "in"
        }
        Expr::Compare(_) => return GROWTH,
        Expr::Filter(it) => it.name,
        Expr::Test(_) => "is",
        Expr::Call(it) => {
            if let Expr::GetAttr(method) = &it.expr {
                method.name
            } else {
                ""
            }
        }
        _ => return 1,
    };
    match name {
        "default" | "d" => 1,
        _ if from_event() > 1 => usize::MAX,
        "quote" | "string" | "tojson" => GROWTH,
        _ if ["in", "is"].contains(&name) || LINEAR.contains(&name) => 1,
        _ => usize::MAX,
    }
}

/// One that cannot be parsed has nothing to tell.
pub(super) fn read(source: &str) -> (Traits, Vec<Named>) {
    let Ok(root) = parse_expr(source) else { return Default::default() };
    let names = Vec::from_iter(walk(&root, operands).flat_map(names_in));
    let provides = |name: &Named| match name {
        Named::Filter(name) => matches!(&**name, "default" | "d"),
        Named::Test(name) => matches!(&**name, "defined" | "undefined"),
    };
    let results = || walk(&root, branches).filter(|it| branches(it).is_empty());
    let is_filter =
        |it: &Expr<'_>, names: &[&str]| matches!(it, Expr::Filter(it) if names.contains(&it.name));
    let is_unmarked = |it: &Expr<'_>| !walk(it, operands).any(|it| matches!(it, Expr::Filter(_)));
    let traits = Traits {
        cost: Cost::of(&root),
        provides_for_missing: names.iter().any(provides),
        lacks_else: walk(&root, branches)
            .any(|it| matches!(it, Expr::IfExpr(it) if it.false_expr.is_none())),
        may_be_quoted: results().any(|it| is_filter(it, &["quote"])),
        is_mark_trusted: results().all(|it| is_filter(it, &["quote", "safe"]) || is_unmarked(it)),
    };
    (traits, names)
}

type Step = for<'a, 's> fn(&'a Expr<'s>) -> Vec<&'a Expr<'s>>;

/// Without recursion, since a long sum is as deep as it is long.
fn walk<'a, 's>(root: &'a Expr<'s>, step: Step) -> impl Iterator<Item = &'a Expr<'s>> {
    let mut ahead = vec![root];
    std::iter::from_fn(move || ahead.pop().inspect(|it| ahead.extend(step(it))))
}

/// The parts whose values can become its own.
fn branches<'a, 's>(expression: &'a Expr<'s>) -> Vec<&'a Expr<'s>> {
    match expression {
        Expr::IfExpr(it) => it.false_expr.iter().chain([&it.true_expr]).collect(),
        Expr::BinOp(it) => vec![&it.left, &it.right],
        _ => Vec::new(),
    }
}

fn operands<'a, 's>(expression: &'a Expr<'s>) -> Vec<&'a Expr<'s>> {
    let values = |args: &'a [CallArg<'s>]| {
        args.iter().map(
            |(CallArg::Pos(it)
             | CallArg::Kwarg(_, it)
             | CallArg::PosSplat(it)
             | CallArg::KwargSplat(it))| it,
        )
    };
    match expression {
        Expr::Var(_) | Expr::Const(_) => Vec::new(),
        Expr::Slice(it) => {
            [&it.start, &it.stop, &it.step].into_iter().flatten().chain([&it.expr]).collect()
        }
        Expr::UnaryOp(it) => vec![&it.expr],
        Expr::BinOp(it) => vec![&it.left, &it.right],
        Expr::Compare(it) => it.ops.iter().map(|op| &op.expr).chain([&it.expr]).collect(),
        Expr::IfExpr(it) => it.false_expr.iter().chain([&it.test_expr, &it.true_expr]).collect(),
        Expr::Filter(it) => values(&it.args).chain(&it.expr).collect(),
        Expr::Test(it) => values(&it.args).chain([&it.expr]).collect(),
        Expr::GetAttr(it) => vec![&it.expr],
        Expr::GetItem(it) => vec![&it.expr, &it.subscript_expr],
        Expr::Call(it) => values(&it.args).chain([&it.expr]).collect(),
        Expr::List(it) => it.items.iter().collect(),
        Expr::Tuple(it) => it.items.iter().collect(),
        Expr::Map(it) => it.keys.iter().chain(&it.values).collect(),
    }
}

/// Some filters take the name of another, or of a test.
fn names_in(expression: &Expr<'_>) -> Vec<Named> {
    let filter = match expression {
        Expr::Filter(filter) => filter,
        Expr::Test(test) => return vec![Named::Test(test.name.into())],
        _ => return Vec::new(),
    };
    let argument = |place: usize| match filter.args.get(place)? {
        CallArg::Pos(Expr::Const(name)) => name.value.as_str().map(String::from),
        _ => None,
    };
    let other = match filter.name {
        "map" => argument(0).map(Named::Filter),
        "select" | "reject" => argument(0).map(Named::Test),
        "selectattr" | "rejectattr" => argument(1).map(Named::Test),
        _ => None,
    };
    [Named::Filter(filter.name.into())].into_iter().chain(other).collect()
}
