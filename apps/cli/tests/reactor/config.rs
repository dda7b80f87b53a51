//! How rules are read.

use tagbus_daemon::Config;
use tagbus_service::file::Settings;

#[test]
fn an_error_gives_the_line_and_the_remedy() {
    let first = "[[reaction]]\nname = 'first'\non = 'a'\nfire = 'b'\n";
    let reaction = |keys: &str| format!("[[reaction]]\nname = 'r'\non = 'a'\n{keys}");
    let job = |keys: &str| reaction(&format!("run = 'test.arg'\n{keys}"));
    let schedule = |keys: &str| format!("[[schedule]]\nname = 's'\nfire = 'x'\n{keys}");
    let process = |keys: &str| format!("[[process]]\n{keys}");
    let worker = |keys: &str| format!("[[worker]]\nname = 'w'\n{keys}");
    for (table, expected) in [
        (reaction(""), "line 5: in the reaction \"r\", there must be exactly one of `fire`"),
        (reaction("fire = 'x'\nworker = 'w'"), "exactly one of"),
        (reaction("worker = 'w'"), "needs a [[worker]] with name = \"w\""),
        (reaction("fire = 'x'\nwhen = 'data.a =='"), "line 9: cannot read `data.a ==`"),
        (reaction("fire = 'x'\nwhen = 'fun == 1'"), "write data.fun"),
        (reaction("fire = '{{ tag | uper }}'"), "uper is unknown"),
        (
            reaction("fire = 'x'\nwhen = 'data.a == 1 and data.id is match(1)'"),
            "test match is unknown",
        ),
        (reaction("fire = '{{ data.a and data.b | map(\"yaml\") }}'"), "filter yaml is unknown"),
        (reaction("fire = '{{ tag'"), "has no }}"),
        (reaction("fire = '{% if a %}'"), "no {% blocks %}"),
        (reaction("fire = ''"), "must not be empty"),
        (reaction("fire = 'x'\nrate = 10"), "line 9: cannot use \"10\": expected a rate"),
        (reaction("fire = 'x'\nqueue = 0"), "from 1 to 10000000"),
        (reaction("fire = 'x'\nif = 'a'"), "a condition is written when"),
        (reaction("fire = 'x'\ntarget = '*'"), "go only with `run`"),
        (reaction("fire = 'x'\ndata = 'text'"), "must be a table"),
        (reaction("fire = 'x'\ndata.'{{ tag }}' = 1"), "only values can"),
        (reaction("run = '{{ data.fun }}'\ntarget = '*'"), "expected a minion's function"),
        (job(""), "needs a `target`"),
        (job("target = '{{ data.id }}'\ntarget_type = 'pcre'"), "a regex cannot be filled in"),
        (
            job("target = 'a or E@{{ data.id }}'\ntarget_type = 'compound'"),
            "a regex cannot be filled in",
        ),
        (job("target = '*'\nargs = 'pillar={{ data.x }}'"), "put that argument in `kwargs`"),
        (
            job("target = \"a or\\nE@{{ data.id }}\"\ntgt_type = 'compound'"),
            "a regex cannot be filled in",
        ),
        (
            reaction("run = 'cmd.run'\ntarget = '*'\nargs = 'echo \"a {{ tag | quote }}\"'"),
            "inside other quotes",
        ),
        (reaction("fire = 'x'\nwhen = \"'{{ data.id }}' == 'a'\""), "leave out the {{ }}"),
        (reaction("run = 'local.state.apply'"), "write run = \"state.apply\""),
        ("[[reactor]]".into(), "a rule is written [[reaction]]"),
        (reaction("run = 'runner.state.orch'"), "write runner = \"state.orch\""),
        (reaction("wheel = 'key.accept'\ntarget = '*'"), "go only with `run`"),
        (job("target = '*'\nbatch = 'some'"), "a share of them"),
        (job("target = '*'\nbatch = 2\nwait = false"), "leave out `wait = false`"),
        (reaction("fire = 'x'\n[[reaction.action]]\nfire = 'y'"), "go in its own table"),
        (reaction("action = [{ fire = 'y' }, {}]"), "in action 2, there must be"),
        (process("name = 'MWorker-0'\nmax_memory = '1GiB'"), "with no number"),
        (process("name = 'MWorker'\nmax_memory = 150"), "give its unit"),
        (process("name = 'minion'\nmax_memory = '1GiB'\nrecycle = true"), "give it restart"),
        (process("name = 'MainProcess'\nmax_memory = '1GiB'\nrecycle = true"), "only these can"),
        (process("name = 'MWorker'\nmax_memory = '1GiB'\nrestart = 'a'"), "only for the name"),
        (first.into(), "two reactions are named \"first\""),
        ("[[reaction]]\nname = 'a/b'".into(), "line 6: cannot use \"a/b\""),
        (schedule(""), "exactly one of `every`"),
        (schedule("every = 1\nseconds = 1"), "exactly one of `every`"),
        (schedule("seconds = 0"), "at least 1ms"),
        (schedule("seconds = '1m'"), "`every` takes a duration"),
        (schedule("cron = '61 * * * *'"), "expected five fields"),
        (schedule("cron = '0 0 30 2 *'"), "never comes"),
        (schedule("cron = '* * * * * 30'"), "Salt puts seconds last"),
        (schedule("cron = '@daily'\ntimezone = 'Mars/Base'"), "is not known here"),
        (
            schedule("every = 1\nsplay = { start = 2, end = 1 }"),
            "line 9: the splay's start is after",
        ),
        (schedule("when = '5:00pm'"), "a schedule has `cron`"),
        (worker("command = 'a | b'"), "no shell reads the command"),
        (worker("command = 'cat'\nmax_memory = 100"), "give its unit"),
        ("[[limit]]\non = 'a'".into(), "line 5: a limit needs a `rate`"),
    ] {
        let error = Config::parse(format!("{first}{table}").as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{table}: {error}");
    }
}

#[test]
fn a_name_may_be_in_any_script_however_its_accents_are_stored() {
    for name in ["café", "cafe\u{301}", "संस्करण", "再起動 web"] {
        Config::parse(format!("[[worker]]\nname = '{name}'\ncommand = 'cat'").as_bytes()).unwrap();
    }
}

#[test]
fn salts_spellings_mean_the_same_as_ours() {
    let read =
        |text: &str| Config::parse(format!("[[schedule]]\nname = 's'\n{text}").as_bytes()).unwrap();
    let ours = read(
        "every = '1h1m30s'\nsplay = '15s'\nconcurrency = 2\nrun = 'test.arg'\ntarget = 'a:b'\ntarget_type = 'grain'\nargs = [1]\nkwargs.a = 2",
    );
    let salts = "hours = 1\nminutes = '1'\nseconds = 30.0\nsplay = { start = 0, end = 15 }\nmaxrunning = 2\nfunction = 'test.arg'\n\
                 tgt = 'a:b'\ntgt_type = 'Grain'\narg = 1\nkwarg.a = 2";
    assert_eq!(read(salts).rules().schedules, ours.rules().schedules);
    assert_ne!(read(&salts.replace("30.0", "31")).rules().schedules, ours.rules().schedules);
}

#[test]
fn the_manuals_examples_are_good() {
    let page = |name| {
        std::fs::read_to_string(format!("{}/../../docs/salt/{name}.md", env!("CARGO_MANIFEST_DIR")))
    };
    let manual = ["reactor", "salt-reactor", "processes"].map(|name| page(name).unwrap()).concat();
    let examples =
        Vec::from_iter(manual.split("```").filter_map(|block| block.strip_prefix("toml")));
    assert!(examples.len() >= 5);
    examples.iter().for_each(|example| _ = Config::parse(example.as_bytes()).unwrap());
}
