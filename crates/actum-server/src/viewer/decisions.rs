//! The list of decisions, with its filters.

use actum::export::markup::{clip, counted, duration, link, time};
use actum::{Code, Decision, Filter, Result, Status};
use askama::Template;

use super::address::{Address, named};
use super::frame::{Page, View, notices};

pub const PAGE: u64 = 50;

/// A filter's parameter, label and example.
type Field = (&'static str, &'static str, &'static str);

const COMMON: [Field; 5] = [
    ("action", "Action", "any, or issue_*"),
    ("agent", "Agent", "any"),
    ("policy", "Policy", "name or name@14"),
    ("since", "Since (UTC)", "2h or 2027-01-31"),
    ("until", "Until (UTC)", "now"),
];
const OTHER: [Field; 6] = [
    ("target", "Target", "any"),
    ("subject", "Subject", "any"),
    ("approver", "Approver", "any"),
    ("session", "Session", "any"),
    ("trace", "Trace", "any"),
    ("input", "Pinned input", "name or name@3"),
];

/// The parameters for which a count is kept, and need not be read from the stream.
const COUNTED: [&str; 7] = ["action", "agent", "policy", "status", "approver", "since", "until"];

#[derive(Template)]
#[template(path = "table.html")]
pub struct Table {
    decisions: Vec<Decision>,
}

impl Table {
    pub fn new(decisions: Vec<Decision>) -> Self {
        Self { decisions }
    }

    fn when(&self, it: &Decision) -> String {
        time(it.happened())
    }

    fn took(&self, it: &Decision) -> String {
        it.duration_ms.map(duration).unwrap_or_default()
    }

    fn short(&self, text: &str) -> String {
        clip(text, 120)
    }

    /// The start of the arguments, or why there are none to show.
    fn args(&self, it: &Decision) -> String {
        let each = it.args.members().iter().take(8).map(|(name, value)| {
            format!(
                "{name}: {}",
                clip(&value.as_str().map_or_else(|| value.to_string(), Into::into), 40)
            )
        });
        let hidden = it.values.map(|why| format!("values: {why}"));
        hidden.unwrap_or_else(|| clip(&each.collect::<Vec<_>>().join(", "), 120))
    }

    fn named(&self, page: &str, name: &str) -> String {
        named(page, name)
    }

    fn session(&self, id: &str) -> String {
        link("timeline", &[("session", id)])
    }
}

/// The way to the first page of a list, and to the next.
#[derive(Template)]
#[template(path = "paging.html")]
pub struct Paging {
    pub said: String,
    labels: [&'static str; 2],
    first: Option<String>,
    next: Option<String>,
}

impl Paging {
    pub fn new(address: &Address, page: &str, next: Option<u64>) -> Self {
        Self {
            said: String::new(),
            labels: if page == "timeline" { ["Start", "Later"] } else { ["Newest", "Older"] },
            first: (!address.get("cursor").is_empty()).then(|| address.without("cursor").at(page)),
            next: next.map(|cursor| address.with("cursor", cursor).at(page)),
        }
    }
}

#[derive(Template)]
#[template(path = "decisions.html")]
struct Decisions<'a> {
    address: &'a Address,
    /// The filter without its place in the list, to export.
    whole: Address,
    common: &'static [Field],
    other: &'static [Field],
    unfolded: bool,
    statuses: Vec<(Status, bool)>,
    found: std::result::Result<(Table, Paging, Vec<String>), String>,
}

fn find(view: &View<'_>, whole: &Address) -> Result<(Table, Paging, Vec<String>)> {
    let filter = Filter { limit: Some(PAGE), newest_first: true, ..view.address.filter()? };
    let mut query = view.search.query(&filter)?;
    let decisions: Vec<_> = query.by_ref().collect::<Result<_>>()?;
    let mut paging = Paging::new(view.address, "decisions", query.summary().next);
    let shown = decisions.len() as u64;
    paging.said = if paging.first.is_none() && paging.next.is_none() {
        counted(shown, "decision", "decisions")
    } else if whole.0.iter().all(|(name, _)| COUNTED.contains(&name.as_str())) {
        let total = view.search.stats(&whole.filter()?, &[])?.total.decisions;
        format!("{shown} of {}", counted(total, "decision", "decisions"))
    } else {
        format!("{shown} on this page")
    };
    Ok((Table::new(decisions), paging, notices(query.summary())))
}

pub fn page(view: &View<'_>) -> Result<Page> {
    let (address, whole) = (view.address, view.address.without("cursor").without("limit"));
    // A filter that is wrong is shown with its form, where it can be put right.
    let found = match find(view, &whole) {
        Err(it) if matches!(it.code, Code::BadInput | Code::Forbidden | Code::TooLarge) => {
            Err(it.message)
        }
        found => Ok(found?),
    };
    let page = Decisions {
        common: &COMMON,
        other: &OTHER,
        unfolded: OTHER.iter().any(|(name, ..)| !address.get(name).is_empty()),
        statuses: Status::ALL
            .iter()
            .map(|it| (*it, it.as_str() == address.get("status")))
            .collect(),
        address,
        whole,
        found,
    };
    Page::new("Decisions", &page)
}
