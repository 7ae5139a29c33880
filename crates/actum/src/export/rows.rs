//! The formats with a row for each decision: JSON Lines, CSV, and the columns that Parquet shares.

use std::borrow::Cow;
use std::io::Write;

use serde::Serialize;

use super::{Item, Source, unwritable};
use crate::{Answer, Decision, Hidden, Record, Result, Text, Time, Value, Verdict};

/// What a column holds.
#[derive(Clone, Copy)]
pub enum Type {
    Integer,
    Float,
    Time,
    Text,
}

pub enum Cell<'a> {
    Null,
    Integer(u64),
    Float(f64),
    Time(Time),
    Text(Cow<'a, str>),
}

macro_rules! columns {
    ($($name:ident: $type:ident,)*) => {
        pub const COLUMNS: &[(&str, Type)] = &[$((stringify!($name), Type::$type)),*];

        struct Row<'a> {
            $($name: Cell<'a>,)*
        }

        impl<'a> Row<'a> {
            const EMPTY: Self = Self { $($name: Cell::Null,)* };

            fn cells(self) -> [Cell<'a>; COLUMNS.len()] {
                [$(self.$name),*]
            }
        }
    };
}

columns! {
    kind: Text,
    seq: Integer,
    id: Text,
    time: Time,
    session: Text,
    agent: Text,
    on_behalf_of: Text,
    action: Text,
    target: Text,
    subject: Text,
    policy: Text,
    status: Text,
    duration_ms: Float,
    approved_by: Text,
    approvals: Text,
    args: Text,
    inputs: Text,
    result: Text,
    error: Text,
    error_type: Text,
    rule: Text,
    would_refuse: Text,
    values: Text,
    parent: Integer,
    trace: Text,
    span: Text,
    claimed_time: Time,
    recorded: Text,
    imported_from: Text,
    countersigned_by: Text,
    data: Text,
    verdict: Text,
}

fn text(text: Option<&Text>) -> Cell<'_> {
    text.map_or(Cell::Null, |text| Cell::Text(text.as_str().into()))
}

fn word(word: Option<impl ToString>) -> Cell<'static> {
    word.map_or(Cell::Null, |word| Cell::Text(word.to_string().into()))
}

fn json(value: &Value) -> Cell<'static> {
    word(Some(value).filter(|value| **value != Value::Null))
}

fn list(items: &[impl Serialize]) -> Cell<'static> {
    word((!items.is_empty()).then(|| serde_json::to_string(items).expect("it is plain data")))
}

/// An entry's fields, and the members of its clear part that no column is for.
fn data(record: &Record) -> Value {
    const SHOWN: &[&str] =
        &["kind", "seq", "id", "time", "prev", "body", "values", "subject", "session", "agent"];
    let clear = Value::parse(&actum_core::canonical::Member::spelt(&record.entry));
    let clear = clear.expect("an entry is JSON");
    let clear = clear.members().iter().filter(|(name, _)| !SHOWN.contains(&name.as_str()));
    Value::object(clear.chain(&record.fields).cloned())
}

