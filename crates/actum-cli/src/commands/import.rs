//! `actum import`.

use std::path::PathBuf;

use actum::Import;

use crate::others::{self, Checks};
use crate::output::{self, count, say};
use crate::{Context, Result};

/// Verify a VerityLedger, OCC, toolprint or Tenbri log, and add its history, marked as imported
#[derive(clap::Args)]
#[command(after_help = "Importing a file again adds only what is new in it.")]
pub struct Args {
    /// The file, or a Tenbri stream's folder
    path: PathBuf,
    /// The key, DID or fingerprint that must have signed it; may be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    trust: Vec<String>,
    /// A Tenbri checkpoint or OCC signer-state.json that it must contain; may be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Import a file that fails verification, with each entry marked so
    #[arg(long, alias = "force")]
    allow_broken: bool,
    #[command(flatten)]
    checks: Checks,
}

pub fn run(args: Args, context: &Context) -> Result {
    let checks = args.checks.options(&args.checkpoint)?;
    let how = Import { trust: args.trust, checks, allow_broken: args.allow_broken };
    let done = context.log()?.import(&args.path, &how)?;
    if context.json {
        output::json(&done)?;
        return Ok(0);
    }
    say!("{}\n", others::describe(&done.source))?;
    say!("Imported {}; the stream already had {}.", count(done.added, "record"), done.present)?;
    if done.abridged > 0 {
        say!("Abridged {} past 16 MiB, so keep the file.", count(done.abridged, "record"))?;
    }
    Ok(0)
}
