//! Asks for consent at a terminal, or refuses with the command that gives it.

use std::io::{IsTerminal, Write, stderr, stdin};

use crate::error::{Error, Result, printable};
use crate::settings::{has_secret_query, holds_secret};
use crate::sync::Risk;

/// A refusal names so many risks. `plan` lists them all.
const MOST_NAMED: usize = 20;

pub fn ask(risks: &[Risk]) -> Result<()> {
    let remedy = format!("Nothing was changed. To go on, run: {}", command_with_yes());
    if !(stdin().is_terminal() && stderr().is_terminal()) {
        let mut named: Vec<_> = risks.iter().take(MOST_NAMED).map(Risk::to_string).collect();
        if risks.len() > MOST_NAMED {
            named.push(format!(
                "and {} more, which `tidemark plan` lists",
                risks.len() - MOST_NAMED
            ));
        }
        return Err(Error::settings(
            format!("consent is needed: {}", named.join("; ")),
            remedy,
        ));
    }
    let list: String = risks
        .iter()
        .map(|risk| format!("  {}\n", printable(&risk.to_string())))
        .collect();
    let _ = write!(
        stderr(),
        "This cannot be undone:\n{list}Type yes to go on: "
    );
    let mut answer = String::new();
    match stdin().read_line(&mut answer) {
        Ok(_) if answer.trim().eq_ignore_ascii_case("yes") => Ok(()),
        _ => Err(Error::settings("consent was not given", remedy)),
    }
}

/// This command as a shell takes it, without any secret.
fn command_with_yes() -> String {
    let word = |arg: std::ffi::OsString| {
        let arg = arg.to_string_lossy();
        let value = arg
            .split_once('=')
            .filter(|_| arg.starts_with("--"))
            .map_or(&*arg, |(_, value)| value);
        match arg.split_once('=') {
            _ if !holds_secret(&arg) && !has_secret_query(value) => {
                shlex::try_quote(&arg).unwrap_or_default().into_owned()
            }
            Some((flag, _)) if flag.starts_with("--") => format!("{flag}=..."),
            _ => "...".to_owned(),
        }
    };
    let words: Vec<_> = std::env::args_os().skip(1).map(word).collect();
    format!("`tidemark {} --yes`", words.join(" "))
}
