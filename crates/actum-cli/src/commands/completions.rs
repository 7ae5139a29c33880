//! `actum completions`.

use std::io::Write;

use crate::{Context, Result};

/// Print a script that completes the command's words in a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _: &Context) -> Result {
    // Written straight out, a closed pipe would make the generator panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::grammar(), "actum", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
