//! `actum fingerprint`.

use actum::core::checkpoint::verifier_key;
use serde_json::json;

use crate::output::{self, say};
use crate::{Context, Result};

/// Print the stream's fingerprint, which is all that an auditor needs
#[derive(clap::Args)]
pub struct Args {
    /// Print the current signing key instead, as a C2SP verifier key
    #[arg(long)]
    vkey: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let log = context.log()?;
    let fingerprint = log.fingerprint()?;
    let vkey = match args.vkey {
        true => Some(verifier_key(&fingerprint, &log.keys()?.signing)),
        false => None,
    };
    match (context.json, vkey) {
        (true, Some(vkey)) => output::json(&json!({ "fingerprint": fingerprint, "vkey": vkey }))?,
        (true, None) => output::json(&json!({ "fingerprint": fingerprint }))?,
        (false, Some(vkey)) => say!("{vkey}")?,
        (false, None) => say!("{fingerprint}")?,
    }
    Ok(0)
}
