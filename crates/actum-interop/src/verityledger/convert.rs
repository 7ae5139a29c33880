//! VerityLedger entries to and from [`Record`]s.

use std::io::Write;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{GENESIS, check_members};
use crate::json::{self, Style, Value};
use crate::keys::{Digest, sha256};
use crate::record::{content_id, details};
use crate::{Error, Kind, Record, Status};

/// Writes a log that VerityLedger reads and verifies. The same records give the same bytes.
///
/// Records with no session go in one named `default`. What VerityLedger has no place for (the id,
/// agent, target, subject, policy and exact status) goes under `actum` in an entry's `data`.
pub struct VerityLedgerWriter<W: Write> {
    out: W,
    heads: HashMap<String, Digest>,
}

impl<W: Write> VerityLedgerWriter<W> {
    /// Starts a new log. Each entry is one write, so give it a buffered `out`.
    pub fn new(out: W) -> Self {
        Self { out, heads: HashMap::default() }
    }

    /// Appends a record, and says whether it did: only malformed ones are left out.
    pub fn write(&mut self, record: &Record) -> Result<bool, Error> {
        let Some((event_type, data)) = event(record)? else { return Ok(false) };
        let session = record.session.as_deref().unwrap_or("default");
        let head = self.heads.entry(session.to_owned()).or_insert(GENESIS);
        let seed = sha256(&[head, session.as_bytes(), b"\0", record.id.as_bytes()]);
        let id = uuid::Builder::from_random_bytes(std::array::from_fn(|at| seed[at])).into_uuid();
        let seconds = record.time.unwrap_or_default().as_microsecond() as f64 / 1e6;
        let mut entry = Value::object([
            ("id", Some(id.to_string().into())),
            ("session_id", Some(session.into())),
            ("timestamp", Some(Value::Float(seconds))),
            ("event_type", Some(event_type.into())),
            ("data", Some(data)),
            ("previous_hash", Some(hex::encode(*head).into())),
        ]);
        let hash = sha256(&[&entry.to_ascii(Style::PythonAscii)]);
        entry.push("hash", hex::encode(hash).into());
        let mut line = entry.to_ascii(Style::Stored);
        line.push(b'\n');
        self.out.write_all(&line).map_err(Error::Write)?;
        *head = hash;
        Ok(true)
    }

    /// Flushes the log and gives back its destination.
    pub fn finish(mut self) -> Result<W, Error> {
        self.out.flush().map_err(Error::Write).map(|()| self.out)
    }
}

/// A record's `event_type` and `data`.
fn event(record: &Record) -> Result<Option<(&str, Value<'_>)>, Error> {
    let (args, result) =
        (record.value("args", &record.args)?, record.value("result", &record.result)?);
    let action = record.action.as_deref();
    let content = |args| match args {
        Some(object @ Value::Object(_)) => object,
        other => Value::object([("value", other)]),
    };
    let (event_type, mut data) = match record.kind {
        Kind::Malformed => return Ok(None),
        Kind::Call | Kind::Outcome => ("tool_call", tool_call(record, args, result)?),
        Kind::Intent => {
            ("tool_intent", Value::object([("tool", action.map(Value::from)), ("kwargs", args)]))
        }
        Kind::Approval => {
            ("approval", Value::object([("tool", action.map(Value::from)), ("value", args)]))
        }
        Kind::ModelCall => (
            "model_call",
            Value::object([
                ("prompt", args.or(Some(Value::Null))),
                ("response", result.or(Some(Value::Null))),
                ("model", action.map(Value::from)),
            ]),
        ),
        Kind::Note => (action.unwrap_or("decision"), content(args)),
        Kind::SessionStart => ("session_start", content(args)),
        Kind::SessionEnd => return Ok(Some(("session_end", content(None)))),
    };
    let context = record.context().into_iter().chain([
        ("target", record.target.as_deref().map(Value::from)),
        ("subject", record.subject.as_deref().map(Value::from)),
        ("parent", record.parent.as_deref().map(Value::from)),
        ("details", record.value("details", &record.details)?),
    ]);
    if data.get("actum").is_none() {
        data.push("actum", Value::object(context));
    }
    Ok(Some((event_type, data)))
}

