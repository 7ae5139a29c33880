//! The filters that the reading commands share, and what they all say about an answer.

use actum::query::Summary;
use actum::{Filter, Log, Search, Status};

use crate::output::{self, WARN, count, safe};

/// Which decisions a command is about.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Filters (in a name, * stands for any text)")]
pub struct Filters {
    /// The action
    #[arg(long, value_name = "NAME", value_parser = given())]
    action: Option<String>,
    /// The agent
    #[arg(long, value_name = "NAME", value_parser = given())]
    agent: Option<String>,
    /// The target, even one that is encrypted
    #[arg(long, value_name = "NAME", value_parser = given())]
    target: Option<String>,
    /// The person it is about, by name or handle
    #[arg(long, value_name = "NAME", value_parser = given())]
    subject: Option<String>,
    /// The policy, in any version or in one
    #[arg(long, value_name = "NAME[@VERSION]", value_parser = given())]
    policy: Option<String>,
    /// ok, refused, failed, unknown, paused or open
    #[arg(long)]
    status: Option<Status>,
    /// The session
    #[arg(long, value_name = "ID", value_parser = given())]
    session: Option<String>,
    /// The trace
    #[arg(long, value_name = "ID", value_parser = given())]
    trace: Option<String>,
    /// Someone who approved or denied it
    #[arg(long, value_name = "NAME", value_parser = given())]
    approver: Option<String>,
    /// An input that it pinned, in any version or in one
    #[arg(long, value_name = "NAME[@VERSION]", value_parser = given())]
    input: Option<String>,
    /// From this date (UTC), RFC 3339 time, or while ago, such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = given())]
    since: Option<String>,
    /// Before this time, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = given())]
    until: Option<String>,
    /// A condition in CEL, such as 'args.amount > 100'
    #[arg(long = "where", value_name = "CONDITION", value_parser = given())]
    condition: Option<String>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Start from the newest
    #[arg(long)]
    newest_first: bool,
    /// Carry on after this entry, where an earlier answer stopped
    #[arg(long, value_name = "SEQ")]
    cursor: Option<u64>,
    /// Answer from a verified scan of the stream, without the index
    #[arg(long)]
    complete: bool,
}

/// A shell variable that was never set must not turn a narrow question into "everything".
fn given() -> clap::builder::NonEmptyStringValueParser {
    clap::builder::NonEmptyStringValueParser::new()
}

impl From<Filters> for Filter {
    fn from(it: Filters) -> Self {
        Self {
            action: it.action.map(Into::into),
            agent: it.agent.map(Into::into),
            target: it.target.map(Into::into),
            subject: it.subject.map(Into::into),
            policy: it.policy.map(Into::into),
            status: it.status,
            session: it.session.map(Into::into),
            trace: it.trace.map(Into::into),
            approver: it.approver.map(Into::into),
            input: it.input.map(Into::into),
            since: it.since.map(Into::into),
            until: it.until.map(Into::into),
            condition: it.condition.map(Into::into),
            limit: it.limit,
            newest_first: it.newest_first,
            cursor: it.cursor,
            complete: it.complete,
        }
    }
}

/// A search that shows a bar while the index is built.
pub fn search(log: &Log) -> Search {
    let bar = std::sync::OnceLock::new();
    log.search().on_progress(move |done, total| {
        let bar = bar.get_or_init(|| output::progress("Indexing", total));
        if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
    })
}

/// Says on standard error whatever keeps an answer from being the whole, trusted truth.
pub fn remarks(summary: &Summary, filter: &Filter) {
    let warn = |text: String| output::remark(format_args!("{WARN}note{WARN:#}: {text}"));
    if !summary.trusted {
        warn(
            "nothing trusted vouches for this stream; check it with `actum verify --trust FINGERPRINT`"
                .into(),
        );
    }
    for actum::core::entry::Span { first, last } in &summary.in_doubt {
        warn(format!("entries {first} to {last} are in doubt: their signing key was revoked"));
    }
    if let Some(subject) = filter.subject.as_ref().filter(|_| summary.unknown_subject) {
        warn(format!(
            "there is no subject \"{}\" here: check its spelling and case; it may be erased, or its \
             keys may be on another machine",
            safe(subject)
        ));
    }
    if summary.unjudged > 0 {
        warn(format!(
            "could not judge {}, whose values are erased, have no key here, or are of a type that \
             the condition cannot compare",
            count(summary.unjudged, "decision")
        ));
    }
    if let Some(next) = summary.next {
        output::remark(format_args!("For the next page, add --cursor {next}"));
    }
}
