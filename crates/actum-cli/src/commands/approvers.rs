//! `actum approvers`.

use std::path::PathBuf;

use serde_json::json;

use super::keys::RootKey;
use crate::output::{self, safe, say};
use crate::{Context, Result, files};

/// Say who may approve calls; the root key signs each change
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    root: RootKey,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the approvers
    List,
    /// Add an approver, or replace their key
    Add {
        /// Their name, as the rules give it
        name: String,
        /// Their OpenSSH public key
        #[arg(value_name = "KEY.pub")]
        key: PathBuf,
    },
    /// Remove an approver; their approvals that are still unused no longer count
    Remove {
        /// Their name
        name: String,
    },
}

pub fn run(args: Args, context: &Context) -> Result {
    let log = args.root.log(context)?;
    match args.verb.unwrap_or(Verb::List) {
        Verb::Add { name, key } => {
            let ack = log.add_approver(&name, &files::read_text(&key, 1 << 16)?)?;
            output::recorded(context, &ack, format_args!("{} can now approve calls", safe(&name)))
        }
        Verb::Remove { name } => {
            let ack = log.remove_approver(&name)?;
            output::recorded(
                context,
                &ack,
                format_args!("{} is no longer an approver", safe(&name)),
            )
        }
        Verb::List => {
            let approvers = log.approvers()?;
            if approvers.is_empty() && !context.json {
                say!("There are no approvers. Add one with `actum approvers add NAME KEY.pub`.")?;
            }
            for (name, key) in approvers {
                match context.json {
                    true => output::json(&json!({ "name": name, "key": key }))?,
                    false => say!("{:<20} {}", safe(name), safe(key))?,
                }
            }
            Ok(0)
        }
    }
}
