//! `actum pending`.

use crate::output::{self, say};
use crate::{Context, Result, describe};

/// Show the calls that wait for approval, exactly as they would run
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    let requests = context.log()?.pending()?;
    if requests.is_empty() && !context.json {
        say!("Nothing is waiting for approval.")?;
    }
    for request in &requests {
        match context.json {
            true => output::json(request)?,
            false => say!("{}\n", describe::request(request))?,
        }
    }
    Ok(0)
}
