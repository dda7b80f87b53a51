//! What an expression's syntax tree says of it.

use minijinja::machinery::ast::{CallArg, Expr};
use minijinja::machinery::parse_expr;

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
