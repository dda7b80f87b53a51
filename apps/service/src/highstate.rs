//! The return of a state run, laid out as Salt's `highstate` output does with its default settings.

use tagbus_salt::Value;

const INDENT: usize = 14;
const WARNING_WIDTH: usize = 80;

/// What a line is about, for its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is a result of a state")]
pub enum Tone {
    Plain,
    Good,
    Changed,
    Pending,
    Failed,
}

/// Text from outside is always indented, and may have any character but a newline.
pub type Lines = Vec<(Tone, String)>;

/// Whether a returned value is the results of states.
pub fn is_states(value: Value<'_>) -> bool {
    let is_state = |(key, state): (Value<'_>, Value<'_>)| {
        key.as_str().is_some_and(|key| key.split("_|-").count() >= 4)
            && state.get("result").is_some()
    };
    value.entries().next().is_some() && value.entries().all(is_state)
}

/// How many of them have failed.
pub fn count_failed(states: Value<'_>) -> usize {
    states.entries().filter(|(_, state)| result_of(*state) == Some(false)).count()
}

/// The lines that follow the name of `host`, or `None` if they would take more than `bytes_max`.
pub fn lines(host: &str, states: Value<'_>, bytes_max: usize) -> Option<Lines> {
    let mut out = Page { lines: Lines::new(), room: Some(bytes_max) };
    write_host(&mut out, host, states);
    out.room.map(|_| out.lines)
}

/// Indents can make a return hundreds of times its size, so the lines have a limit.
struct Page {
    lines: Lines,
    room: Option<usize>,
}

impl Page {
    fn take_room(&mut self, bytes: usize) -> bool {
        self.room = self.room.and_then(|room| room.checked_sub(bytes));
        self.room.is_some()
    }

    fn push(&mut self, line: (Tone, String)) {
        if self.take_room(size_of_val(&line) + line.1.len()) {
            self.lines.push(line);
        }
    }

    fn extend(&mut self, lines: impl IntoIterator<Item = (Tone, String)>) {
        lines.into_iter().for_each(|line| self.push(line));
    }

    fn indent_from(&mut self, start: usize) {
        if self.take_room(INDENT * (self.lines.len() - start)) {
            self.lines[start..].iter_mut().for_each(|it| it.1.insert_str(0, &" ".repeat(INDENT)));
        }
    }
}

fn result_of(state: Value<'_>) -> Option<bool> {
    state.get("result")?.as_bool()
}

/// Returns whether any state has changed something.
fn write_host(out: &mut Page, host: &str, states: Value<'_>) -> bool {
    let mut states =
        Vec::from_iter(states.entries().filter(|(_, state)| state.get("result").is_some()));
    states.sort_by_key(|(_, state)| state.get("__run_num__").and_then(Value::as_i64));
    let changed =
        states.iter().filter(|(key, state)| write_state(out, &key.to_string(), *state)).count();
    let count = |result| states.iter().filter(|(_, state)| result_of(*state) == result).count();
    let [succeeded, failed, pending] = [Some(true), Some(false), None].map(count);
    let warned = states.iter().filter(|(_, state)| state.get("warnings").is_some()).count();
    let digits =
        [succeeded, failed, pending, warned].into_iter().max().unwrap_or(0).to_string().len();
    let width = "Succeeded: ".len() + if states.is_empty() { 0 } else { digits };
    let row = |label: &str, count: usize| format!("{label}: {count:>0$}", width - label.len() - 2);
    let notes =
        [("unchanged", pending), ("changed", changed)].into_iter().filter(|note| note.1 > 0);
    let notes = Vec::from_iter(notes.map(|(label, count)| format!("{label}={count}"))).join(", ");
    let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
    let heading = [String::new(), format!("Summary for {}", one_line(host)), "-".repeat(width)];
    out.extend(heading.map(|line| (Tone::Plain, line)));
    out.push((Tone::Good, row("Succeeded", succeeded + pending) + &notes));
    out.push((if failed > 0 { Tone::Failed } else { Tone::Plain }, row("Failed", failed)));
    out.extend((warned > 0).then(|| (Tone::Pending, row("Warnings", warned))));
    let (time, unit) = match run_time_ms(states.iter().map(|it| it.1)) {
        time if time > 999.0 => (time / 1000.0, "s"),
        time => (time, "ms"),
    };
    let totals = [
        "-".repeat(width),
        format!("Total states run: {:>1$}", states.len(), width - 7),
        format!("Total run time: {time:>0$.3} {unit}", width - 5),
    ];
    out.extend(totals.map(|line| (Tone::Plain, line)));
    changed > 0
}

