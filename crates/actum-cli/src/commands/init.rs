//! `actum init`.

use serde_json::json;

use crate::output::{self, BOLD, safe_path, say};
use crate::{Context, Result};

/// Create a stream and its keys, or check that the existing one can be written
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    root: super::keys::RootKey,
}

pub fn run(args: Args, context: &Context) -> Result {
    let log = args.root.log(context)?;
    let fingerprint = log.init()?;
    let (stream, keys) = (&log.options().location, log.options().keys_folder()?);
    if context.json {
        let (stream, keys) = (stream.to_string_lossy(), keys.to_string_lossy());
        output::json(&json!({ "stream": stream, "keys": keys, "fingerprint": fingerprint }))?;
        return Ok(0);
    }
    say!("Stream       {}", safe_path(stream))?;
    if log.options().url().is_some() {
        say!("The server accepts the token, and says that the fingerprint is {fingerprint}")?;
        return Ok(0);
    }
    say!("Keys         {}", safe_path(&keys))?;
    say!("Fingerprint  {BOLD}{fingerprint}{BOLD:#}")?;
    say!("\nGive the fingerprint to your auditor, and back up the keys with `actum keys export`.")?;
    Ok(0)
}
