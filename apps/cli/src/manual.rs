//! `tagbus completions` and `tagbus man`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::status::Status;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that is to load them
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn completions(args: &Completions, mut tagbus: Command) -> Result<Status> {
    // It panics if a write fails, as one to a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut tagbus, "tagbus", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Done)
}

/// One page, with a section for each command.
pub fn man(tagbus: Command) -> Result<Status> {
    let mut tagbus = tagbus.disable_help_subcommand(true);
    tagbus.build();
    let (top, mut out) = (Man::new(tagbus.clone()), io::stdout().lock());
    top.render_title(&mut out)?;
    top.render_name_section(&mut out)?;
    top.render_synopsis_section(&mut out)?;
    top.render_options_section(&mut out)?;
    for command in tagbus.get_subcommands() {
        let (page, mut parts) = (Man::new(command.clone()), Vec::new());
        page.render_synopsis_section(&mut parts)?;
        page.render_description_section(&mut parts)?;
        page.render_options_section(&mut parts)?;
        writeln!(out, ".SH \"TAGBUS {}\"", command.get_name().to_uppercase())?;
        for line in String::from_utf8(parts)?.lines() {
            writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    writeln!(out, ".SH \"EXIT STATUS\"\n{}", crate::status::EXIT_CODES)?;
    out.flush()?;
    Ok(Status::Done)
}

#[cfg(test)]
mod tests {
    use clap::Arg;

    fn spellings(arg: &Arg) -> Vec<String> {
        let name = match (arg.get_long(), arg.get_index()) {
            (Some(long), _) => format!("--{long}"),
            (None, index) => format!("argument {}", index.unwrap()),
        };
        let takes = arg.get_num_args().filter(|it| it.takes_values());
        let facts = (arg.get_short().map(|short| format!("is also -{short}")).into_iter())
            .chain(takes.map(|count| format!("takes {count}")))
            .chain(arg.is_required_set().then(|| "is required".into()))
            .chain(arg.get_env().map(|name| format!("reads ${}", name.display())))
            .chain(takes.iter().flat_map(|_| {
                let values = arg.get_possible_values().into_iter();
                let default = arg.get_default_values().iter();
                (values.map(|value| format!("may be {}", value.get_name())))
                    .chain(default.map(|value| format!("defaults to {}", value.display())))
            }));
        facts.map(|fact| format!("{name} {fact}")).chain([name.clone()]).collect()
    }

    #[test]
    fn every_flag_is_as_it_is_listed() {
        let mut tagbus = crate::definition().disable_help_subcommand(true);
        tagbus.build();
        let lines = tagbus.get_subcommands().chain([&tagbus]).flat_map(|command| {
            let lines = command.get_arguments().flat_map(spellings);
            lines.map(|line| format!("{} {line}", command.get_name()))
        });
        tagbus_compat::hold("flags.txt", lines);
    }
}
