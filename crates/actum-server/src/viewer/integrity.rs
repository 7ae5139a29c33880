//! The verdict, the keys, and all that the stream says of its own gaps and repairs.

use actum::export::markup::{Banner, Facts, Step, count, time};
use actum::witness::Lag;
use actum::{Filter, Log, Result};
use askama::Template;

use super::frame::Page;
use super::standing::Standing;

/// How many entries of each kind are listed.
const LISTED: u64 = 50;

/// Each list's title, its kinds of entry, and what to say if there are none.
const SECTIONS: [(&str, &[&str], &str); 5] = [
    ("Key history", &["genesis", "key"], ""),
    ("Gaps", &["gap"], "No call is known to have run unrecorded."),
    ("Recoveries", &["recovery"], "No unfinished write has been set aside."),
    ("Erasures", &["erasure"], "No value has been erased."),
    ("Legal holds", &["hold"], "No hold has been placed."),
];

#[derive(Template)]
#[template(path = "integrity.html")]
struct Integrity<'a> {
    standing: &'a Standing,
    banner: Option<Banner>,
    facts: Facts,
    sections: Vec<Section>,
}

struct Section {
    title: &'static str,
    none: &'static str,
    cut: bool,
    steps: Vec<Step>,
}

/// How far the server's own policy is met.
fn witnessing(log: &Log) -> String {
    match log.witness_lag() {
        Err(error) => format!("Unknown: {error}"),
        Ok(None) => "No policy is set in ACTUM_WITNESSES".into(),
        Ok(Some(Lag { witnessed, time: at, behind, seconds })) => {
            let when = at.map(|at| format!(", as of {} UTC", time(at))).unwrap_or_default();
            let lag =
                format!("; the next {} have waited up to {} s", count(behind), count(seconds));
            let (total, lag) = (count(witnessed + behind), if behind > 0 { &lag[..] } else { "" });
            format!("{} of {total} entries{when}{lag}", count(witnessed))
        }
    }
}

pub fn page(log: &Log, standing: &Standing) -> Result<Page> {
    let (mut facts, mut sections) = (Facts::new(true), Vec::new());
    facts.text("Last verification", standing.integrity.checked.map(|at| time(at) + " UTC"));
    facts.text("It could not finish", standing.integrity.error.as_ref());
    if let Ok(reader) = &standing.reader {
        let covered = standing.report.as_ref().map(|it| reader.size().saturating_sub(it.entries));
        let since =
            covered.filter(|it| *it > 0).map(|it| count(it) + ", each checked as it is read");
        facts.text("Entries", Some(count(reader.size())));
        facts.text("Added since", since);
        facts.text("Witnessed", Some(witnessing(log)));
        facts.code("Fingerprint", Some(reader.fingerprint()));
        facts.code("Root key", Some(reader.keys().root));
        facts.code("Signing key", Some(reader.keys().signing));
        facts.code("Newest checkpoint", Some(reader.checkpoint().to_string().trim_end()));

        let search = log.search().over(reader.clone());
        let newest = Filter { limit: Some(LISTED), newest_first: true, ..Filter::default() };
        for (title, kinds, none) in SECTIONS {
            let found = search.entries(kinds, &newest)?;
            let steps =
                found.items.iter().map(|it| Ok(Step::record(&reader.record(it.seq)?, true)));
            let (steps, cut) = (steps.collect::<Result<_>>()?, found.summary.next.is_some());
            sections.push(Section { title, none, cut, steps });
        }
    }
    let banner = standing.report.as_ref().map(Banner::new);
    Page::new("Integrity", &Integrity { standing, banner, facts, sections })
}
