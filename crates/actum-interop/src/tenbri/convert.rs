//! Tenbri entries as [`Record`]s.

use foldhash::HashMap;

use crate::json::{self, Value};
use crate::record::{content_id, details};
use crate::{Kind, Record, Status};

/// Turns entries into records, remembering open intents so that each outcome can name its own.
pub(crate) fn converter() -> impl FnMut(&[u8]) -> Option<Record> {
    let mut open: HashMap<String, String> = HashMap::default();
    move |line| {
        let mut entry = json::parse(line).ok()?;
        let id = content_id("tenbri", line);
        let intent = entry.str("intent");
        let (kind, parent) = match (entry.str("kind")?, entry.str("phase")) {
            ("decision", Some("intent")) => {
                open.insert(entry.label("id")?, id.clone());
                (Kind::Intent, None)
            }
            ("decision", _) => match intent.and_then(|intent| open.remove(intent)) {
                Some(parent) => (Kind::Outcome, Some(parent)),
                None => (Kind::Call, None),
            },
            // The real outcome may still follow a reconcile.
            ("reconcile", _) => match intent.and_then(|intent| open.get(intent)) {
                Some(parent) => (Kind::Outcome, Some(parent.clone())),
                None => (Kind::Note, None),
            },
            ("approval", _) => (Kind::Approval, None),
            _ => (Kind::Note, None),
        };
        let part = |name| entry.get(name).unwrap_or(&Value::Null);
        let rule = part("rule").str("ref").zip(part("rule").str("version"));
        let note_type = entry.label("kind").filter(|_| kind == Kind::Note);
        let record = Record {
            id,
            kind,
            time: entry.str("ts").and_then(|time| time.parse().ok()),
            agent: part("principal").label("id"),
            action: part("action").label("type").or(note_type),
            target: part("action").label("target"),
            subject: entry.label("subject"),
            policy: rule.map(|(name, version)| format!("{name}@{version}")),
            status: entry.str("status").and_then(Status::from_name),
            parent,
            ..Record::default()
        };
        for name in
            ["v", "ts", "kind", "phase", "action", "subject", "status", "prev", "signer", "sig"]
        {
            entry.remove(name);
        }
        Some(Record { details: details(&entry), ..record })
    }
}
