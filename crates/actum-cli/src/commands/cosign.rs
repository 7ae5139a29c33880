//! `actum cosign`.

use std::path::PathBuf;

use actum::witness::{Answered, Round};

use crate::output::{self, count, safe, say};
use crate::{Context, Result};

/// Have the newest checkpoint cosigned by witnesses, and timestamped
#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if anyone who was asked did not sign.")]
pub struct Args {
    /// A C2SP tlog-policy with the witnesses' keys and URLs [default: ACTUM_WITNESSES]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// An RFC 3161 timestamp authority [default: ACTUM_TSA_URL]
    #[arg(long, value_name = "URL")]
    tsa_url: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut options = context.options();
    options.witnessing.policy = args.policy.or(options.witnessing.policy);
    options.witnessing.authority = args.tsa_url.or(options.witnessing.authority);
    let round = options.open()?.cosign()?;
    output::unless_closed(if context.json { output::json(&round) } else { print(&round) })?;
    Ok(round.answers.iter().any(|it| it.error.is_some()).into())
}

fn print(round: &Round) -> std::io::Result<()> {
    for Answered { witness, time, error } in &round.answers {
        error.iter().for_each(|error| output::report_error(error, false));
        match (witness, time) {
            (Some(name), Some(time)) => say!("Cosigned by {} at {time}.", safe(name))?,
            (None, Some(time)) => say!("Timestamped at {time}.")?,
            (_, None) => {}
        }
    }
    round.lag.map_or(Ok(()), |lag| {
        say!(
            "The quorum covers {} of {}.",
            lag.witnessed,
            count(lag.witnessed + lag.behind, "entry")
        )
    })
}