/// The cells of one row, in the order of [`COLUMNS`].
pub fn cells(item: &Item, verdict: Verdict) -> [Cell<'_>; COLUMNS.len()] {
    let row = match item {
        Item::Decision(it) => {
            let signed =
                it.approvals.iter().filter(|it| it.signed && it.answer == Answer::Approved);
            let signers: Vec<&str> = signed.map(|it| it.by.as_str()).collect();
            Row {
                kind: Cell::Text("decision".into()),
                seq: Cell::Integer(it.seq),
                id: text(Some(&it.id)),
                time: Cell::Time(it.time),
                session: text(it.session.as_ref()),
                agent: text(Some(&it.agent)),
                on_behalf_of: text(it.on_behalf_of.as_ref()),
                action: text(Some(&it.action)),
                target: text(it.target.as_ref()),
                subject: text(it.subject.as_ref()),
                policy: text(it.policy.as_ref()),
                status: Cell::Text(it.status.as_str().into()),
                duration_ms: it.duration_ms.map_or(Cell::Null, Cell::Float),
                approved_by: word((!signers.is_empty()).then(|| signers.join(", "))),
                approvals: list(&it.approvals),
                args: json(&it.args),
                inputs: list(&it.inputs),
                result: json(&it.result),
                error: json(&it.error),
                error_type: text(it.error_type.as_ref()),
                rule: text(it.rule.as_ref()),
                would_refuse: text(it.would_refuse.as_ref()),
                values: word(it.values),
                parent: it.parent.map_or(Cell::Null, Cell::Integer),
                trace: text(it.trace.as_ref()),
                span: text(it.span.as_ref()),
                claimed_time: it.claimed_time.map_or(Cell::Null, Cell::Time),
                recorded: word(it.recorded),
                imported_from: word(it.imported.as_ref().map(crate::ImportedFrom::source)),
                countersigned_by: word(it.toolprint.as_ref().and_then(|signed| {
                    signed.tool.as_ref().filter(|_| signed.covers_args && signed.covers_response)
                })),
                ..Row::EMPTY
            }
        }
        Item::Other(it) => {
            let (header, context) = (&it.entry.header, it.entry.context());
            Row {
                kind: Cell::Text(it.entry.kind.name().into()),
                seq: Cell::Integer(header.seq),
                id: text(Some(&header.id)),
                time: Cell::Time(header.time),
                session: text(context.and_then(|it| it.session.as_ref())),
                agent: text(context.map(|it| &it.agent)),
                subject: text(it.subject.as_ref()),
                values: word(it.hidden),
                imported_from: word(context.and_then(|it| it.source.as_ref())),
                data: json(&data(it)),
                ..Row::EMPTY
            }
        }
    };
    Row { verdict: Cell::Text(verdict.as_str().into()), ..row }.cells()
}

/// Whether a spreadsheet might run `text`. An apostrophe counts too, so that the guard can be undone.
fn needs_guard(text: &str) -> bool {
    let visible = text.trim_start_matches(|it: char| it.is_whitespace() || it.is_control());
    text.starts_with(['\'', '\t', '\r', '\n'])
        || visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

pub fn csv(source: &Source, out: impl Write) -> Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS.iter().map(|(name, _)| name)).map_err(unwritable)?;
    source.each(|item| {
        let fields = cells(&item, source.report.verdict).map(|cell| match cell {
            Cell::Null => Cow::Borrowed(""),
            Cell::Integer(number) => number.to_string().into(),
            Cell::Float(number) => number.to_string().into(),
            Cell::Time(time) => time.to_string().into(),
            Cell::Text(text) if needs_guard(&text) => format!("'{text}").into(),
            Cell::Text(text) => text,
        });
        csv.write_record(fields.iter().map(|it| it.as_bytes())).map_err(unwritable)
    })?;
    csv.flush().map_err(unwritable)
}

#[derive(Serialize)]
struct Line<T> {
    kind: &'static str,
    #[serde(flatten)]
    item: T,
    verdict: Verdict,
}

#[derive(Serialize)]
struct Other<'a> {
    seq: u64,
    id: &'a str,
    time: Time,
    session: Option<&'a Text>,
    agent: Option<&'a Text>,
    subject: Option<&'a Text>,
    values: Option<Hidden>,
    data: Value,
}

pub fn json_lines(source: &Source, mut out: impl Write) -> Result<()> {
    let verdict = source.report.verdict;
    source.each(|item| {
        let line = match &item {
            Item::Decision(it) => {
                serde_json::to_string(&Line::<&Decision> { kind: "decision", item: it, verdict })
            }
            Item::Other(it) => {
                let (header, context) = (&it.entry.header, it.entry.context());
                let item = Other {
                    seq: header.seq,
                    id: &header.id,
                    time: header.time,
                    session: context.and_then(|it| it.session.as_ref()),
                    agent: context.map(|it| &it.agent),
                    subject: it.subject.as_ref(),
                    values: it.hidden,
                    data: data(it),
                };
                serde_json::to_string(&Line { kind: it.entry.kind.name(), item, verdict })
            }
        };
        write_line(&mut out, &line.expect("it is plain data"))
    })
}

/// Writes JSON as one line, even to readers that also split at Unicode's line separators.
pub fn write_line(out: &mut impl Write, json: &str) -> Result<()> {
    let mut json = Cow::Borrowed(json);
    if !json.is_ascii() {
        for separator in ['\u{85}', '\u{2028}', '\u{2029}'] {
            json = json.replace(separator, &format!("\\u{:04x}", separator as u32)).into();
        }
    }
    writeln!(out, "{json}").map_err(unwritable)
}
