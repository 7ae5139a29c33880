//! The verbs. Each is a module with `Args`, whose doc comment is its help, and `run`.

mod append;
mod approve;
mod approvers;
mod check;
mod checkpoint;
mod completions;
mod copy;
mod cosign;
mod demo;
mod deny;
mod erase;
mod export;
mod fingerprint;
mod hold;
mod import;
mod init;
mod keys;
mod pending;
mod query;
mod receipt;
mod recover;
mod run;
mod serve;
mod sessions;
mod show;
mod stats;
mod tail;
mod token;
mod toolprint;
pub mod verify;
mod view;
mod witness;

use crate::{Context, Result, hook, mcp};

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "only one is ever made")]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub fn run(self, context: &Context) -> Result {
                match self {
                    $(Self::$variant(args) => $module::run(args, context),)*
                }
            }
        }
    };
}

// In the order that the help lists them.
commands! {
    // Recording.
    Demo => demo,
    Init => init,
    Run => run,
    Append => append,

    // Agents in any language.
    Mcp => mcp,
    Hook => hook,

    // Proving.
    Verify => verify,
    Receipt => receipt,
    Fingerprint => fingerprint,
    Checkpoint => checkpoint,
    Cosign => cosign,
    Export => export,

    // Reading.
    Query => query,
    View => view,
    Stats => stats,
    Sessions => sessions,
    Show => show,
    Tail => tail,

    // Authority and care.
    Check => check,
    Approvers => approvers,
    Pending => pending,
    Approve => approve,
    Deny => deny,
    Keys => keys,
    Erase => erase,
    Hold => hold,
    Recover => recover,
    Copy => copy,

    // Serving.
    Serve => serve,
    Token => token,
    Witness => witness,

    // Other products.
    Import => import,
    Toolprint => toolprint,

    // The command itself.
    Completions => completions,
}
