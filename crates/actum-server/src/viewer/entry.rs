//! One decision, or one entry of another kind.

use actum::core::canonical::Member;
use actum::core::entry::Kind;
use actum::core::verify::Problem;
use actum::export::markup::{Facts, Panels, Step, link, pretty, time};
use actum::{Code, Decision, Error, Record, Ref, Result, Text, Value};
use askama::Template;

use super::frame::{Page, View};

#[derive(Template)]
#[template(path = "decision.html")]
struct Shown<'a> {
    decision: &'a Decision,
    when: String,
    /// The way to its place in its session or trace.
    timeline: Option<String>,
    panels: Panels,
    /// The fields that a receipt can reveal.
    fields: Vec<Text>,
    raw: Vec<(String, String)>,
    doubted: bool,
}

#[derive(Template)]
#[template(path = "entry.html")]
struct Entry {
    step: Step,
    when: String,
    facts: Facts,
    raw: Vec<(String, String)>,
    before: Option<u64>,
    after: Option<u64>,
    doubted: bool,
}

#[derive(Template)]
#[template(path = "broken.html")]
struct Broken {
    seq: u64,
    /// Whether it is the first bad entry.
    first: bool,
    last: u64,
}

/// The entry that a sequence number or an id names.
pub fn reference(name: &str) -> Ref {
    name.trim().parse::<u64>().map_or_else(|_| name.into(), Ref::from)
}

fn stored(record: &Record) -> Result<(String, String)> {
    let (seq, kind) = (record.entry.header.seq, record.entry.kind.name());
    Ok((
        format!("Entry {seq}: the {kind}, as signed"),
        pretty(&Value::parse(&record.entry.spelt())?),
    ))
}

pub fn page(view: &View<'_>, problem: Option<&Problem>) -> Result<Page> {
    let (reader, name) = (view.reader, view.address.require("seq")?);
    let seq = match (reference(name), problem) {
        (Ref::Seq(seq), _) if seq < reader.size() => Some(seq),
        (Ref::Seq(seq), Some(problem)) => {
            let broken = Broken { seq, first: problem.entry == Some(seq), last: reader.size() - 1 };
            return Page::new(&format!("Entry {seq}"), &broken);
        }
        _ => reader.find_id(name)?,
    };
    let message = || format!("there is no entry with the number or id {name:.80?}");
    let seq = seq.ok_or_else(|| Error::new(Code::NotFound, message()))?;
    let record = reader.record(seq)?;
    if matches!(record.entry.kind, Kind::Intent(_)) {
        return decision(view, &reader.decision(&seq.into())?);
    }
    let mut step = Step::record(&record, true);
    let mut facts = std::mem::take(&mut step.facts);
    let context = record.entry.context();
    facts.link("Session", context.and_then(|it| it.session.as_ref()), "timeline", "session");
    let entry = Entry {
        when: time(record.entry.header.time),
        raw: vec![stored(&record)?],
        before: seq.checked_sub(1),
        after: Some(seq + 1).filter(|next| *next < reader.size() || problem.is_some()),
        doubted: reader.keys().in_doubt(seq),
        step,
        facts,
    };
    Page::new(&format!("Entry {seq}"), &entry)
}

fn decision(view: &View<'_>, it: &Decision) -> Result<Page> {
    let signed = it.approvals.iter().filter(|it| it.signed).map(|it| it.seq);
    let (mut fields, mut raw, mut doubted) = (Vec::new(), Vec::new(), false);
    for seq in it.request.into_iter().chain(signed).chain([it.seq]).chain(it.outcome) {
        let record = view.reader.record(seq)?;
        raw.push(stored(&record)?);
        doubted |= view.reader.keys().in_doubt(seq);
        if seq >= it.seq {
            fields.extend(record.fields.into_iter().map(|it| it.0).filter(|it| it != "target"));
        }
    }
    raw.insert(0, ("The decision, joined".into(), pretty(&Value::from_serialize(it)?)));
    let within = [("session", &it.session), ("trace", &it.trace)];
    let timeline =
        within.iter().find_map(|(name, id)| Some(link("timeline", &[(name, id.as_ref()?)])));
    let (when, panels) = (time(it.happened()), Panels::new(it, true));
    let shown = Shown { decision: it, when, timeline, panels, fields, raw, doubted };
    Page::new(&format!("{} #{}", it.action, it.seq), &shown)
}
