//! `actum approve`, and what `actum deny` shares with it.

use std::path::PathBuf;

use actum::{Answer, ApproverKey, Code, Error, Log, Pending, Ref};

use crate::output::{self, safe_path, say};
use crate::{Context, Result, describe, files};

/// Sign your approval of one exact call, which may then run once
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    answering: Answering,
}

#[derive(clap::Args)]
pub struct Answering {
    /// The request, as `actum pending` shows it
    #[arg(value_parser = str::parse::<Ref>)]
    request: Ref,
    /// Your OpenSSH private key, or the public half of one in ssh-agent [default: ask ssh-agent]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A file holding the key's passphrase [default: ask on the terminal]
    #[arg(long, value_name = "FILE", requires = "key")]
    passphrase_file: Option<PathBuf>,
    /// Why; this is recorded encrypted
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    args.answering.give(Answer::Approved, context)
}

impl Answering {
    pub fn give(self, answer: Answer, context: &Context) -> Result {
        let log = context.log()?;
        let request = log.request(&self.request)?;
        // Whoever is asked must see the call, wherever the output is going.
        if output::is_interactive() {
            output::remark(format_args!("{}\n", describe::request(&request)));
        } else if !context.json {
            output::unless_closed(say!("{}\n", describe::request(&request)))?;
        }
        let question =
            if answer == Answer::Approved { "Approve this call?" } else { "Deny this call?" };
        output::confirm_on_terminal(question, self.yes)?;
        let key = match &self.key {
            Some(path) => ApproverKey::from_file(path, || self.passphrase(path))?,
            None => key_in_agent(&log, &request)?,
        };
        let ack = log.answer(&request, answer, &key, self.reason.as_deref())?;
        let now = log.request(&request.call.seq.into());
        let state = match (answer, now) {
            (Answer::Denied, _) => "Denied: the call will be refused",
            (_, Ok(now)) if !now.approved => "Approved, and still short of its quorum",
            _ => "Approved: the same call can run, once",
        };
        output::recorded(context, &ack, state)
    }

    fn passphrase(&self, key: &std::path::Path) -> actum::Result<String> {
        if let Some(path) = &self.passphrase_file {
            return Ok(files::read_text(path, 1 << 16)?.lines().next().unwrap_or_default().into());
        } else if !output::is_interactive() {
            let advice = "give --passphrase-file, add it to ssh-agent, or run this on a terminal";
            return Err(Error::new(
                Code::NoKey,
                format!("{} has a passphrase; {advice}", key.display()),
            ));
        }
        let terminal = console::Term::stderr();
        let asked = terminal.write_str(&format!("Passphrase for {}: ", safe_path(key)));
        let typed = asked.and_then(|()| terminal.read_secure_line());
        typed.map_err(|cause| {
            Error::new(Code::NoKey, format!("cannot read the passphrase: {cause}"))
        })
    }
}

/// The one key in ssh-agent that may answer `request`.
fn key_in_agent(log: &Log, request: &Pending) -> actum::Result<ApproverKey> {
    let approvers = log.approvers()?;
    let may_answer = |key: &ApproverKey| {
        let owner = approvers.iter().find(|(_, listed)| **listed == key.public_key());
        owner.is_some_and(|(name, _)| {
            request.approvers.is_empty() || request.approvers.contains(name)
        })
    };
    let mut keys = ApproverKey::in_agent()?.into_iter().filter(may_answer);
    let message = match (keys.next(), keys.next()) {
        (Some(key), None) => return Ok(key),
        (None, _) => "ssh-agent holds no key that may answer this request; give yours with --key",
        _ => "ssh-agent holds several approvers' keys; choose one with --key KEY.pub",
    };
    Err(Error::new(Code::NoKey, message))
}