/// Of those that ran side by side, only the longest counts.
fn run_time_ms<'a>(states: impl Iterator<Item = Value<'a>>) -> f64 {
    let (mut serial, mut parallel) = (0.0, 0.0);
    for state in states {
        let time = state
            .get("duration")
            .and_then(|it| it.to_string().trim_end_matches(" ms").parse::<f64>().ok());
        match state.get("__parallel__") {
            Some(_) => parallel = time.unwrap_or(0.0).max(parallel),
            None => serial += time.unwrap_or(0.0),
        }
    }
    serial + parallel
}

/// Returns whether it has changed anything.
fn write_state(out: &mut Page, key: &str, state: Value<'_>) -> bool {
    let start = out.lines.len();
    let (rest, function) = key.rsplit_once("_|-").unwrap_or_default();
    let mut parts = rest.splitn(3, "_|-");
    let [module, id, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let text = |key| state.get(key).map(spell).unwrap_or_default();
    out.push((Tone::Plain, "-".repeat(10)));
    let mut field = |label: &str, text: &str| {
        for (place, line) in text.split('\n').enumerate() {
            let lead = if place == 0 { format!("{label}: ") } else { String::new() };
            out.push((Tone::Plain, format!("{lead:>INDENT$}{line}")));
        }
    };
    field("ID", id);
    field("Function", &format!("{module}.{function}"));
    if name != id {
        field("Name", name);
    }
    field("Result", &text("result"));
    field("Comment", text("comment").trim());
    if state.get("start_time").is_some() {
        field("Started", &text("start_time"));
        field("Duration", &state.get("duration").map(|it| spell(it) + " ms").unwrap_or_default());
    }
    field("Changes", "  ");
    let has_changed = state.get("changes").is_some_and(|it| write_changes(out, it));
    let tone = match result_of(state) {
        Some(false) => Tone::Failed,
        None => Tone::Pending,
        Some(true) if has_changed => Tone::Changed,
        Some(true) => Tone::Good,
    };
    out.lines[start..].iter_mut().filter(|it| it.0 == Tone::Plain).for_each(|it| it.0 = tone);
    write_warnings(out, state);
    has_changed
}

fn write_changes(out: &mut Page, changes: Value<'_>) -> bool {
    let hosts = changes
        .get("ret")
        .filter(|_| changes.get("out").and_then(Value::as_str) == Some("highstate"));
    let Some(hosts) = hosts.filter(|hosts| hosts.entries().all(|(_, states)| is_states(states)))
    else {
        let has_parts = changes.entries().next().is_some() || changes.items().next().is_some();
        let is_empty = !has_parts && changes.as_str().is_none_or(str::is_empty);
        if !is_empty {
            write_nested(out, changes, INDENT, "");
        }
        return !is_empty;
    };
    // An orchestration has its minions' states here.
    let start = out.lines.len();
    let changed = hosts.entries().filter(|(host, states)| {
        out.push((Tone::Plain, format!("{}:", one_line(&host.to_string()))));
        write_host(out, &host.to_string(), *states)
    });
    let has_changed = changed.count() > 0;
    out.indent_from(start);
    has_changed
}

fn write_warnings(out: &mut Page, state: Value<'_>) {
    let Some(warnings) = state.get("warnings") else { return };
    let (all, mut line) = (
        Vec::from_iter(warnings.one_or_many().map(spell)).join(" "),
        String::from("    Warnings:"),
    );
    for word in all.split_whitespace() {
        if line.len() > INDENT && line.chars().count() + 1 + word.chars().count() > WARNING_WIDTH {
            out.push((Tone::Pending, std::mem::replace(&mut line, " ".repeat(INDENT - 1))));
        }
        line.extend([" ", word]);
    }
    out.push((Tone::Pending, line));
}

/// As Salt's `nested` output.
fn write_nested(out: &mut Page, value: Value<'_>, indent: usize, lead: &str) {
    let line = |out: &mut Page, lead: &str, text: &str| {
        out.push((Tone::Plain, format!("{:indent$}{lead}{text}", "")))
    };
    if out.room.is_none() {
        return;
    }
    if value.is_map() {
        line(out, "", "----------");
        let mut entries = Vec::from_iter(value.entries().map(|(key, value)| (spell(key), value)));
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for (key, value) in entries {
            line(out, lead, &(one_line(&key) + ":"));
            write_nested(out, value, indent + 4, "");
        }
    } else if value.is_array() {
        for item in value.items() {
            let has_parts = item.is_map() || item.is_array();
            if has_parts {
                line(out, "", "|_");
            }
            write_nested(
                out,
                item,
                indent + 2 * usize::from(has_parts),
                if item.is_map() { "" } else { "- " },
            );
        }
    } else {
        for (place, text) in spell(value).lines().enumerate() {
            line(out, &if place == 0 { lead.into() } else { " ".repeat(lead.len()) }, text);
        }
    }
}

/// As Python prints it.
fn spell(value: Value<'_>) -> String {
    match value.as_bool() {
        Some(true) => "True".into(),
        Some(false) => "False".into(),
        None if value.is_null() => "None".into(),
        None => value.to_string(),
    }
}

fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}
