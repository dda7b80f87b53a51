//! An event as expressions see it, and their values as data again.
//!
//! A map is read where it lies, so asking a large return for its `fun` copies nothing else.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, Value};
use serde::ser::{Error as _, Serialize, Serializer};
use tagbus_salt::internal::{Bounded, Place, Plain, encode_within};
use tagbus_salt::{Data, Event};
use tagbus_service::units::show_size;

/// The most that one value may be filled to.
pub(super) const FILLED_LEN_MAX: usize = 64 << 20;

/// A map or a list is searched this often before it gets an index.
const SEARCHES_MAX: usize = 4;

/// The variables `tag`, `data` and `site`.
pub(crate) struct Context(Arc<Source>);

#[derive(Debug)]
struct Source {
    event: Event,
    /// It is checked when it is first asked for.
    data: OnceLock<Option<Place>>,
    has_missed: AtomicBool,
    /// The bytes that filling in has made.
    made: AtomicUsize,
}

impl Context {
    pub(crate) fn of(event: &Event) -> Self {
        Self(Arc::new(Source {
            event: event.clone(),
            data: OnceLock::new(),
            has_missed: false.into(),
            made: 0.into(),
        }))
    }

    pub(super) fn event(&self) -> &Event {
        &self.0.event
    }

    /// Counts bytes that have been made. A value is made up to three times on its way out.
    pub(super) fn spend(&self, bytes: usize) -> Result<(), String> {
        let limit = FILLED_LEN_MAX.max(3 * self.event().payload().as_msgpack().len());
        match self.0.made.fetch_add(bytes, Relaxed) + bytes <= limit {
            true => Ok(()),
            false => {
                Err(format!("filling in takes more than the limit of {}", show_size(limit as u64)))
            }
        }
    }

    /// For one evaluation.
    pub(super) fn variables(&self) -> Value {
        self.note_missed(false);
        Value::from_dyn_object(self.0.clone())
    }

    pub(super) fn note_missed(&self, has_missed: bool) {
        self.0.has_missed.store(has_missed, Relaxed);
    }

    /// Whether the last evaluation asked for anything that the event lacks.
    pub(super) fn has_missed(&self) -> bool {
        self.0.has_missed.load(Relaxed)
    }
}

impl Source {
    fn found(self: &Arc<Self>, value: Option<tagbus_salt::Value<'_>>) -> Option<Value> {
        if value.is_none() {
            self.has_missed.store(true, Relaxed);
        }
        value.map(|it| view(self, it))
    }
}

impl Object for Source {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let data = self.event.payload();
        match key.as_str()? {
            "tag" => Some(self.event.tag().into()),
            "site" => Some(data.site().into()),
            "data" => {
                let place = self.data.get_or_init(|| data.value().ok().map(Place::of));
                self.found(place.map(|place| place.within(data)))
            }
            _ => None,
        }
    }
}

fn view(source: &Arc<Source>, value: tagbus_salt::Value<'_>) -> Value {
    let scalar = (value.as_str().map(Value::from))
        .or_else(|| value.as_i64().map(Value::from))
        .or_else(|| value.as_u64().map(Value::from))
        .or_else(|| value.as_f64().map(Value::from))
        .or_else(|| value.as_bool().map(Value::from))
        .or_else(|| value.as_bytes().map(|bytes| Value::from_bytes(bytes.into())))
        .or_else(|| value.is_null().then(|| Value::from(())));
    scalar.unwrap_or_else(|| {
        let (searches, index) = Default::default();
        Value::from_object(Part {
            source: source.clone(),
            place: Place::of(value),
            searches,
            index,
        })
    })
}

/// A map, a list, or a msgpack extension.
#[derive(Debug)]
struct Part {
    source: Arc<Source>,
    place: Place,
    searches: AtomicUsize,
    /// So that going through it by its keys takes linear time.
    index: OnceLock<HashMap<Value, Place>>,
}

