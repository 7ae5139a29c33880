//! `actum check`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use actum::check::{Finding, Tally};
use actum::rules::Rules;
use actum::{Code, Error};
use serde_json::json;

use crate::output::{self, BAD, GOOD, WARN, count, safe, say};
use crate::{Context, Result};

/// Check the rules file, and each decision against the rules of its own time
///
/// Exits with 1 if the file cannot be used, or a decision broke its rules. With --json, each
/// finding is a line, and the last line has the counts.
#[derive(clap::Args)]
pub struct Args {
    /// Show instead what these rules would have stopped; findings then leave the exit code at 0
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (log, trying) = (context.log()?, args.rules.is_some());
    let rules = match &args.rules {
        Some(path) => Some(Rules::load(path)?.into()),
        None => log.rules()?,
    };
    let reader = match (log.read(), &rules) {
        // CI has the file and no stream, but a stream that was asked for must be there.
        (Err(error), Some(_)) if error.code == Code::NotFound && context.stream.is_none() => None,
        (Err(error), None) if error.code == Code::NotFound => {
            let message = format!("there is no actum.toml, ACTUM_RULES is not set, and {error}");
            return Err(Error { message, ..error }.into());
        }
        (reader, _) => Some(reader?),
    };
    let named = rules.iter().flat_map(|rules| rules.approvers());
    let unlisted: BTreeSet<&str> = named
        .filter(|name| reader.as_ref().is_some_and(|it| !it.approvers().contains_key(*name)))
        .collect();
    let actions = rules.as_ref().map(|rules| rules.actions().count() as u64);

    // The exit code is the result, whether or not anyone reads the words.
    let found = |finding: Finding| drop(print_finding(&finding, context.json));
    let other = rules.as_deref().filter(|_| trying);
    let tally = reader.map(|reader| reader.check(other, found)).transpose()?;
    let _ = match context.json {
        true => output::json(
            &json!({ "actions": actions, "unlisted_approvers": unlisted, "tally": tally }),
        ),
        false => print_summary(actions, &unlisted, tally, trying),
    };
    Ok(u8::from(!trying && tally.is_some_and(|it| it.findings > 0)))
}

fn print_finding(it: &Finding, json: bool) -> std::io::Result<()> {
    if json {
        return output::json(it);
    }
    let rule = it.rule.as_ref().map(|rule| format!("{rule}: ")).unwrap_or_default();
    say!(
        "Decision {}, {}",
        it.seq,
        safe(format_args!("{} by {}: {rule}{}", it.action, it.agent, it.reason))
    )
}

fn print_summary(
    actions: Option<u64>,
    unlisted: &BTreeSet<&str>,
    tally: Option<Tally>,
    trying: bool,
) -> std::io::Result<()> {
    match actions {
        Some(actions) => say!("The rules file is valid, and covers {}.", count(actions, "action"))?,
        None => say!("There is no rules file here.")?,
    }
    for name in unlisted {
        say!(
            "{WARN}It names {}, who is not an approver{WARN:#}; see `actum approvers add`.",
            safe(name)
        )?;
    }
    let Some(it) = tally else { return say!("There is no stream, so no decision was checked.") };
    let style = if it.findings > 0 { BAD } else { GOOD };
    let fate = if trying { "ran that these rules would have stopped" } else { "broke their rules" };
    say!("{style}{} of {} {fate}.{style:#}", it.findings, count(it.decisions, "decision"))?;
    let others = [
        (it.allowed, "allowed"),
        (it.stopped, "stopped by a rule at the time"),
        (it.on_trial, "would be stopped by a rule on trial"),
        (
            it.unjudged,
            "cannot be judged: their rules read values that are hidden, digested or omitted",
        ),
        (it.after_the_fact, "recorded after they ran, so no rule applied"),
        (it.before_rules, "made before the stream had any rules"),
    ];
    others.iter().filter(|it| it.0 > 0).try_for_each(|(number, what)| say!("{number:>10} {what}"))
}
