//! The real binary, on real captures and on what people do to files.

mod input;
mod listen;
mod manual;
mod replay;

use serde_json::Value;

fn capture(name: &str) -> String {
    format!("{}/../salt/captures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn file(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/cli/files/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    fn tags(&self) -> Vec<&str> {
        self.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect()
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn tagbus(args: &[&str], stdin: impl Into<Vec<u8>>) -> Run {
    let output = assert_cmd::Command::new(env!("CARGO_BIN_EXE_tagbus"))
        .args(args)
        .write_stdin(stdin)
        .output()
        .unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// JSON Lines of events with these tags and no data.
fn events(tags: &[&str]) -> String {
    tags.iter().map(|tag| serde_json::json!({"tag": tag, "data": {}}).to_string() + "\n").collect()
}