fn tool_call<'a>(
    record: &'a Record,
    args: Option<Value<'a>>,
    result: Option<Value<'a>>,
) -> Result<Value<'a>, Error> {
    let (positional, named) = match args {
        Some(named @ Value::Object(_)) => (Vec::new(), named),
        Some(Value::Array(items)) => (items, Value::object([])),
        other => (other.into_iter().collect(), Value::object([])),
    };
    let duration =
        record.value("details", &record.details)?.and_then(|mut d| d.remove("duration_seconds"));
    let mut data = Value::object([
        ("tool", Some(record.action.as_deref().unwrap_or("unknown").into())),
        ("args", Some(Value::Array(positional))),
        ("kwargs", Some(named)),
        ("duration_seconds", duration.or(Some(Value::Null))),
    ]);
    // VerityLedger knows two endings, and only a call that returned is a success.
    match record.status.unwrap_or(Status::Open) {
        Status::Ok => {
            data.push("result", result.unwrap_or(Value::Null));
            data.push("status", "success".into());
        }
        other => {
            data.push(
                "error",
                record.value("error", &record.error)?.unwrap_or(other.name().into()),
            );
            data.push("error_type", record.error_type.as_deref().unwrap_or(other.name()).into());
            data.push("status", "error".into());
        }
    }
    Ok(data)
}

pub(crate) fn record(line: &[u8]) -> Option<Record> {
    let mut entry = json::parse(line).ok()?;
    let id = content_id("verityledger", &entry.to_ascii(Style::PythonAscii));
    entry.remove("hash");
    check_members(&entry).ok()?;
    let mut data = entry.remove("data")?;
    let context = data.get("actum").unwrap_or(&Value::Null);
    let mut record = Record {
        id,
        time: entry.get("timestamp").and_then(time),
        session: entry.label("session_id"),
        agent: context.label("agent"),
        target: context.label("target"),
        subject: context.label("subject"),
        policy: context.label("policy"),
        status: context.str("status").and_then(Status::from_name),
        ..Record::default()
    };
    let is_object = matches!(data, Value::Object(_));
    let take = |data: &mut Value, name| data.remove(name).map(|value| value.to_portable());
    match entry.str("event_type") {
        Some("tool_call") if data.get("tool").is_some() => {
            record.action = data.label("tool");
            record.error_type = data.label("error_type");
            let status = data.str("status").and_then(Status::from_name);
            record.status = record.status.or(status).or(Some(Status::Unknown));
            record.args = Some(arguments(data.remove("args"), data.remove("kwargs")).to_portable());
            (record.result, record.error) = (take(&mut data, "result"), take(&mut data, "error"));
            ["tool", "error_type", "status"].iter().for_each(|name| drop(data.remove(name)));
            record.details = details(&data);
        }
        Some("model_call") if is_object => {
            (record.kind, record.action) = (Kind::ModelCall, data.label("model"));
            (record.args, record.result) = (take(&mut data, "prompt"), take(&mut data, "response"));
            data.remove("model");
            record.details = details(&data);
        }
        event_type => {
            record.args = if is_object { details(&data) } else { Some(data.to_portable()) };
            match event_type {
                Some("session_start") => {
                    (record.kind, record.agent) =
                        (Kind::SessionStart, record.agent.or(data.label("agent")));
                }
                Some("session_end") => record.kind = Kind::SessionEnd,
                _ => (record.kind, record.action) = (Kind::Note, entry.label("event_type")),
            }
        }
    }
    Some(record)
}

/// Keyword arguments by name, with any positional ones under `args`.
fn arguments<'a>(positional: Option<Value<'a>>, named: Option<Value<'a>>) -> Value<'a> {
    let positional = positional.filter(|list| *list != Value::Array(Vec::new()));
    match (positional, named) {
        (None, Some(named @ Value::Object(_))) => named,
        (Some(list), Some(mut named @ Value::Object(_))) if named.get("args").is_none() => {
            named.push("args", list);
            named
        }
        (positional, named) => Value::object([("args", positional), ("kwargs", named)]),
    }
}

fn time(seconds: &Value) -> Option<Timestamp> {
    let seconds = match seconds {
        Value::Float(seconds) if seconds.is_finite() => *seconds,
        other => other.as_u64()? as f64,
    };
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()
}
