//! Decisions over time, and tables of figures by name. Every mark leads to its decisions.

use actum::export::markup::{count, counted, duration, time};
use actum::query::{Figures, Group, Statuses};
use actum::{Filter, Status, Time};
use askama::Template;

use super::address::{Address, named};

/// A chart has room for at least this many columns, so that a short history is not a wall.
const COLUMNS: i64 = 16;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    columns: Vec<Column>,
    width: String,
    scale: [String; 2],
    axis: [String; 2],
    /// Each status that occurs, its count and its decisions.
    legend: Vec<(Status, String, String)>,
}

struct Column {
    x: String,
    label: String,
    href: String,
    parts: Vec<Part>,
}

/// One status's share of a bar, in percentages.
struct Part {
    status: Status,
    start: String,
    length: String,
    label: String,
    href: String,
}

fn percent(share: f64) -> String {
    format!("{:.3}%", share * 100.0)
}

/// A rate, which is never rounded to none when there are some.
pub fn rate(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "< 0.1%".into() } else { format!("{:.1}%", share * 100.0) }
}

/// The parts of a bar whose whole length stands for `most`. If `upright`, it grows from its end.
fn parts(statuses: Statuses, most: u64, upright: bool, address: &Address) -> Vec<Part> {
    let (mut before, share) = (0, |number: u64| number as f64 / most.max(1) as f64);
    let part = |status: &Status| {
        let number = Some(statuses.get(*status)).filter(|number| *number > 0)?;
        before += number;
        Some(Part {
            status: *status,
            start: percent(if upright { 1.0 - share(before) } else { share(before - number) }),
            length: percent(share(number)),
            label: format!("{} {status}", count(number)),
            href: address.with("status", status).at("decisions"),
        })
    };
    Status::ALL.iter().filter_map(part).collect()
}

impl Chart {
    /// The chart of `periods`, which are of the decisions at `address`; nothing if there are none.
    pub fn new(periods: &[Group], total: &Figures, address: &Address) -> Option<Self> {
        let micros = |time: Option<Time>| time.unwrap_or_default().micros();
        let (first, last) = (periods.first()?, periods.last()?);
        let (step, end) = (micros(first.until) - micros(first.since), micros(last.until));
        let start = micros(first.since).min(end - COLUMNS * step);
        let share = |length: i64| length as f64 / (end - start) as f64;
        let tallest = periods.iter().map(|it| it.figures.decisions).max()?;
        let unit = (10u64.pow(tallest.max(1).ilog10()) / 5).max(2);
        let top = tallest.next_multiple_of(unit);
        let column = |group: &Group| {
            // A period at the edge may reach beyond what was counted.
            let (from, to) = (micros(group.figures.first), micros(group.figures.last) + 1);
            let period =
                address.with("since", Time::from_micros(from)).with("until", Time::from_micros(to));
            let decisions = counted(group.figures.decisions, "decision", "decisions");
            Column {
                x: percent(share(micros(group.since) - start) + share(step) * 0.1),
                label: format!("{decisions} from {}", time(group.since.unwrap_or_default())),
                href: period.at("decisions"),
                parts: parts(group.figures.statuses, top, true, &period),
            }
        };
        let legend = parts(total.statuses, 1, false, address).into_iter();
        Some(Self {
            columns: periods.iter().map(column).collect(),
            width: percent(share(step) * 0.8),
            scale: [count(top), count(top / 2)],
            axis: [start, end].map(|at| time(Time::from_micros(at))),
            legend: legend.map(|it| (it.status, it.label, it.href)).collect(),
        })
    }
}

/// Figures for each name.
#[derive(Template)]
#[template(path = "groups.html")]
pub struct Groups {
    heading: &'static str,
    /// Whether there is room for every column.
    wide: bool,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    href: String,
    /// The count, failure rate, refusal rate and median, each with its decisions.
    cells: [(String, String); 4],
    parts: Vec<Part>,
    last: String,
}

impl Groups {
    /// The table of `groups`, which share the filter's `parameter` within `address`.
    pub fn new(parameter: &'static str, groups: &[Group], address: &Address, wide: bool) -> Self {
        let groups = groups.iter().filter_map(|it| Some((it.name.as_ref()?, &it.figures)));
        let most = groups.clone().map(|(_, it)| it.decisions).max().unwrap_or(0);
        let rows = groups.map(|(name, it)| {
            let own = address.with(parameter, Filter::exactly(name));
            let (all, of) =
                (own.at("decisions"), |status| own.with("status", status).at("decisions"));
            Row {
                name: name.to_string(),
                href: if parameter == "action" { all.clone() } else { named(parameter, name) },
                cells: [
                    (count(it.decisions), all.clone()),
                    (rate(it.failure_rate), of(Status::Failed)),
                    (rate(it.refusal_rate), of(Status::Refused)),
                    (it.duration_ms.map_or("–".into(), |it| duration(it.p50)), all),
                ],
                parts: parts(it.statuses, most, false, &own),
                last: it.last.map(time).unwrap_or_default(),
            }
        });
        Self { heading: parameter, wide, rows: rows.collect() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }
}
