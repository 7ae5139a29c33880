//! An entry of any kind, as timelines and tails show it.

use actum_core::entry::Kind;
use actum_core::verify::Stored;
use serde::{Deserialize, Serialize};

use super::decisions::joined;
use crate::read::Run;
use crate::{Decision, Hidden, Reader, Result, Text, Time, Value};

/// One entry, with its values opened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Its sequence number.
    pub seq: u64,
    /// Its id.
    pub id: Text,
    /// When it was recorded.
    pub time: Time,
    /// Its kind, such as `intent`, `outcome`, `request`, `note`, `model_call` or `event`.
    pub kind: Text,
    /// In a timeline, how many of the decisions before it it is inside.
    pub depth: u32,
    /// For an intent or outcome, the whole decision. For a request, the call and its answers.
    pub decision: Option<Decision>,
    /// The entry as it is stored, with members such as `agent`, `session`, `model` and `name`.
    pub entry: Value,
    /// The name of its subject, if it has one that is known here.
    pub subject: Option<Text>,
    /// Its values by field, such as `text`, `prompt` or `data.NAME`; null if they cannot be opened,
    /// or if `decision` has them.
    pub fields: Value,
    /// Why its values cannot be opened, if they cannot.
    pub values: Option<Hidden>,
}

impl Item {
    pub(super) fn of(reader: &Reader, run: &Run, stored: &Stored) -> Result<Self> {
        let header = &stored.entry.header;
        let decision = match &stored.entry.kind {
            Kind::Intent(_) => Some(joined(reader, run, stored)?),
            Kind::Outcome(it) => Some(reader.decision(&it.intent.into())?),
            Kind::Request(_) => {
                let answers = reader.catalog.answers_to(&reader.view, header.seq)?.into_iter();
                let answers = answers.map(|seq| reader.record(seq)).collect::<Result<Vec<_>>>()?;
                Decision::join(reader.open(stored, &run.bytes)?, answers)
            }
            _ => None,
        };
        let (subject, fields, values) = match &decision {
            Some(decision) => (decision.subject.clone(), Value::Null, decision.values),
            None => {
                let record = reader.open(stored, &run.bytes)?;
                let fields = record.hidden.is_none().then_some(Value::Object(record.fields));
                (record.subject, fields.into(), record.hidden)
            }
        };
        Ok(Self {
            seq: header.seq,
            id: header.id.clone(),
            time: header.time,
            kind: Text::const_new(stored.entry.kind.name()),
            depth: 0,
            decision,
            entry: Value::parse(&String::from_utf8_lossy(&run.bytes[stored.line.clone()]))?,
            subject,
            fields,
            values,
        })
    }

    /// Whether it was copied from another product's log.
    pub fn is_imported(&self) -> bool {
        self.text("recorded") == Some("imported")
            || self.decision.as_ref().is_some_and(Decision::is_imported)
    }

    /// The time to list it under: the writer's, or for imported history the one that it claims.
    pub fn happened(&self) -> Time {
        let own = self.text("claimed_time").and_then(|it| it.parse::<jiff::Timestamp>().ok());
        let claimed = own.map(Time::from).or(self.decision.as_ref().and_then(|it| it.claimed_time));
        claimed.filter(|_| self.is_imported()).unwrap_or(self.time)
    }

    /// A member of the stored entry that is text, such as `agent`, `session`, `model` or `name`.
    pub fn text(&self, member: &str) -> Option<&str> {
        self.entry.get(member)?.as_str()
    }
}

impl Reader {
    /// Entry `seq`, of any kind.
    pub fn item(&self, seq: u64) -> Result<Item> {
        let (stored, bytes) = self.stored(seq)?;
        Item::of(self, &Run { bytes, entries: Vec::new() }, &stored)
    }
}
