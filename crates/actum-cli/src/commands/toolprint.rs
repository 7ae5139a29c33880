//! `actum toolprint`.

use std::path::{Path, PathBuf};

use actum::interop::{self, Format};
use actum::toolprint::{self, Envelope, Exchange, Hash, Receipt, Status, Window};
use actum::{Code, Error, Ref};

use super::verify;
use crate::others::{self, Checks, json_argument, read_json};
use crate::output::{self, say};
use crate::{Context, Result, files};

/// Sign, countersign and verify receipts that both an agent and its tool sign
#[derive(clap::Args)]
#[command(after_help = "A FILE that holds JSON may be - for standard input.")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Make a private key in a new file, and print its DID
    Keygen { file: PathBuf },
    /// Print the DID of a private key
    Did { file: PathBuf },
    /// Write the RFC 8785 bytes of some JSON, with no newline
    Canonical {
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Print the hash of some JSON
    Hash {
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// As the agent, make a receipt for a call and sign it
    Offer {
        #[command(flatten)]
        call: Call,
        /// The tool's DID
        #[arg(long, value_name = "DID")]
        tool: String,
        /// The id of the receipt before it
        #[arg(long, value_name = "UUID")]
        parent: Option<String>,
    },
    /// As the agent, sign a receipt that is already written
    Sign {
        #[arg(default_value = "-")]
        file: PathBuf,
        /// The agent's private key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// As the tool, sign an agent's envelope if it is of exactly this call
    Countersign {
        #[arg(default_value = "-")]
        file: PathBuf,
        #[command(flatten)]
        call: Call,
        /// The DID that the agent must have
        #[arg(long, value_name = "DID")]
        agent: Option<String>,
    },
    /// As `actum verify`, with the specification's 24-hour window
    Verify {
        file: PathBuf,
        /// A DID that must have signed; give both parties'
        #[arg(long, value_name = "DID")]
        trust: Vec<String>,
        #[command(flatten)]
        checks: Checks,
    },
    /// Write the envelope that is kept with a decision
    Export {
        /// The decision's sequence number or id
        decision: String,
        /// The file to write
        #[arg(long, short, value_name = "FILE", default_value = "-")]
        output: PathBuf,
    },
}

/// A call, as the party that signs saw it.
#[derive(clap::Args)]
struct Call {
    /// Your private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The call's name
    #[arg(long)]
    name: String,
    /// Its arguments: JSON, or @FILE
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: String,
    /// Its result or error: JSON, or @FILE
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    response: String,
    /// The call ended in an error
    #[arg(long)]
    failed: bool,
}

impl Call {
    fn sign(
        &self,
        sign: impl FnOnce(Exchange, &toolprint::SigningKey) -> actum::Result<Envelope>,
    ) -> actum::Result<Envelope> {
        let (args, response) = (&json_argument(&self.args)?, &json_argument(&self.response)?);
        let status = if self.failed { Status::Error } else { Status::Ok };
        sign(
            Exchange { name: &self.name, args, status, response },
            &toolprint::read_key(&self.key)?,
        )
    }
}

pub fn run(args: Args, context: &Context) -> Result {
    let word = |name: &str, text: String| -> Result {
        match context.json {
            true => output::json(&serde_json::json!({ name: text }))?,
            false => say!("{text}")?,
        }
        Ok(0)
    };
    let stdout = Path::new("-");
    let envelope = match args.verb {
        Verb::Keygen { file } => return word("did", toolprint::create_key(&file)?.did()),
        Verb::Did { file } => return word("did", toolprint::read_key(&file)?.did()),
        Verb::Hash { file } => {
            return word("hash", Hash::of(&read_json(&file)?).map_err(Error::from)?.to_string());
        }
        Verb::Canonical { file } => {
            let canonical = toolprint::canonical(&read_json(&file)?).map_err(Error::from)?;
            return write(stdout, canonical);
        }
        Verb::Verify { file, trust, checks } => {
            let checked = check(&file, &trust, checks, context.json);
            return Ok(checked.unwrap_or_else(|error| verify::unchecked(&error, context.json)));
        }
        Verb::Export { decision, output } => {
            return write(&output, kept(context, &decision)? + "\n");
        }
        Verb::Offer { call, tool, parent } => {
            call.sign(|seen, key| seen.offer(key, &tool, parent.as_deref()))?
        }
        Verb::Sign { file, key } => sign(&file, &key)?,
        Verb::Countersign { file, call, agent } => call.sign(|seen, key| {
            let offer = Envelope::from_json(read_json(&file)?)?;
            Ok(seen.countersign(&offer, key, agent.as_deref())?)
        })?,
    };
    write(stdout, envelope.to_json() + "\n")
}

fn write(path: &Path, text: String) -> Result {
    Ok(files::write_bytes(path, text.as_bytes()).map(|()| 0)?)
}

fn sign(receipt: &Path, key: &Path) -> actum::Result<Envelope> {
    let receipt = Receipt::from_json(read_json(receipt)?)?;
    Ok(toolprint::sign_agent(&receipt, &toolprint::read_key(key)?)?)
}

fn check(path: &Path, trust: &[String], mut checks: Checks, json: bool) -> actum::Result<u8> {
    if interop::recognise(path)? != Some(Format::Toolprint) {
        let message = format!("{} is not a file of toolprint envelopes", path.display());
        return Err(Error::bad_input(message));
    }
    checks.window.get_or_insert(Window::default().max_skew);
    others::verify(path, trust, &checks.options(&[])?, json)
}

fn kept(context: &Context, name: &str) -> Result<String> {
    let Ok(name) = name.parse::<Ref>();
    let decision = context.log()?.decision(&name)?;
    let Some(signed) = decision.toolprint else {
        let message = match decision.values {
            Some(why) => format!("the values of decision {name} cannot be opened: {why}"),
            None => format!("no tool countersigned decision {name}"),
        };
        return Err(Error::new(Code::NotFound, message).into());
    };
    Ok(signed.to_json()?)
}
