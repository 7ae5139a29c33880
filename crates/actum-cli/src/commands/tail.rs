//! `actum tail`.

use std::io::Write;
use std::time::Duration;

use actum::Filter;
use actum::query::Summary;

use crate::filters::{self, Filters};
use crate::{Context, Result, lines, output};

/// Follow the stream as it is written, verifying as it goes
#[derive(clap::Args)]
#[command(
    after_help = "It starts --limit entries before the end (10 by default), or after --cursor."
)]
pub struct Args {
    /// Stop at the end of the stream
    #[arg(long)]
    no_follow: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args, context: &Context) -> Result {
    let filter = Filter::from(args.filters);
    let filter = Filter { limit: filter.limit.or(Some(10)), ..filter };
    let mut tail = context.log()?.tail(&filter)?;
    filters::remarks(tail.summary(), &filter);
    let (mut out, mut unjudged) = (output::stdout(), 0);
    loop {
        for item in tail.poll()? {
            match context.json {
                true => output::json_line(&mut out, &item)?,
                false => writeln!(out, "{}", lines::item(&item, true))?,
            }
        }
        out.flush()?;
        let mut news = Summary::default();
        (news.trusted, news.unjudged) = (true, tail.summary().unjudged - unjudged);
        filters::remarks(&news, &filter);
        unjudged += news.unjudged;
        match tail.is_caught_up() {
            true if args.no_follow => return Ok(0),
            true => std::thread::sleep(Duration::from_millis(100)),
            false => {}
        }
    }
}
