//! `actum deny`.

use super::approve::Answering;
use crate::{Context, Result};

/// Sign your refusal of a call that waits for approval
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    answering: Answering,
}

pub fn run(args: Args, context: &Context) -> Result {
    args.answering.give(actum::Answer::Denied, context)
}
