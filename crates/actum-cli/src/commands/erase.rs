//! `actum erase`.

use actum::{Code, Error, Filter, Log, Options, Text, Time};
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::output::{self, count, safe, say};
use crate::{Context, Result};

/// Destroy the keys to a subject's values, or to whole months, and record that
///
/// The stream and its receipts still verify. This cannot be undone, except from a copy of the keys.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// The subject to forget
    #[arg(group = "what")]
    subject: Option<String>,
    /// Erase every whole month (UTC) before this date, such as 2026-01-01
    #[arg(long, group = "what", value_name = "DATE", value_parser = month)]
    before: Option<Time>,
    /// Erase the months that the rules' `retention_months` no longer keeps
    #[arg(long, group = "what")]
    expired: bool,
    #[command(flatten)]
    operator: Operator,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct Operator {
    /// Who asks for this, as the stream will record it [default: ACTUM_AGENT, or USER]
    #[arg(long, value_name = "NAME")]
    by: Option<Text>,
}

impl Operator {
    /// The current stream, with this person as the one who acts.
    pub fn log(self, context: &Context) -> Result<Log> {
        let named = |variable| std::env::var(variable).ok().filter(|it| !it.is_empty());
        let (by, options) =
            (self.by.or(named("ACTUM_AGENT").or(named("USER")).map(Text::from)), context.options());
        Ok(Options { agent: by.unwrap_or(options.agent), ..options }.open()?)
    }
}

/// The start of the UTC month that a typed instant, day or month is in.
fn month(typed: &str) -> Result<Time, &'static str> {
    let instant = typed.parse().map(|it: jiff::Timestamp| Offset::UTC.to_datetime(it).date());
    let date = instant
        .or_else(|_| typed.parse())
        .or_else(|_| Date::strptime("%Y-%m-%d", format!("{typed}-01")));
    let start = date.and_then(|it| Offset::UTC.to_timestamp(it.first_of_month().at(0, 0, 0, 0)));
    start.map(Time::from).map_err(|_| "write the year first, as in 2026-01-31 or 2026-01")
}

pub fn run(args: Args, context: &Context) -> Result {
    let log = args.operator.log(context)?;
    let doomed = match (&args.subject, args.before) {
        (Some(subject), _) => subject_values(&log, subject, args.yes)?,
        (_, Some(before)) => {
            format!("the keys to every value recorded before {}", crate::describe::time(before))
        }
        _ => {
            let months = log.rules()?.and_then(|rules| rules.retention_months());
            let months = months.ok_or_else(|| {
                Error::bad_input("the rules have no `retention_months`; set it, or use --before")
            })?;
            format!("the keys to every value older than this month and the {months} before it")
        }
    };
    let warning = format!(
        "This destroys {doomed}.\nCopies of the keys elsewhere, such as backups, are not reached."
    );
    if output::is_interactive() {
        output::remark(warning);
    } else if !context.json {
        output::unless_closed(say!("{warning}"))?;
    }
    output::confirm("Erase for good?", args.yes)?;
    let ack = match (&args.subject, args.before) {
        (Some(subject), _) => Some(log.erase(subject)?),
        (_, Some(before)) => Some(log.erase_before(before)?.0),
        _ => log.apply_retention()?,
    };
    match (ack, context.json) {
        (Some(ack), _) => return output::recorded(context, &ack, "Erased"),
        (None, true) => output::json(&serde_json::json!({ "seq": null }))?,
        (None, false) => say!("Nothing was erased: no month is due, or a hold is in force.")?,
    }
    Ok(0)
}

fn subject_values(log: &Log, subject: &str, decided: bool) -> actum::Result<String> {
    if log.read()?.handles(subject)?.is_empty() {
        let message = format!(
            "there is no subject {subject:?} here: check its spelling and case; it may already be erased"
        );
        return Err(Error::new(Code::NotFound, message));
    }
    // Counting may take a pass over the stream, which is worth it only to someone still deciding.
    let decisions = match decided {
        true => "decisions".into(),
        false => {
            let mut found =
                log.query(&Filter { subject: Some(subject.into()), ..Filter::default() })?;
            count(found.try_fold(0, |number, it| it.map(|_| number + 1))?, "decision")
        }
    };
    Ok(format!(
        "the name {} and the keys to the targets, arguments and results of their {decisions}, and to \
         the notes and model calls about them",
        safe(format_args!("\"{subject}\""))
    ))
}
