//! `actum show`.

use std::io::Write;

use actum::query::Item;
use actum::{Code, Error, Filter, Ref, Search};

use crate::output::{self, BOLD, safe, say};
use crate::{Context, Result, describe, filters, lines};

/// Show one decision in full, or a session or trace as a timeline
#[derive(clap::Args)]
pub struct Args {
    /// A decision's sequence number or id, or the id of a session or trace
    id: String,
    /// Take ID as a session's, even if an entry has it too
    #[arg(long, conflicts_with = "trace")]
    session: bool,
    /// Take ID as a trace's
    #[arg(long)]
    trace: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let search = filters::search(&context.log()?);
    let Ok(name) = args.id.parse::<Ref>();
    if !(args.session || args.trace)
        && let Some((item, summary)) = search.item(&name)?
    {
        match (item.decision.as_ref().filter(|_| item.kind != "request"), context.json) {
            (Some(decision), true) => output::json(decision)?,
            (Some(decision), false) => say!("{}", describe::decision(decision))?,
            (None, true) => output::json(&item)?,
            (None, false) => say!("{}", whole(&item))?,
        }
        filters::remarks(&summary, &Filter::default());
        return Ok(0);
    }
    let id = Some(Filter::exactly(&args.id));
    let session =
        (!args.trace).then(|| ("Session", Filter { session: id.clone(), ..Filter::default() }));
    let trace = (!args.session).then(|| ("Trace", Filter { trace: id, ..Filter::default() }));
    for (kind, filter) in session.into_iter().chain(trace).filter(|_| !args.id.is_empty()) {
        match timeline(&search, filter, format!("{kind} {}", safe(&args.id)), context.json) {
            Err(crate::Stop::Failed(error)) if error.code == Code::NotFound => {}
            shown => return shown,
        }
    }
    let message = format!(
        "there is no decision, session or trace {:.80?} in this stream; `actum query` and `actum \
         sessions` list them",
        args.id
    );
    Err(Error::new(Code::NotFound, message).into())
}

/// An entry that is not part of a decision, with no value shortened.
fn whole(item: &Item) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| {
        write!(f, "{BOLD}Entry {}{BOLD:#}: {}", item.seq, item.kind)?;
        if let Some(request) = &item.decision {
            let (agent, action) = (safe(&request.agent), safe(&request.action));
            return write!(f, " by {agent} to call {action}{}", describe::call(request));
        }
        let internal = ["seq", "kind", "prev", "body", "values", "sig"];
        let clear = item.entry.members().iter().filter(|it| !internal.contains(&it.0.as_str()));
        for (name, value) in clear.chain(item.fields.members()) {
            describe::row(f, &safe(name).to_string(), value)?;
        }
        item.values.iter().try_for_each(|why| describe::row(f, "values", why))
    })
}

fn timeline(search: &Search, mut filter: Filter, title: String, json: bool) -> Result {
    let mut page = search.timeline(&filter)?;
    let mut out = output::stdout();
    if !json {
        writeln!(out, "{BOLD}{title}{BOLD:#}")?;
    }
    loop {
        for item in &page.items {
            match json {
                true => output::json_line(&mut out, item)?,
                false => writeln!(out, "{}", lines::item(item, false))?,
            }
        }
        out.flush()?;
        filter.cursor = page.summary.next;
        if filter.cursor.is_none() {
            filters::remarks(&page.summary, &filter);
            return Ok(0);
        }
        page = search.timeline(&filter)?;
    }
}
