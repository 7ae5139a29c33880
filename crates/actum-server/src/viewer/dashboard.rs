//! Figures about some decisions: the overview, and the top of each history.

use actum::export::markup::{count, duration, time};
use actum::query::By;
use actum::{Filter, Pending, Result, Status};
use askama::Template;

use super::address::Address;
use super::chart::{Chart, Groups, rate};
use super::decisions::Table;
use super::frame::{Page, View, notices};

const PERIODS: [(&str, &str); 5] =
    [("1h", "1 hour"), ("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days"), ("", "All time")];

/// How many pending requests are listed.
const PENDING: usize = 50;

#[derive(Template)]
#[template(path = "dashboard.html")]
pub struct Dashboard {
    pub over: &'static str,
    pub title: String,
    /// Markup that goes after the figures.
    pub extra: String,
    /// Each period's name and address, and whether it is the one shown.
    periods: Vec<(&'static str, String, bool)>,
    notices: Vec<String>,
    tiles: Vec<Tile>,
    chart: Option<Chart>,
    groups: Vec<(&'static str, Groups)>,
    pub recent: &'static str,
    table: Table,
    more: String,
}

struct Tile {
    label: &'static str,
    figure: String,
    detail: String,
    tone: &'static str,
    href: String,
}

impl Dashboard {
    /// The figures of the decisions that `scope` selects, in the period that the visitor chose. Its
    /// table has the newest of them that have the `listed` status.
    pub fn new(
        view: &View<'_>,
        page: &str,
        scope: Address,
        listed: Option<Status>,
    ) -> Result<Self> {
        let since = view.address.get("since");
        let scope = scope.with("since", since);
        let (second, by, heading) = match page {
            "agent" => ("policy", By::Policy, "Policies"),
            _ => ("agent", By::Agent, "Agents"),
        };
        let stats = view.search.stats(&scope.filter()?, &[By::Time, By::Action, by])?;
        let (total, all) = (&stats.total, scope.at("decisions"));
        let of = |status: Status| scope.with("status", status).at("decisions");
        let share = |label, status: Status, share| {
            let number = total.statuses.get(status);
            let tone = if number > 0 { status.as_str() } else { "" };
            let detail = format!("{} {status}", count(number));
            Tile { label, figure: rate(share), detail, tone, href: of(status) }
        };
        let slowest = total.duration_ms.map(|it| format!("duration_ms >= {:?}", it.p95));
        let tiles = vec![
            Tile {
                label: "Decisions",
                figure: count(total.decisions),
                detail: format!("{} ok", count(total.statuses.ok)),
                tone: "",
                href: all,
            },
            share("Failure rate", Status::Failed, total.failure_rate),
            share("Refusal rate", Status::Refused, total.refusal_rate),
            Tile {
                label: "Slowest 5%",
                figure: total.duration_ms.map_or("–".into(), |it| duration(it.p95)),
                detail: total
                    .duration_ms
                    .map_or(String::new(), |it| format!("median {}", duration(it.p50))),
                tone: "",
                href: scope.with("where", slowest.unwrap_or_default()).at("decisions"),
            },
            Tile {
                label: "Open",
                figure: count(total.statuses.open),
                detail: "no outcome yet".into(),
                tone: "",
                href: of(Status::Open),
            },
        ];
        let busiest = |at: usize, parameter| {
            let groups = &stats.breakdowns[at].groups;
            Groups::new(parameter, &groups[..groups.len().min(8)], &scope, false)
        };
        let listing = scope.with("status", listed.map_or("", Status::as_str));
        let newest = Filter { limit: Some(10), newest_first: true, ..listing.filter()? };
        let period = |(value, name): (&str, &'static str)| {
            (name, view.address.with("since", value).at(page), value == since)
        };
        Ok(Self {
            over: "",
            title: String::new(),
            extra: String::new(),
            periods: PERIODS.map(period).into(),
            notices: notices(&stats.summary),
            tiles,
            chart: Chart::new(&stats.breakdowns[0].groups, total, &scope),
            groups: vec![("Busiest actions", busiest(1, "action")), (heading, busiest(2, second))],
            recent: "Latest decisions",
            table: Table::new(view.search.query(&newest)?.collect::<Result<_>>()?),
            more: listing.at("decisions"),
        })
    }
}

#[derive(Template)]
#[template(path = "pending.html")]
pub struct Waiting {
    requests: Vec<Pending>,
    total: usize,
}

impl Waiting {
    pub fn new(view: &View<'_>) -> Result<Self> {
        let mut requests = view.reader.pending()?;
        let total = requests.len();
        requests.truncate(PENDING);
        Ok(Self { requests, total })
    }

    fn expires(&self, request: &Pending) -> String {
        time(request.expires)
    }
}

pub fn overview(view: &View<'_>) -> Result<Page> {
    let mut dashboard = Dashboard::new(view, "overview", Address::default(), Some(Status::Open))?;
    let waiting = Waiting::new(view)?;
    dashboard.tiles.push(Tile {
        label: "Pending",
        figure: count(waiting.total as u64),
        detail: "await approval".into(),
        tone: "",
        href: "approvers".into(),
    });
    (dashboard.title, dashboard.recent) = ("Overview".into(), "Open decisions");
    dashboard.extra = waiting.to_string();
    Page::new("Overview", &dashboard)
}
