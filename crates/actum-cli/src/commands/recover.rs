//! `actum recover`.

use serde_json::json;

use crate::output::{self, BOLD, safe_path, say};
use crate::{Context, Result, describe};

/// Carry on after damage: move the stream aside, untouched, and start a successor that names it
#[derive(clap::Args)]
pub struct Args {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let question = "If the stream is damaged, start a successor with a new fingerprint?";
    output::confirm_on_terminal(question, args.yes)?;
    match (context.log()?.recover()?, context.json) {
        (None, true) => output::json(&json!({ "recovered": false }))?,
        (None, false) => say!("The stream is sound, and can be written. It needs no successor.")?,
        (Some(it), true) => output::json(&json!({
            "recovered": true, "report": it.report, "moved_to": it.moved_to.to_string_lossy(),
            "fingerprint": it.fingerprint,
        }))?,
        (Some(it), false) => {
            say!("{}\n", describe::report(&it.report))?;
            say!("That stream is now in {}, untouched.", safe_path(&it.moved_to))?;
            say!(
                "Its successor names it, and has the fingerprint {BOLD}{}{BOLD:#}",
                it.fingerprint
            )?;
            say!("Give that to your auditors, and add your approvers and holds again.")?;
        }
    }
    Ok(0)
}
