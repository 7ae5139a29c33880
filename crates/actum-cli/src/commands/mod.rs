//! The verbs. Each is a module with `Args`, whose doc comment is its help, and `run`.

mod checkpoint;
mod completions;
mod demo;
mod fingerprint;
mod init;
mod serve;
mod token;

use crate::{Context, Result};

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

    // Proving.
    Fingerprint => fingerprint,
    Checkpoint => checkpoint,

    // Reading.

    // Authority and care.

    // Serving.
    Serve => serve,
    Token => token,

    // Other products.

    // The command itself.
    Completions => completions,
}
