//! `tagbus fire`: publishes events, and succeeds only once the bus has them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tagbus_salt::client::{Error, Master};
use tagbus_salt::internal::{check_publishable, loss};
use tagbus_salt::{Data, Event, json};

use crate::recording::Recording;
use crate::status::Status;
use crate::{flags, live, output};

const RETRY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The event's tag
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    tag: Option<String>,

    /// Its data: one JSON object, or key=value words whose values are read as `salt` reads them
    #[arg(value_name = "JSON | KEY=VALUE")]
    data: Vec<String>,

    /// Publish every event of a raw capture or of JSON Lines; - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    /// Give up when the bus has taken nothing for this long
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    timeout: Duration,

    /// Print {"fired": N} at the end
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    bus: live::Args,
}

pub fn run(args: &Args) -> Result<Status> {
    let mut master = args.bus.master()?.patience(args.timeout);
    let (fired, status) = live::runtime()?.block_on(async {
        match (&args.from, &args.tag) {
            (Some(file), _) => fire_all(&mut master, file, args).await,
            (None, tag) => {
                let event = prepare(tag.as_deref().unwrap_or_default(), read_data(&args.data)?)?;
                master.fire(&[event]).await?;
                Ok((1, Status::Done))
            }
        }
    })?;
    if args.json {
        let mut out = output::stdout();
        output::json_line(&mut out, &serde_json::json!({ "fired": fired }))?;
        out.flush()?;
    }
    Ok(status)
}

fn read_data(words: &[String]) -> Result<Data> {
    if let [text] = words
        && (text.trim_start().starts_with(['{', '[']) || !text.contains('='))
    {
        let problem =
            r#"the data must be one JSON object, as in '{"env": "prod"}', or key=value words"#;
        return json::parse_data(text.as_bytes()).context(problem);
    }
    let fields = words.iter().map(|word| {
        let field =
            word.split_once('=').filter(|(key, _)| !key.is_empty() && !key.starts_with('{'));
        field.with_context(|| format!("{word} is not key=value; JSON must be quoted as one word"))
    });
    Ok(Data::from_words(fields.collect::<Result<Vec<_>>>()?))
}

/// Salt's readers take it for granted that data is a map with a stamp.
fn prepare(tag: &str, data: Data) -> Result<Event> {
    check_publishable(tag)?;
    ensure!(
        data.value()?.is_map(),
        "an event's data must be an object, since Salt's readers expect one"
    );
    Ok(Event::new(tag, data.stamped()))
}

async fn fire_all(master: &mut Master, file: &Path, args: &Args) -> Result<(usize, Status)> {
    let mut recording = Recording::open(file, &args.bus.frames)?;
    let (mut fired, mut batch) = (0, Vec::new());
    loop {
        while let Some(event) = recording.next_buffered() {
            let tag = event.tag().to_owned();
            match prepare(&tag, event.into_payload()) {
                Err(_) if tag == loss::TAG => output::warn(format_args!(
                    "{}: the recording lacks events here",
                    recording.place()
                )),
                Ok(event) => batch.push(event),
                Err(error) => recording.reject(recording.place(), error),
            }
        }
        let patience = if fired == 0 { Duration::ZERO } else { args.timeout };
        let sent = fire_when_there(master, &batch, patience).await;
        sent.with_context(|| {
            format!("only the first {fired} events are known to have been published")
        })?;
        fired += batch.drain(..).count();
        if !recording.fill()? {
            return Ok((fired, recording.finish(Status::Done)));
        }
    }
}

/// Waits for a bus that is restarting. Nothing is sent twice.
async fn fire_when_there(
    master: &mut Master,
    batch: &[Event],
    patience: Duration,
) -> Result<(), Error> {
    let mut gone_since = None;
    loop {
        match master.fire(batch).await {
            Err(Error::Connect { .. })
                if gone_since.map_or(Duration::ZERO, |it: Instant| it.elapsed()) < patience =>
            {
                gone_since.get_or_insert_with(|| {
                    output::warn("the bus has gone away; its readers may have a gap");
                    Instant::now()
                });
                tokio::time::sleep(RETRY).await;
            }
            result => return result,
        }
    }
}
