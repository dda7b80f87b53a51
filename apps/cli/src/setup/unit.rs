//! systemd's units.

use std::fs;
use std::path::{Path, PathBuf};

/// The config file that an earlier run gave to the unit.
pub fn config_of(unit: &Path) -> Option<PathBuf> {
    let unit = fs::read_to_string(unit).ok()?;
    let words = shlex::split(unit.lines().find_map(|line| line.strip_prefix("ExecStart="))?)?;
    let file = words.iter().skip_while(|&word| word != "--config").nth(1)?;
    Some(file.replace("%%", "%").replace("$$", "$").into())
}

/// `order` is a line such as `Before=…`, and the unit is started with `companion` too.
pub fn unit(description: &str, order: &str, companion: &str, command: &[String]) -> String {
    let quote = |word: &String| match word
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it))
    {
        true => word.clone(),
        false => format!(
            "\"{}\"",
            word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")
        ),
    };
    format!(
        "[Unit]\n\
         Description={description}\n\
         {order}\n\
         \n\
         [Service]\n\
         Type=notify\n\
         ExecStart={}\n\
         ExecReload=kill -HUP $MAINPID\n\
         # A token that the gateway prints must not reach the journal.\n\
         StandardOutput=null\n\
         StandardError=journal\n\
         KillMode=mixed\n\
         Restart=on-failure\n\
         RestartSec=200ms\n\
         RestartPreventExitStatus=2\n\
         WatchdogSec=30\n\
         LimitNOFILE=65536\n\
         \n\
         [Install]\n\
         WantedBy=multi-user.target{companion}\n",
        command.iter().map(quote).collect::<Vec<_>>().join(" ")
    )
}
