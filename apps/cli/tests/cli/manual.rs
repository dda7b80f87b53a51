//! Completions and the man page.

use crate::tagbus;

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = tagbus(&["completions", "Bash"], "").stdout;
    let complete = |words: &str| {
        let call = format!(
            r#"COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _tagbus tagbus "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let mut bash = assert_cmd::Command::new("bash");
        let output = bash.write_stdin(format!("{script}\n{call}")).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("tagbus ga"), "gather gateway\n");
    assert_eq!(complete("tagbus listen --his"), "--history\n");
    assert_eq!(complete("tagbus wait --match-type st"), "startswith\n");
}

#[test]
fn the_man_page_has_each_command_with_its_flags() {
    let page = tagbus(&["man"], "").stdout;
    let section =
        |name| page.split(".SH ").find(|it| it.starts_with(&format!("\"TAGBUS {name}\"")));
    assert!(section("LISTEN").unwrap().contains(r"\-\-history"));
    assert!(section("DAEMON").unwrap().contains(r"\-\-budget"));
    assert!(!section("FIRE").unwrap().contains(r"\-\-budget"));
}
