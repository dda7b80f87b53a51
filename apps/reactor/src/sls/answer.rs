//! The actions that the renderer hands back.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};
use tagbus_salt::client::TargetType;
use tagbus_salt::{Data, Value};

use crate::action::{Call, Client, Deed, Job};

const ACTIONS_MAX: usize = 10_000;

/// An action that cannot be read fails by itself, as in Salt.
pub(crate) fn read(answer: &Data) -> Result<Vec<Result<Deed, String>>, String> {
    let digits = answer.value().ok().and_then(|answer| answer.get("actions")?.as_str());
    let actions =
        Data::from_msgpack(hex::decode(digits.unwrap_or_default()).map_err(|it| it.to_string())?);
    let actions = actions.value().map_err(|it| format!("cannot read the actions: {it}"))?;
    match actions.items().nth(ACTIONS_MAX) {
        Some(_) => Err(format!("the files have more than the limit of {ACTIONS_MAX} actions")),
        None => Ok(actions.items().map(deed).collect()),
    }
}

fn deed(action: Value<'_>) -> Result<Deed, String> {
    let text = |key| action.get(key).map(|it| it.to_string()).unwrap_or_default();
    let items = |key| action.get(key).into_iter().flat_map(Value::one_or_many);
    let table = |key| -> BTreeMap<_, _> {
        let entries = action.get(key).into_iter().flat_map(Value::entries);
        entries.map(|(key, value)| (key.to_string(), Data::from_serde(&value))).collect()
    };
    let (function, args, kwargs) =
        (text("fun"), items("arg").map(|it| Data::from_serde(&it)).collect(), table("kwarg"));
    let client = match &*text("client") {
        "runner" => Client::Runner,
        "wheel" => Client::Wheel,
        _ => {
            let target_type =
                TargetType::deserialize(StrDeserializer::<ValueError>::new(&text("tgt_type")));
            let target_type =
                target_type.map_err(|error| format!("cannot use tgt_type: {error}"))?;
            let (target, options) =
                (items("tgt").map(|it| it.to_string()).collect(), table("options"));
            let job = Job {
                function,
                target,
                target_type,
                args,
                kwargs,
                options,
                batch: None,
                waits: false,
            };
            return Ok(Deed::Job(job.into()));
        }
    };
    Ok(Deed::Call(Call { client, function, args, kwargs, waits: true }))
}
