//! Files for other products' readers.

use std::io::Write;

use actum_core::entry::{self, Context};
use actum_core::value::Tag;
use actum_interop::{self as interop, Kind, OccWriter, SigningKey, VerityLedgerWriter};

use super::{Item, Source, unwritable};
use crate::{Decision, Hidden, Record, Result, Text, Value};

pub fn verityledger(source: &Source, out: impl Write) -> Result<()> {
    let (mut writer, mut others) = (VerityLedgerWriter::new(out), 0);
    source.each_with_context(|item| {
        let record = match &item {
            Item::Decision(it) => Some(call(it)),
            Item::Other(it) => other(it).inspect(|_| others += 1),
        };
        record.map_or(Ok(()), |record| Ok(writer.write(&record).map(drop)?))
    })?;
    source.counts.update(|counts| super::source::Counts { others, ..counts });
    Ok(())
}

/// Gives the key that signed. It is made for this file and then dropped: the stream's own keys sign
/// nothing but the stream, and whoever exports need not hold them.
pub fn occ(source: &Source, out: impl Write) -> Result<String> {
    let mut writer = OccWriter::new(out, SigningKey::generate()?);
    each_decision(source, |it| Ok(writer.write(&call(it))?))?;
    Ok(writer.signer())
}

pub fn toolprint(source: &Source, mut out: impl Write) -> Result<()> {
    each_decision(source, |it| {
        let Some(signed) = &it.toolprint else { return Ok(false) };
        writeln!(out, "{}", signed.to_json()?).map(|()| true).map_err(unwritable)
    })
}

/// Counts only the decisions that `write` says it wrote.
fn each_decision(source: &Source, mut write: impl FnMut(&Decision) -> Result<bool>) -> Result<()> {
    let mut decisions = 0;
    source.each(|item| match item {
        Item::Decision(it) => write(&it).map(|wrote| decisions += u64::from(wrote)),
        Item::Other(_) => Ok(()),
    })?;
    source.counts.update(|counts| super::source::Counts { decisions, others: 0, ..counts });
    Ok(())
}

fn text(text: &Option<Text>) -> Option<String> {
    text.as_deref().map(String::from)
}

/// A value's JSON. One that cannot be opened says so, and does not pass for null.
fn json(value: &Value, hidden: Option<Hidden>) -> Option<String> {
    match (value, hidden) {
        (Value::Null, Some(why)) => Some(Value::tagged(Tag::Omitted, why.to_string()).to_string()),
        (Value::Null, None) => None,
        (value, _) => Some(value.to_string()),
    }
}

fn call(it: &Decision) -> interop::Record {
    // What came from OCC has the hashes of its values, and not the values.
    let hashes = it.imported.as_ref().filter(|it| it.details.get("inputHash").is_some());
    let took = it.duration_ms.map(|ms| Value::object([("duration_seconds", (ms / 1000.0).into())]));
    let details = it.imported.as_ref().map(|it| it.details.clone()).or(took);
    interop::Record {
        id: it.id.to_string(),
        kind: Kind::Call,
        time: Some(it.happened().timestamp()),
        session: text(&it.session),
        agent: Some(it.agent.to_string()),
        action: Some(it.action.to_string()),
        target: text(&it.target),
        subject: text(&it.subject),
        policy: text(&it.policy),
        status: interop::Status::from_name(it.status.as_str()),
        recorded: it.recorded.map(|how| how.to_string()),
        args: json(&it.args, it.values).filter(|_| hashes.is_none()),
        result: json(&it.result, it.values),
        error: json(&it.error, it.values),
        error_type: text(&it.error_type),
        details: json(&details.into(), None),
        ..interop::Record::default()
    }
}

fn other(it: &Record) -> Option<interop::Record> {
    let Context { agent, session, recorded, .. } = it.entry.context()?;
    let mut rest = it.clone();
    let mut members = [rest.take_group("data"), rest.take_group("metadata")].concat();
    let mut field = |name| rest.take(name).unwrap_or_default();
    let mut response = None;
    let (kind, action) = match &it.entry.kind {
        entry::Kind::Note(_) => {
            let said = [("decision", field("text")), ("reasoning", field("reasoning"))];
            let said = said.into_iter().filter(|it| it.1 != Value::Null);
            members.extend(said.map(|(name, value)| (name.into(), value)));
            (Kind::Note, None)
        }
        entry::Kind::ModelCall(call) => {
            response = json(&field("response"), it.hidden);
            (Kind::ModelCall, text(&call.model))
        }
        entry::Kind::Event(event) => (Kind::Note, Some(event.name.to_string())),
        entry::Kind::SessionStart(_) => (Kind::SessionStart, None),
        entry::Kind::SessionEnd(_) => (Kind::SessionEnd, None),
        _ => return None,
    };
    let content = if members.is_empty() { Value::Null } else { Value::object(members) };
    let (args, details) =
        if kind == Kind::ModelCall { (field("prompt"), content) } else { (content, Value::Null) };
    Some(interop::Record {
        id: it.entry.header.id.to_string(),
        kind,
        time: Some(it.entry.happened().timestamp()),
        session: text(session),
        agent: Some(agent.to_string()),
        action,
        subject: text(&it.subject),
        recorded: recorded.map(|how| how.to_string()),
        args: json(&args, it.hidden),
        result: response,
        details: json(&details, None),
        ..interop::Record::default()
    })
}
