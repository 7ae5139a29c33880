//! The HTML incident report: one file that loads nothing and runs nothing.

use std::io::Write;

use actum_core::entry::Kind;
use askama::Template;
use foldhash::HashMap;

use super::markup::{Banner, Facts, STYLE, Step, count, counted, time};
use super::{Item, Source, unwritable};
use crate::{Answer, Result, ShownApproval, Status, Time, Verdict};

#[derive(Template)]
#[template(path = "report_start.html")]
struct Start {
    styles: [&'static str; 2],
    scope: String,
    made: String,
    banner: Banner,
    broken: bool,
    unjudged: u64,
    tiles: Vec<(&'static str, String)>,
    decisions: String,
    about: Facts,
    approvals: u64,
}

#[derive(Template)]
#[template(path = "report_approval.html")]
struct Approval<'a> {
    approval: &'a ShownApproval,
    when: String,
    /// The decision or, for a call that was denied, the denial.
    seq: u64,
    action: &'a str,
    status: Option<Status>,
}

#[derive(Template)]
#[template(path = "report_end.html")]
struct End {
    checkpoint: String,
}

/// Reads the selection three times, for the totals, the approvals and the timeline, so that none
/// of it has to be held.
pub fn report(source: &Source, mut out: impl Write) -> Result<()> {
    let (mut statuses, mut approvals) = (HashMap::<Status, u64>::default(), 0);
    let mut period: Option<(Time, Time)> = None;
    source.each(|item| {
        approvals += answers(&item).len() as u64;
        let at = match item {
            Item::Decision(it) => {
                *statuses.entry(it.status).or_default() += 1;
                it.happened()
            }
            Item::Other(it) => it.entry.happened(),
        };
        period = Some(period.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        Ok(())
    })?;
    let counts = source.counts.get();
    let scope = source.selection.iter().map(|(name, value)| format!("{name} {value}"));
    let scope = Some(scope.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
    let mut about = Facts::new(false);
    about.text("Period", period.map(|(from, to)| format!("{} to {} UTC", time(from), time(to))));
    let others =
        counted(counts.others, "note, model call or event", "notes, model calls and events");
    about.text("Also shown", (counts.others > 0).then_some(others));
    about.code("Stream", Some(source.reader.fingerprint()));
    let always = |status| matches!(status, Status::Ok | Status::Refused | Status::Failed);
    let tiles = Status::ALL.iter().filter_map(|status| {
        let found = statuses.get(status).copied().or(always(*status).then_some(0))?;
        Some((status.as_str(), count(found)))
    });
    let start = Start {
        styles: [STYLE, include_str!("templates/report.css")],
        scope: scope.unwrap_or("all decisions".into()),
        made: time(source.made),
        banner: Banner::new(&source.report),
        broken: source.report.verdict == Verdict::Tampered,
        unjudged: counts.unjudged,
        tiles: tiles.collect(),
        decisions: count(counts.decisions),
        about,
        approvals,
    };
    start.write_into(&mut out).map_err(unwritable)?;

    if approvals > 0 {
        source.each(|item| {
            let (seq, action, status) = match &item {
                Item::Decision(it) => (it.seq, it.action.as_str(), Some(it.status)),
                Item::Other(it) => (it.entry.header.seq, "request", None),
            };
            answers(&item).iter().try_for_each(|approval| {
                let row = Approval { approval, when: time(approval.time), seq, action, status };
                row.write_into(&mut out).map_err(unwritable)
            })
        })?;
        out.write_all(b"</tbody></table></div>").map_err(unwritable)?;
    }

    out.write_all(b"<h2>Timeline</h2><div class=\"card\">").map_err(unwritable)?;
    if period.is_none() {
        out.write_all(b"<p class=\"inside quiet\">Nothing matches.</p>").map_err(unwritable)?;
    }
    source.each_nested(true, |item, depth| {
        let mut step = match &item {
            Item::Decision(it) => Step::decision(it, false),
            Item::Other(it) => Step::record(it, false),
        };
        (step.open, step.depth) = (true, depth as usize);
        step.write_into(&mut out).map_err(unwritable)
    })?;
    let end = End { checkpoint: source.reader.checkpoint().to_string() };
    end.write_into(&mut out).map_err(unwritable)
}

/// A decision's approvals, or a signed denial, which no decision cites.
fn answers(item: &Item) -> Vec<ShownApproval> {
    match item {
        Item::Decision(it) => it.approvals.clone(),
        Item::Other(record) => match &record.entry.kind {
            Kind::Approval(it) if it.answer == Answer::Denied => {
                let (seq, time) = (record.entry.header.seq, record.entry.header.time);
                vec![ShownApproval {
                    by: it.by.clone(),
                    signed: true,
                    answer: it.answer,
                    seq,
                    time,
                }]
            }
            _ => Vec::new(),
        },
    }
}
