//! One step of a timeline: a decision, a note, a model call or any other entry.

use actum_core::entry::{Kind, Recorded};
use askama::Template;

use super::{Facts, Panels, clip, counted, duration, time, why_hidden};
use crate::{Decision, Record, Status, Time, imported_mark};

/// A line that unfolds to show everything about its entry.
#[derive(Debug, Template)]
#[template(path = "step.html")]
pub struct Step {
    /// The entry.
    pub seq: u64,
    /// When it was recorded or, if it is imported, claims to have happened.
    pub time: Time,
    /// What kind of step it is, in a word or two.
    pub kind: &'static str,
    /// Its name.
    pub title: String,
    /// The start of what it says.
    pub gist: String,
    /// How many decisions it is inside.
    pub depth: usize,
    /// Whether it starts unfolded.
    pub open: bool,
    /// Its start and length on a timeline, in hundredths of the whole.
    pub bar: Option<(f64, f64)>,
    /// What an entry other than a decision holds.
    pub facts: Facts,
    /// Why its values are not shown.
    pub hidden: Option<&'static str>,
    imported: Option<&'static str>,
    status: Option<Status>,
    took: Option<String>,
    panels: Option<Panels>,
    linked: bool,
}

impl Step {
    fn bare(seq: u64, time: Time, linked: bool) -> Self {
        Self {
            seq,
            time,
            kind: "Decision",
            title: String::new(),
            gist: String::new(),
            depth: 0,
            open: false,
            bar: None,
            facts: Facts::new(linked),
            hidden: None,
            imported: None,
            status: None,
            took: None,
            panels: None,
            linked,
        }
    }

    /// The step for a decision.
    pub fn decision(it: &Decision, linked: bool) -> Self {
        Self {
            title: it.action.to_string(),
            gist: clip(it.target.as_deref().unwrap_or_default(), 120),
            status: Some(it.status),
            took: it.duration_ms.map(duration),
            panels: Some(Panels::new(it, linked)),
            imported: it.imported_mark(),
            ..Self::bare(it.seq, it.happened(), linked)
        }
    }

    /// The step for any one entry.
    pub fn record(it: &Record, linked: bool) -> Self {
        let mut step = Self::bare(it.entry.header.seq, it.entry.happened(), linked);
        let facts = &mut step.facts;
        let context = it.entry.context();
        if let Some(context) = context.filter(|it| it.recorded == Some(Recorded::Imported)) {
            step.imported =
                Some(imported_mark(context.source.as_ref().is_some_and(|it| it.broken)));
            facts.text("Imported from", context.source.as_ref());
            facts.text("Imported at", Some(time(it.entry.header.time) + " UTC"));
        }
        facts.link("Agent", context.map(|it| &it.agent), "agent", "name");
        facts.text("On behalf of", context.and_then(|it| it.on_behalf_of.as_ref()));
        match (&it.subject, it.entry.header.subject) {
            (None, Some(handle)) => facts.text("Subject", Some(format!("unnamed ({handle})"))),
            (name, _) => facts.link("Subject", name.as_ref(), "subject", "name"),
        }
        (step.kind, step.title) = describe(&it.entry.kind, facts);
        it.fields.iter().for_each(|(name, value)| facts.value(name, value));
        let telling = ["text", "response", "reason"];
        if let Some((_, value)) = it.fields.iter().find(|it| telling.contains(&it.0.as_str())) {
            step.gist = clip(&value.as_str().map_or_else(|| value.to_string(), Into::into), 160);
        }
        Self { hidden: it.hidden.map(why_hidden), ..step }
    }

    fn when(&self) -> String {
        time(self.time)
    }

    fn indent(&self) -> usize {
        self.depth.min(6)
    }
}

/// An entry's kind and name. What else its clear part says goes in `facts`.
fn describe(kind: &Kind, facts: &mut Facts) -> (&'static str, String) {
    let utc = |at| time(at) + " UTC";
    match kind {
        Kind::Intent(it) => ("Intent", it.call.action.to_string()),
        Kind::Outcome(it) => {
            facts.link("Of decision", Some(it.intent), "decision", "seq");
            ("Outcome", it.status.to_string())
        }
        Kind::Request(it) => {
            facts.text("Target", it.call.target.as_ref());
            facts.text("May approve", Some(it.approvers.join(", ")).filter(|it| !it.is_empty()));
            facts.text("Needs", Some(counted(it.quorum, "approval", "approvals")));
            facts.text("Expires", Some(utc(it.expires)));
            ("Approval request", it.call.action.to_string())
        }
        Kind::Approval(it) => {
            facts.link("Request", Some(it.request), "entry", "seq");
            ("Signed answer", format!("{} by {}", it.answer, it.by))
        }
        Kind::Note(_) => ("Note", String::new()),
        Kind::ModelCall(it) => ("Model call", it.model.as_deref().unwrap_or_default().into()),
        Kind::Event(it) => ("Event", it.name.to_string()),
        Kind::SessionStart(_) => ("Session start", String::new()),
        Kind::SessionEnd(_) => ("Session end", String::new()),
        Kind::Genesis(it) => {
            facts.code("Root key", Some(it.root_key));
            facts.code("Signing key", Some(it.signing_key));
            facts.text("Takes over because", it.predecessor.as_ref().map(|it| &it.reason));
            ("Genesis", "stream created".into())
        }
        Kind::Key(it) => {
            facts.code("New root key", it.root_key);
            facts.code("New signing key", it.signing_key);
            facts.code("Approver's key", it.approver.as_ref().and_then(|it| it.key.as_ref()));
            let title = match (&it.approver, it.revoked, it.root_key) {
                (Some(who), ..) if who.key.is_some() => format!("approver {} added", who.name),
                (Some(who), ..) => format!("approver {} removed", who.name),
                (_, Some(span), _) => format!("entries {} to {} revoked", span.first, span.last),
                (.., Some(_)) => "root key replaced".into(),
                _ => "signing key replaced".into(),
            };
            ("Key event", title)
        }
        Kind::Rules(it) => {
            facts.code("Rules", Some(&it.text));
            it.documents.iter().for_each(|it| facts.code(&it.path, Some(&it.text)));
            ("Rules", String::new())
        }
        Kind::Erasure(it) => {
            facts.text("Asked for by", Some(&it.by));
            let months = it.before.map(|at| format!("values from before {}", utc(at)));
            ("Erasure", months.unwrap_or("one subject's values".into()))
        }
        Kind::Hold(it) => {
            facts.text("Asked for by", Some(&it.by));
            facts.link("Lifts entry", it.releases, "entry", "seq");
            ("Hold", if it.releases.is_some() { "lifted" } else { "placed" }.into())
        }
        Kind::Gap(it) => {
            facts.text("From", Some(utc(it.since)));
            facts.text("Until", Some(utc(it.until)));
            ("Gap", counted(it.count, "call", "calls") + " ran unrecorded")
        }
        Kind::Token(it) => {
            facts.code("Token", Some(&it.token));
            facts.text("By", Some(&it.by));
            ("Token", format!("{} {}", it.role, if it.revokes { "revoked" } else { "created" }))
        }
        Kind::Recovery(it) => {
            facts.code("SHA-256", Some(it.sha256));
            ("Recovery", counted(it.length, "byte", "bytes") + " of an unfinished write set aside")
        }
    }
}
