//! `actum demo`: a sample history in a folder of its own, verified, and then tampered with.

mod clock;
mod feed;
mod story;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use actum::{Code, Error, Fingerprint, Options, Report, Verdict};
use serde_json::json;

use crate::output::{self, BOLD, count, safe, safe_path, say};
use crate::{Context, Result, describe, files};

/// How much of the stream is copied to be tampered with.
const COPIED: u64 = 8 << 20;

/// Record a sample of agents' work, verify it, and catch a tampered copy
///
/// The stream, its keys and its rules go in a folder of their own. Yours are never touched.
/// Its times are made up, and cover the last fifty minutes.
#[derive(clap::Args)]
pub struct Args {
    /// How many decisions to record
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    decisions: u64,
    /// A new or empty folder to work in [default: a new temporary folder]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result {
    if context.stream.is_some() {
        output::remark("The demo leaves --stream alone; choose its folder with --dir.");
    }
    let folder = empty_folder(args.dir)?;
    clock::start(args.decisions);
    let log =
        Options { agent: "demo".into(), clock: clock::read, ..Options::inside(&folder) }.open()?;
    let (fingerprint, options, started) = (log.init()?, log.options(), Instant::now());
    story::record(&log, &folder, args.decisions)?;
    let seconds = started.elapsed().as_secs_f64();

    let bar = output::progress("Verifying", 1);
    let report = log.verify_with(fingerprint.into(), output::follow(&bar))?;
    drop(bar);
    let copy = folder.join("tampered-copy");
    let caught = tamper(&log, &copy, fingerprint)?;
    if !report.is_verified() || caught.verdict != Verdict::Tampered {
        let message = format!("the demo went wrong; please report this.\n{report}\n{caught}");
        return Err(Error::new(Code::Damaged, message).into());
    }
    if context.json {
        let path = |name| folder.join(name).to_string_lossy().into_owned();
        output::json(&json!({
            "dir": folder.to_string_lossy(), "stream": options.location.to_string_lossy(),
            "keys": path("keys"), "cache": path("cache"), "rules": path("actum.toml"),
            "approvers": path("approvers"), "fingerprint": fingerprint, "decisions": args.decisions,
            "entries": report.entries, "seconds": seconds, "verified": report,
            "tampered_copy": copy.to_string_lossy(), "tampered": caught,
        }))?;
        return Ok(0);
    }
    let recorded = count(args.decisions, "decision");
    say!(
        "{BOLD}1. Recorded {recorded}{BOLD:#} in {}. One of them:\n",
        safe_path(&options.location)
    )?;
    say!("{}\n", describe::decision(&log.read()?.decision(&story::SAMPLE.into())?))?;
    say!("{BOLD}2. Checked the stream{BOLD:#} with only its fingerprint, {fingerprint}\n")?;
    say!("{}\n", describe::report(&report))?;
    say!("{BOLD}3. Changed one outcome{BOLD:#} from `ok` to `failed` in {}\n", safe_path(&copy))?;
    say!("{}\n", describe::report(&caught))?;
    say!("{BOLD}4. Look around:{BOLD:#}\n")?;
    let quoted = |path: &Path| safe(path.to_string_lossy().replace('\'', r"'\''"));
    say!("  cd '{}'", quoted(&folder))?;
    say!(
        "  demo() {{ ACTUM_KEYS=keys ACTUM_CACHE=cache actum --stream actum-log \"$@\"; }}
  demo query --status refused
  demo query --action issue_refund --where 'args.amount > 100'
  demo pending
  demo receipt {id} -o receipt.json && demo verify receipt.json",
        id = story::SAMPLE
    )?;
    let (stream, keys) = (quoted(&options.location), quoted(&folder.join("keys")));
    say!("\n{BOLD}5. See it in a browser:{BOLD:#}\n\n  actum view '{stream}' --keys '{keys}'")?;
    Ok(0)
}

fn empty_folder(chosen: Option<PathBuf>) -> actum::Result<PathBuf> {
    let Some(folder) = chosen else {
        let made = tempfile::Builder::new().prefix("actum-demo-").tempdir();
        return made
            .map(|it| it.keep())
            .map_err(|it| Error::io("write in", &std::env::temp_dir(), &it));
    };
    let failed = |cause| Error::io("create", &folder, &cause);
    if fs::create_dir_all(&folder)
        .and_then(|()| fs::read_dir(&folder))
        .map_err(failed)?
        .next()
        .is_some()
    {
        let message = format!("{} is not empty; give --dir a new folder", folder.display());
        return Err(Error::bad_input(message));
    }
    std::path::absolute(&folder).map_err(failed)
}

/// Copies the start of the stream with its first success changed, and verifies the copy.
fn tamper(log: &actum::Log, copy: &Path, fingerprint: Fingerprint) -> actum::Result<Report> {
    const FIRST_SEGMENT: &str = "0000000000000000.jsonl";
    let (segment, mut start) = (log.options().location.join(FIRST_SEGMENT), Vec::new());
    let read = files::open(&segment)?.take(COPIED).read_to_end(&mut start);
    read.map_err(|cause| Error::io("read", &segment, &cause))?;
    let changed =
        String::from_utf8_lossy(&start).replacen(r#""status":"ok""#, r#""status":"failed""#, 1);
    fs::create_dir(copy).map_err(|cause| Error::io("create", copy, &cause))?;
    files::write_bytes(&copy.join(FIRST_SEGMENT), changed.as_bytes())?;
    let options = Options { location: copy.into(), ..log.options().clone() };
    options.open()?.verify_with(fingerprint.into(), |_, _| {})
}
