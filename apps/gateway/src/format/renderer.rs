//! Renders each event once, for all the waits and streams that get it.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use tagbus_salt::internal::yaml;
use tagbus_service::lock;
use tagbus_tokio::Tagged;
use tokio::sync::OnceCell;

use super::event::{Shown, write_ascii_json};
use super::reply::Format;
use crate::buffers::{Buffers, LIGHT_LEN_MAX};
use crate::bus::{Delivery, Scope};
use crate::config::Config;
use crate::refusal::Refusal;

const KEPT_WEIGHT_MAX: usize = 1 << 20;

type Text = OnceCell<Result<Bytes, Refusal>>;

pub(crate) struct Renderer {
    table: Mutex<Table>,
    /// Has a heavy event count in the budget while it is being rendered.
    scope: Scope,
    kept_weight_max: usize,
}

#[derive(Default)]
struct Table {
    /// By their events' sequence numbers. A text lives while some socket is in the middle of it.
    texts: HashMap<(u64, Format), Weak<Text>>,
    /// The latest, with their events' weights. One client may be done before the next has begun.
    kept: VecDeque<(Arc<Text>, usize)>,
    kept_weight: usize,
}

/// Keeps a text where the others can find it.
struct InUse(Bytes, #[expect(dead_code, reason = "it is only held")] Arc<Text>);

impl Renderer {
    pub(crate) fn new(scope: Scope, config: &Config) -> Self {
        Self {
            table: Mutex::default(),
            scope,
            kept_weight_max: KEPT_WEIGHT_MAX.min(config.buffers / 32),
        }
    }

    /// The text ends with a newline. In JSON it is one line of ASCII.
    pub(crate) async fn render(
        &self,
        event: &Delivery,
        format: Format,
        buffers: &Buffers,
    ) -> Result<Bytes, Refusal> {
        let (text, weight) = (self.text_of(event, format), event.weight());
        let render = async || {
            let _room = (weight > LIGHT_LEN_MAX).then(|| self.scope.reserve_for(event));
            // YAML is written from a copy.
            let _copy =
                buffers.shared.try_reserve(if format == Format::Yaml { weight } else { 0 })?;
            buffers.write(weight, |out| match format {
                Format::Json => write_ascii_json(&Shown(event), out).and_then(|()| writeln!(out)),
                Format::Yaml => yaml::to_writer(out, &Shown(event)),
            })
        };
        let bytes = text.get_or_init(render).await.clone()?;
        Ok(if weight > self.kept_weight_max / 64 {
            Bytes::from_owner(InUse(bytes, text))
        } else {
            bytes
        })
    }

    fn text_of(&self, event: &Delivery, format: Format) -> Arc<Text> {
        let (key, table) = ((event.position.sequence, format), &mut *lock(&self.table));
        if let Some(text) = table.texts.get(&key).and_then(Weak::upgrade) {
            return text;
        } else if table.texts.len() == table.texts.capacity() {
            table.texts.retain(|_, text| text.strong_count() > 0);
            table.texts.reserve(table.texts.len());
        }
        let text = Arc::default();
        table.texts.insert(key, Arc::downgrade(&text));
        table.kept.push_back((text.clone(), event.weight()));
        table.kept_weight += event.weight();
        while let Some((_, weight)) =
            table.kept.pop_front_if(|_| table.kept_weight > self.kept_weight_max)
        {
            table.kept_weight -= weight;
        }
        text
    }

    /// Called each second, so that an idle gateway keeps nothing.
    pub(crate) fn sweep(&self) {
        let table = &mut *lock(&self.table);
        (table.kept, table.kept_weight) = Default::default();
    }
}

impl AsRef<[u8]> for InUse {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
