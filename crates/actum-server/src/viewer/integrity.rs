//! The verdict, the keys, and all that the stream says of its own gaps and repairs.

use actum::export::markup::{Banner, Facts, Step, count, time};
use actum::{Record, Result};
use askama::Template;

use super::frame::Page;
use super::standing::Standing;

/// How many entries of each kind are listed.
const LISTED: usize = 50;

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
    total: u64,
    steps: Vec<Step>,
}

fn section(title: &'static str, none: &'static str, found: (u64, Vec<Record>)) -> Section {
    let steps = found.1.iter().take(LISTED).map(|it| Step::record(it, true)).collect();
    Section { title, none, total: found.0, steps }
}

pub fn page(standing: &Standing) -> Result<Page> {
    let (mut facts, mut sections) = (Facts::new(true), Vec::new());
    facts.text("Last verification", standing.integrity.checked.map(|at| time(at) + " UTC"));
    facts.text("It could not finish", standing.integrity.error.as_ref());
    if let Ok(reader) = &standing.reader {
        let covered = standing.report.as_ref().map(|it| reader.size().saturating_sub(it.entries));
        let since =
            covered.filter(|it| *it > 0).map(|it| count(it) + ", each checked as it is read");
        facts.text("Entries", Some(count(reader.size())));
        facts.text("Added since", since);
        facts.code("Fingerprint", Some(reader.fingerprint()));
        facts.code("Root key", Some(reader.keys().root));
        facts.code("Signing key", Some(reader.keys().signing));
        facts.code("Newest checkpoint", Some(reader.checkpoint().to_string().trim_end()));

        let (keys, holds) = (&reader.keys().entries, reader.holds()?);
        let newest = keys.iter().rev().take(LISTED).map(|seq| reader.record(*seq));
        let history = (keys.len() as u64, newest.collect::<Result<_>>()?);
        let of = |kind| reader.incidents(kind, LISTED);
        sections = vec![
            section("Key history", "", history),
            section("Gaps", "No call is known to have run unrecorded.", of("gap")?),
            section("Recoveries", "No unfinished write has been set aside.", of("recovery")?),
            section("Erasures", "No value has been erased.", of("erasure")?),
            section("Legal holds", "No hold is in force.", (holds.len() as u64, holds)),
        ];
    }
    let banner = standing.report.as_ref().map(Banner::new);
    Page::new("Integrity", &Integrity { standing, banner, facts, sections })
}
