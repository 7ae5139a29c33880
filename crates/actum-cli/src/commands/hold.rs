//! `actum hold`.

use actum::core::entry::Kind;
use actum::{Log, Ref, Value};
use serde_json::json;

use super::erase::Operator;
use crate::output::{self, safe, say};
use crate::{Context, Result, describe};

/// Place, list or release legal holds, which forbid erasure
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// The subject who must not be erased
    #[arg(group = "what")]
    subject: Option<String>,
    /// Hold the whole stream
    #[arg(long, group = "what")]
    all: bool,
    /// List the holds in force
    #[arg(long, group = "what")]
    list: bool,
    /// Lift this hold
    #[arg(long, group = "what", value_name = "HOLD", value_parser = str::parse::<Ref>)]
    release: Option<Ref>,
    /// Why it is placed; this is recorded encrypted
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["list", "release"])]
    reason: Option<String>,
    #[command(flatten)]
    operator: Operator,
}

pub fn run(args: Args, context: &Context) -> Result {
    let log = args.operator.log(context)?;
    if args.list {
        return list(&log, context);
    } else if let Some(hold) = &args.release {
        return output::recorded(
            context,
            &log.release(hold)?,
            format_args!("Released hold {}", safe(hold)),
        );
    }
    let ack = log.hold(args.subject.as_deref(), args.reason.as_deref())?;
    output::recorded(context, &ack, format_args!("Held until `actum hold --release {}`", ack.seq))
}

fn list(log: &Log, context: &Context) -> Result {
    let holds = log.read()?.holds()?;
    if holds.is_empty() && !context.json {
        say!("No hold is in force.")?;
    }
    for mut record in holds {
        let reason = record.take("reason");
        let (header, Kind::Hold(hold)) = (&record.entry.header, &record.entry.kind) else {
            continue;
        };
        if context.json {
            output::json(&json!({
                "seq": header.seq, "id": header.id, "time": header.time, "by": hold.by,
                "subject": record.subject, "subject_handle": header.subject, "reason": reason,
            }))?;
            continue;
        }
        let held = match (&record.subject, header.subject) {
            (Some(name), _) => format!("subject {name}"),
            (None, Some(handle)) => format!("the subject with handle {handle}"),
            (None, None) => "the whole stream".into(),
        };
        let reason =
            reason.as_ref().and_then(Value::as_str).map(|it| format!(": {it}")).unwrap_or_default();
        let line = format!("on {held}, by {} at {}{reason}", hold.by, describe::time(header.time));
        say!("Hold {} {}", header.seq, safe(line))?;
    }
    Ok(0)
}
