//! `actum export`.

use std::path::PathBuf;

use actum::export::Format;
use actum::{Code, Error, Filter, Verdict};

use super::verify;
use crate::filters::Filters;
use crate::output::{self, WARN, count, safe_path, say};
use crate::{Context, Result, describe};

/// Write a report or a data file, from verified entries only
#[derive(clap::Args)]
#[command(after_help = "The exit code is the one that `actum verify` gives for the stream.")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// json (audit report), html (incident report), csv, jsonl, parquet, otlp, verityledger, occ or
    /// toolprint [default: by name]
    #[arg(long)]
    format: Option<Format>,
    /// The fingerprint that the stream must have [default: the one pinned on this machine]
    #[arg(long, value_name = "FINGERPRINT")]
    trust: Option<String>,
    /// Include values and subjects' names, as every format but otlp does by default
    #[arg(long)]
    values: bool,
    /// Leave them out
    #[arg(long, conflicts_with = "values")]
    no_values: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (filter, bar) = (Filter::from(args.filters), output::progress("Verifying", 1));
    let shown = bar.clone();
    let exporter = (context.log()?.exporter())
        .trust(verify::fingerprint(args.trust.as_deref())?)
        .values((args.values || args.no_values).then_some(args.values))
        .on_progress(move |done, total| match done < total {
            true => output::follow(&shown)(done, total),
            false => shown.finish_and_clear(),
        });
    let piped = args.output.as_os_str() == "-";
    let exported = match (piped, args.format) {
        (true, Some(format)) => exporter.write(&filter, format, std::io::stdout()),
        (true, None) => Err(Error::bad_input("give --format to write to standard output")),
        (false, format) => exporter.save(&filter, format, &args.output),
    };
    bar.finish_and_clear();
    let exported = exported.map_err(|error| match error.code {
        Code::Forbidden => Error { message: format!("{error}; add --values"), ..error },
        _ => error,
    })?;

    let code = exported.verdict.exit_code();
    if context.json && !piped {
        // The exit code is the verdict, whether or not anyone reads the words.
        let _ = output::json(&exported);
        return Ok(code);
    }
    if !piped {
        let others = format!(" and {}", count(exported.others, "other entry"));
        let others = if exported.others > 0 { &others } else { "" };
        let (decisions, path) = (count(exported.decisions, "decision"), safe_path(&args.output));
        let _ = say!("Wrote {decisions}{others} to {path}");
    }
    match exported.verdict {
        Verdict::Verified if piped => {}
        Verdict::Verified => drop(say!("{}", describe::report(&exported.stream))),
        _ => output::remark(describe::report(&exported.stream)),
    }
    let note = |text: &str| output::remark(format_args!("{WARN}note{WARN:#}: {text}"));
    if exported.verdict == Verdict::Tampered {
        note("the export holds only what still verifies");
    }
    if let Some(signer) = &exported.signer {
        note(&format!("its reader should pin the key that signed it: --trust {signer}"));
    }
    if exported.unknown_subject {
        note("that subject is not known here: it is mistyped, erased, or its keys are elsewhere");
    }
    if exported.unjudged > 0 {
        note(&format!(
            "left out {} that could not be judged",
            count(exported.unjudged, "decision")
        ));
    }
    Ok(code)
}
