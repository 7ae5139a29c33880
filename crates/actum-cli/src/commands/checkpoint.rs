//! `actum checkpoint`.

use serde_json::json;

use crate::output::{self, say};
use crate::{Context, Result};

/// Print the newest signed checkpoint; kept elsewhere, it exposes any later rewrite
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    let signed = context.log()?.checkpoint()?;
    let (it, note) = (signed.checkpoint, signed.to_string());
    match context.json {
        true => output::json(
            &json!({ "fingerprint": it.fingerprint, "size": it.size, "root": it.root, "note": note }),
        )?,
        false => say!("{}", note.trim_end())?,
    }
    Ok(0)
}
