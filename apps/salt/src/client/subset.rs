//! A job for a few minions, chosen by chance.

use std::borrow::Borrow;
use std::hash::{BuildHasher, RandomState};

use tagbus_core::{Host, Scope, Standing};

use super::error::Error;
use super::master::Master;
use super::order::{OneOrMany, Order, Target};
use crate::data::Event;
use crate::job::JobTag;

/// The same order for `size` of its minions, among those that answer and have its function.
///
/// # Errors
/// If they cannot be asked, or none has it.
pub async fn for_subset<H: Host<Event: Borrow<Event>>>(
    master: &Master,
    scope: &Scope<H>,
    order: &Order,
    size: usize,
) -> Result<Order, Error> {
    let OneOrMany::One(function) = &order.fun else {
        return Err(Error::Order("fun must be one function, for a subset".into()));
    };
    let (mut survey, mut able) =
        (master.run(scope, &order.survey("sys.list_functions")).await?, Vec::new());
    while let Some(reply) = survey.next().await? {
        let event: &Event = reply.event.borrow();
        let functions = event.payload().value().ok().and_then(|data| data.get("return"));
        let has_it =
            functions.is_some_and(|all| all.items().any(|it| it.as_str() == Some(function)));
        able.extend(
            (has_it && reply.standing == Standing::Counted)
                .then(|| JobTag::sender_of(event.tag()).to_owned()),
        );
    }
    let chance = RandomState::new();
    able.sort_by_cached_key(|id| chance.hash_one(id));
    let chosen = Target::list(able.iter().take(size).map(String::as_str));
    if able.is_empty() { Err(Error::NoMinions) } else { Ok(order.retargeted(chosen)) }
}
