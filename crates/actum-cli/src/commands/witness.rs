//! `actum witness`.

use std::net::TcpListener;
use std::path::PathBuf;

use actum::witness::{Vkey, Witness};
use actum::{Code, Error};
use serde_json::json;

use crate::output::{self, BOLD, say};
use crate::{Context, Result};

/// Be a witness for other people's streams, which then cannot be rewritten unnoticed
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// The folder with the witness's key, and its memory of what it cosigned
    #[arg(long, global = true, value_name = "FOLDER", default_value = "actum-witness")]
    dir: PathBuf,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create a witness, and print the key that goes in a policy
    Init {
        /// Its name, such as audit.example.com/witness
        name: String,
        /// Cosign with ML-DSA-44, which resists quantum computers, instead of Ed25519
        #[arg(long)]
        ml_dsa: bool,
    },
    /// Print that key again
    Key,
    /// Follow a stream, or accept its new signing key in place of the old
    Add {
        /// What `actum fingerprint --vkey` printed for the stream's owner
        vkey: String,
    },
    /// Cosign checkpoints, by the C2SP tlog-witness protocol
    Serve {
        /// The address and port
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7412")]
        listen: String,
    },
}

pub fn run(Args { verb, dir }: Args, context: &Context) -> Result {
    let witness = match &verb {
        Verb::Init { name, ml_dsa } => Witness::create(&dir, name, *ml_dsa)?,
        _ => Witness::open(&dir)?,
    };
    let tell =
        |json, words: String| if context.json { output::json(&json) } else { say!("{words}") };
    match verb {
        Verb::Init { .. } | Verb::Key => {
            let key = witness.key().to_string();
            tell(json!({ "vkey": key }), key)?
        }
        Verb::Add { vkey } => {
            let key: Vkey = vkey.trim().parse().map_err(Error::from)?;
            witness.follow(&key)?;
            tell(json!({ "origin": key.name() }), format!("Following {}.", key.name()))?
        }
        Verb::Serve { listen } => {
            let bound = TcpListener::bind(&listen).and_then(|it| Ok((it.local_addr()?, it)));
            let (address, socket) = bound.map_err(|cause| {
                Error::new(
                    Code::Unavailable,
                    format!("cannot listen on {listen}: {cause}; choose another with --listen"),
                )
            })?;
            let url = format!("http://{address}");
            tell(json!({ "url": url }), format!("Witnessing at {BOLD}{url}{BOLD:#}"))?;
            actum_server::serve_witness(witness, socket)?
        }
    }
    Ok(0)
}
