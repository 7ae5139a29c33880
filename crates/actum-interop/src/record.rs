//! One shape for every format's records: what an import reads and an export writes.

use std::path::Path;

use jiff::Timestamp;

use crate::input::{Lines, Source};
use crate::json::{self, Value};
use crate::keys::sha256;
use crate::{Error, Format, occ, recognise, tenbri, toolprint, verityledger};

/// One record of history. Everything in it is the writer's claim.
///
/// Values are strict JSON text. Integers keep every digit; `NaN` and the infinities become strings,
/// and a lone surrogate becomes U+FFFD. `original` always has the exact value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// The product's name, a hyphen and 32 hex digits that depend only on the content: not on the
    /// file, the position, line endings or spacing. A repeated record has the same id.
    pub id: String,
    /// Its zero-based position, as in [`Report::first_bad`](crate::Report::first_bad).
    pub position: u64,
    /// What it records.
    pub kind: Kind,
    /// When its writer says it happened.
    pub time: Option<Timestamp>,
    /// The session it belongs to.
    pub session: Option<String>,
    /// Who acted or approved: a name where the format has one, and otherwise a key.
    pub agent: Option<String>,
    /// The tool called, the model asked, or the type of a note.
    pub action: Option<String>,
    /// What the action was done to.
    pub target: Option<String>,
    /// The person it is about.
    pub subject: Option<String>,
    /// The policy, with `@` and its version where there is one.
    pub policy: Option<String>,
    /// How a call ended.
    pub status: Option<Status>,
    /// For an export: how it came to be recorded after the fact, if it was.
    pub recorded: Option<String>,
    /// The `id` of an outcome's intent, or of a toolprint receipt's parent on the line before.
    pub parent: Option<String>,
    /// A call's arguments, a model's prompt, a session's metadata or a note's content.
    /// VerityLedger's positional arguments have no names, and are a list under `args`.
    pub args: Option<String>,
    /// What a call or a model returned.
    pub result: Option<String>,
    /// Why a call failed or was refused, as JSON text.
    pub error: Option<String>,
    /// The class of that error.
    pub error_type: Option<String>,
    /// An object of whatever else the format says, such as the hashes of values it does not keep.
    pub details: Option<String>,
    /// The record as stored, without its line ending.
    pub original: Vec<u8>,
}

/// What a [`Record`] records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// A whole tool call, with its outcome.
    #[default]
    Call,
    /// A call about to be made.
    Intent,
    /// How the intent named by `parent` ended. If the status is `Unknown`, another may follow.
    Outcome,
    /// Someone's approval of an action.
    Approval,
    /// A remark, a key event, a policy commitment or any other event; `action` says which.
    Note,
    /// A prompt and its response.
    ModelCall,
    /// A session's start.
    SessionStart,
    /// A session's end.
    SessionEnd,
    /// A line that is not a record of its format. Only `id`, `position` and `original` are set.
    Malformed,
}

/// How a call ended, in Actum's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The tool returned.
    Ok,
    /// A rule, a person or the tool declined.
    Refused,
    /// The tool raised or reported an error.
    Failed,
    /// It may have acted.
    Unknown,
    /// A framework suspended it.
    Paused,
    /// No outcome is recorded.
    Open,
}

impl Status {
    /// Its name in Actum's JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Paused => "paused",
            Self::Open => "open",
        }
    }

    /// The status with this name, in Actum or in one of the formats.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "ok" | "success" => Self::Ok,
            "refused" => Self::Refused,
            "failed" | "error" => Self::Failed,
            "unknown" => Self::Unknown,
            "paused" => Self::Paused,
            "open" => Self::Open,
            _ => return None,
        })
    }
}

/// Reads the records at `path` in order, one at a time, without verifying them.
///
/// The file may have grown since it was verified, so take no more than the report's `entries`.
pub fn records(path: &Path) -> Result<Records, Error> {
    let format = recognise(path)?.ok_or_else(|| Error::Unrecognised(path.to_owned()))?;
    let (source, convert): (Box<dyn Source + Send>, Convert) = match format {
        Format::VerityLedger => (Box::new(Lines::open(path)?), Box::new(verityledger::record)),
        Format::VerityLedgerReport => {
            (Box::new(verityledger::ReportEntries::open(path)?), Box::new(verityledger::record))
        }
        Format::Occ => (Box::new(Lines::open(path)?), Box::new(occ::record)),
        Format::Toolprint => (toolprint::file::open(path)?, Box::new(toolprint::file::converter())),
        Format::Tenbri => (Box::new(tenbri::Batches::open(path)?), Box::new(tenbri::converter())),
    };
    Ok(Records { format, source, convert, position: 0 })
}

type Convert = Box<dyn FnMut(&[u8]) -> Option<Record> + Send>;

/// The iterator that [`records`] returns. It ends after an error.
pub struct Records {
    format: Format,
    source: Box<dyn Source + Send>,
    convert: Convert,
    position: u64,
}

impl Records {
    /// The format being read.
    pub fn format(&self) -> Format {
        self.format
    }
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let original =
            self.source.next()?.inspect_err(|_| self.source = Box::new(std::iter::empty()));
        Some(original.map(|original| {
            let record = (self.convert)(&original).unwrap_or_else(|| Record {
                id: content_id("malformed", &original),
                kind: Kind::Malformed,
                ..Record::default()
            });
            self.position += 1;
            Record { position: self.position - 1, original, ..record }
        }))
    }
}

impl Record {
    /// Parses one of this record's JSON fields for an export.
    pub(crate) fn value<'a>(
        &self,
        field: &str,
        text: &'a Option<String>,
    ) -> Result<Option<Value<'a>>, Error> {
        let parsed = text.as_ref().map(|text| json::parse(text.as_bytes())).transpose();
        parsed.map_err(|error| self.unexportable(field, error))
    }

    pub(crate) fn unexportable(&self, field: &str, why: impl std::fmt::Display) -> Error {
        Error::Usage(format!(
            "cannot export the {field} of {:?}: {why}; leave that record out",
            self.id
        ))
    }

    /// Who, on what and under which policy: what neither export format has a place of its own for.
    pub(crate) fn context(&self) -> [(&'static str, Option<Value<'_>>); 5] {
        [
            ("id", Some(self.id.as_str().into())),
            ("agent", self.agent.as_deref().map(Value::from)),
            ("policy", self.policy.as_deref().map(Value::from)),
            ("status", self.status.map(|status| status.name().into())),
            ("recorded", self.recorded.as_deref().map(Value::from)),
        ]
    }
}

pub(crate) fn content_id(product: &str, content: &[u8]) -> String {
    format!("{product}-{}", hex::encode(&sha256(&[content])[..16]))
}

/// What is left of an object, unless that is nothing.
pub(crate) fn details(rest: &Value) -> Option<String> {
    (!rest.members().is_empty()).then(|| rest.to_portable())
}
