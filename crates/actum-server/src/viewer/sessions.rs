//! The list of sessions, and the timeline of one session or trace.

use actum::export::markup::{Step, count, counted, duration, link, time};
use actum::query::SessionInfo;
use actum::{Filter, Result, Status};
use askama::Template;

use super::address::Address;
use super::decisions::{PAGE, Paging};
use super::frame::{Page, View, notices};

/// How many steps one page of a timeline has.
const STEPS: u64 = 200;

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions<'a> {
    address: &'a Address,
    sessions: Vec<SessionInfo>,
    notices: Vec<String>,
    paging: Paging,
}

impl Sessions<'_> {
    fn href(&self, it: &SessionInfo) -> String {
        link("timeline", &[("session", &it.id)])
    }

    fn started(&self, it: &SessionInfo) -> String {
        time(it.started)
    }

    fn length(&self, it: &SessionInfo) -> String {
        duration((it.last.micros() - it.started.micros()) as f64 / 1000.0)
    }

    fn statuses(&self, it: &SessionInfo) -> Vec<(Status, String)> {
        let found = Status::ALL.iter().filter(|status| it.statuses.get(**status) > 0);
        found.map(|status| (*status, count(it.statuses.get(*status)))).collect()
    }
}

pub fn list(view: &View<'_>) -> Result<Page> {
    let filter = Filter { limit: Some(PAGE), newest_first: true, ..view.address.filter()? };
    let mut found = view.search.sessions(&filter)?;
    let sessions: Vec<_> = found.by_ref().collect::<Result<_>>()?;
    let mut paging = Paging::new(view.address, "sessions", found.summary().next);
    paging.said = counted(sessions.len() as u64, "session", "sessions") + " on this page";
    let notices = notices(found.summary());
    Page::new("Sessions", &Sessions { address: view.address, sessions, notices, paging })
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline<'a> {
    over: &'static str,
    name: &'a str,
    span: String,
    whole: Address,
    steps: Vec<Step>,
    paging: Paging,
}

pub fn timeline(view: &View<'_>) -> Result<Page> {
    let (over, parameter) = match view.address.get("trace") {
        "" => ("Session", "session"),
        _ => ("Trace", "trace"),
    };
    let name = view.address.require(parameter)?;
    let whole = Address::default().with(parameter, Filter::exactly(name));
    let filter = whole.with("cursor", view.address.get("cursor")).with("limit", STEPS).filter()?;
    let timeline = view.search.timeline(&filter)?;

    let (mut steps, mut spans) = (Vec::new(), Vec::new());
    for item in &timeline.items {
        let decision = item.decision.as_ref().filter(|_| item.kind == "intent");
        let mut add = |mut step: Step, ms: f64| {
            step.depth = item.depth as usize;
            spans.push((step.time.micros() as f64 / 1000.0, ms));
            steps.push(step);
        };
        if let Some(it) = decision {
            add(Step::decision(it, true), it.duration_ms.unwrap_or(0.0));
            continue;
        }
        let answers = item.decision.iter().flat_map(|it| &it.approvals).map(|it| it.seq);
        for seq in [item.seq].into_iter().chain(answers) {
            add(Step::record(&view.reader.record(seq)?, true), 0.0);
        }
    }
    let start = spans.iter().map(|it| it.0).fold(f64::MAX, f64::min);
    let length = spans.iter().map(|it| it.0 + it.1 - start).fold(0.001, f64::max);
    for (step, (at, ms)) in steps.iter_mut().zip(spans) {
        step.bar = Some(((at - start) / length * 98.0, ms / length * 98.0 + 2.0));
    }
    let began = steps.iter().map(|it| it.time).min();
    let span = began.map(|at| format!("From {} UTC, over {}", time(at), duration(length)));
    let mut paging = Paging::new(view.address, "timeline", timeline.summary.next);
    paging.said = counted(steps.len() as u64, "step", "steps");
    let page = Timeline { over, name, span: span.unwrap_or_default(), whole, steps, paging };
    Page::new(&format!("{over} {name}"), &page)
}
