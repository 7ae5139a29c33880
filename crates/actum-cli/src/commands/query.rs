//! `actum query`.

use std::io::{self, BufWriter, Write};

use actum::Filter;

use crate::filters::{self, Filters};
use crate::{Context, Result, lines, output};

/// Find decisions, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Example: actum query --policy refund@14 --status ok --where 'args.amount > 100'"
)]
pub struct Args {
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args, context: &Context) -> Result {
    let filter = Filter::from(args.filters);
    let mut found = filters::search(&context.log()?).query(&filter)?;
    let mut any = false;
    let listed = if context.json {
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        list(&mut found, &mut out, output::json_line)
    } else {
        list(&mut found, &mut output::stdout(), |out, it| {
            any = true;
            writeln!(out, "{}", lines::decision(it))
        })
    };
    if listed.is_ok() && !any && !context.json {
        output::remark("No decision matches.");
    }
    filters::remarks(found.summary(), &filter);
    listed.map(|()| 0)
}

/// Writes each row, and all that came before an error.
pub(super) fn list<T, W: Write>(
    mut rows: impl Iterator<Item = actum::Result<T>>,
    out: &mut W,
    mut write: impl FnMut(&mut W, &T) -> io::Result<()>,
) -> Result<()> {
    let listed = rows.try_for_each(|row| Ok(write(out, &row?)?));
    out.flush()?;
    listed
}