impl Part {
    fn value(&self) -> tagbus_salt::Value<'_> {
        self.place.within(self.source.event.payload())
    }

    /// Of two equal keys the first counts, as in a search.
    fn make_index(&self) -> HashMap<Value, Place> {
        let (value, mut index) = (self.value(), HashMap::new());
        let entries = value.entries().map(|(key, value)| (view(&self.source, key), value));
        for (key, value) in (0u64..).map(Value::from).zip(value.items()).chain(entries) {
            index.entry(key).or_insert(Place::of(value));
        }
        index
    }
}

impl Object for Part {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.value() {
            value if value.is_map() => ObjectRepr::Map,
            value if value.is_array() => ObjectRepr::Seq,
            _ => ObjectRepr::Plain,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let value = self.value();
        let found = match key.as_str() {
            _ if self.searches.fetch_add(1, Relaxed) >= SEARCHES_MAX => {
                let place = self.index.get_or_init(|| self.make_index()).get(key);
                place.map(|place| place.within(self.source.event.payload()))
            }
            Some(name) => value.get(name),
            None if value.is_array() => value.items().nth(key.as_usize()?),
            None => {
                value.entries().find(|entry| view(&self.source, entry.0) == *key).map(|it| it.1)
            }
        };
        self.source.found(found)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let view = |value| view(&self.source, value);
        match self.value() {
            map if map.is_map() => {
                let entries =
                    Vec::from_iter(map.entries().map(|(key, value)| (view(key), view(value))));
                Enumerator::KeyValueIter(Box::new(entries.into_iter()))
            }
            list if list.is_array() => Enumerator::Values(list.items().map(view).collect()),
            _ => Enumerator::NonEnumerable,
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        let value = self.value();
        (value.is_map() || value.is_array())
            .then(|| value.items().count() + value.entries().count())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.value())
    }
}

pub(super) fn to_data(value: &Value, len_max: usize) -> Result<Data, String> {
    encode_within(&Filled(value), len_max)
}

pub(super) fn to_json(value: &Value) -> Result<String, Error> {
    let json = to_data(value, FILLED_LEN_MAX).and_then(|data| {
        let (value, mut json) =
            (data.value().map_err(|it| it.to_string())?, Bounded::new(FILLED_LEN_MAX));
        serde_json::to_writer(&mut json, &Plain(value)).map_err(|error| error.to_string())?;
        String::from_utf8(json.bytes).map_err(|error| error.to_string())
    });
    json.map_err(|problem| Error::new(ErrorKind::BadSerialization, problem))
}

/// What has come from the event unchanged is written exactly as it was.
struct Filled<V>(V);

impl<V: std::borrow::Borrow<Value>> Serialize for Filled<V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let value = self.0.borrow();
        if let Some(part) = value.downcast_object_ref::<Part>() {
            return part.value().serialize(out);
        }
        let items = || value.try_iter().map_err(S::Error::custom);
        match value.kind() {
            ValueKind::None => out.serialize_unit(),
            ValueKind::Bool => out.serialize_bool(value.is_true()),
            ValueKind::Number if !value.is_integer() => {
                out.serialize_f64(value.clone().try_into().map_err(S::Error::custom)?)
            }
            ValueKind::Number => match (value.as_i64(), u64::try_from(value.clone())) {
                (Some(number), _) => out.serialize_i64(number),
                (_, Ok(number)) => out.serialize_u64(number),
                _ => out.collect_str(value),
            },
            ValueKind::String => out.serialize_str(value.as_str().unwrap_or_default()),
            ValueKind::Bytes => out.serialize_bytes(value.as_bytes().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => out.collect_seq(items()?.map(Filled)),
            ValueKind::Map => out.collect_map(items()?.map(|key| {
                let entry = value.get_item(&key).unwrap_or_default();
                (Filled(key), Filled(entry))
            })),
            _ => Err(S::Error::custom("a part of it has no value")),
        }
    }
}
