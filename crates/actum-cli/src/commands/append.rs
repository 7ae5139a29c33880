//! `actum append`.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use actum::{Ack, BulkError, Error};
use serde::Serialize;
use serde_json::json;

use crate::output::{self, count, say};
use crate::{Context, Result, files};

/// Record drafts, one JSON object a line, up to the first that fails
///
/// With --json each draft's `seq` and `id` are printed as soon as it is durable.
#[derive(clap::Args)]
pub struct Args {
    /// The file of drafts [default: standard input]
    file: Option<PathBuf>,
    /// Do not wait for the disk; a power cut can then lose what was acknowledged
    #[arg(long)]
    no_sync: bool,
}

/// What has been committed so far.
#[derive(Default, Serialize)]
struct Committed {
    recorded: u64,
    duplicates: u64,
    first: Option<u64>,
    last: Option<u64>,
}

impl Committed {
    fn add(&mut self, ack: &Ack) {
        if ack.duplicate {
            self.duplicates += 1;
        } else {
            (self.first, self.last) = (self.first.or(Some(ack.seq)), Some(ack.seq));
            self.recorded += 1;
        }
    }
}

impl std::fmt::Display for Committed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recorded {}", count(self.recorded, "draft"))?;
        match self.first.zip(self.last) {
            Some((first, last)) if first == last => write!(f, ", as entry {first}")?,
            Some((first, last)) => write!(f, ", from entry {first} to entry {last}")?,
            None => {}
        }
        match self.duplicates {
            0 => write!(f, "."),
            repeats => write!(f, "; {} had been recorded before.", count(repeats, "draft")),
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut options = context.options();
    options.handling.sync = Some(!args.no_sync);
    let (input, bar): (Box<dyn Read + Send>, _) = match args.file.filter(|path| path != "-") {
        Some(path) => {
            let file = files::open(&path)?;
            let length =
                file.metadata().map(|it| it.len()).ok().filter(|it| *it > 0 && !context.json);
            let bar = length.map_or_else(indicatif::ProgressBar::hidden, |it| {
                output::progress("Appending", it)
            });
            (Box::new(bar.wrap_read(file)), Some(bar))
        }
        None => (Box::new(io::stdin()), None),
    };
    let (mut committed, mut lines, mut printed) = (Committed::default(), Vec::new(), Ok(()));
    let appended = options.open()?.append_lines(input, |acks| {
        acks.iter().for_each(|ack| committed.add(ack));
        // The drafts are still recorded when nobody is reading the answers.
        if context.json && printed.is_ok() {
            lines.clear();
            printed = (acks.iter().try_for_each(|ack| output::json_line(&mut lines, ack)))
                .and_then(|()| io::stdout().write_all(&lines));
        }
    });
    bar.iter().for_each(|bar| bar.finish_and_clear());
    if !context.json {
        printed = say!("{committed}");
    }
    let Err(BulkError { line, error }) = appended else { return Ok(printed.map(|()| 0)?) };

    let fate = match &error.entry {
        Some(entry) => format!("This line is recorded as entry {}, and must not run.", entry.seq),
        None if error.code.is_outage() => "This line was not acknowledged.".into(),
        None => "This line is not recorded.".into(),
    };
    let message = format!(
        "line {line}: {error}\n{fate} Every line before it is recorded, and none after it was tried."
    );
    let error = Error { message, ..error };
    match context.json {
        true => drop(output::json_line(
            &mut io::stderr(),
            &json!({ "error": error, "line": line, "committed": committed }),
        )),
        false => output::report_error(&error, false),
    }
    Ok(1)
}
