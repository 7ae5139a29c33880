//! Writing for people and for programs. Colour, progress bars and questions are for terminals only.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use actum::{Ack, Error};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{Context, Result};

/// Emphasis. A style is used as `{BOLD}text{BOLD:#}`.
pub const BOLD: Style = Style::new().bold();
/// Labels and detail.
pub const DIM: Style = Style::new().dimmed();
/// Success.
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
/// Caution.
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
/// Failure.
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Writes a line to standard output, with its styles only on a terminal. Unlike `println!` it
/// returns an error when the pipe is closed. For many lines, write to [`stdout`].
macro_rules! say {
    ($($format:tt)*) => {
        std::io::Write::write_all(&mut anstream::stdout(), (format!($($format)*) + "\n").as_bytes())
    };
}
pub(crate) use say;

/// Buffered standard output for people, which keeps styles only on a terminal. Flush it at the end.
pub fn stdout() -> impl Write {
    io::BufWriter::with_capacity(1 << 16, Styled(anstream::stdout().lock()))
}

/// Hands a whole buffer over at once, which the stream that strips styles does not by itself.
struct Styled<W>(W);

impl<W: Write> Write for Styled<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Whether a character could move the cursor, start a line, reorder text or hide in it.
fn acts(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// Recorded text as one line that cannot act on a terminal: control, direction and invisible
/// characters are shown as escapes. It honours a width, as in `{:<20}`.
pub fn safe(text: impl fmt::Display) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut shown = String::new();
        for character in text.to_string().chars() {
            match acts(character) {
                true => write!(shown, "{}", character.escape_default())?,
                false => shown.push(character),
            }
        }
        f.pad(&shown)
    })
}

/// A path, as [`safe`] shows text.
pub fn safe_path(path: &Path) -> impl fmt::Display {
    safe(path.display())
}

/// `number` of `noun`, such as `1 entry` or `12,000 decisions`.
pub fn count(number: u64, noun: &str) -> String {
    let digits = indicatif::HumanCount(number);
    match (number, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{digits} {stem}ries"),
        (_, None) => format!("{digits} {noun}s"),
    }
}

/// JSON in which nothing splits a line, as U+0085, U+2028 and U+2029 do for some readers, or acts
/// on a terminal.
struct OneLine;

impl serde_json::ser::Formatter for OneLine {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return to.write_all(text.as_bytes());
        }
        let mut from = 0;
        for (at, found) in text.match_indices(|it| it >= '\u{7f}' && acts(it)) {
            to.write_all(&text.as_bytes()[from..at])?;
            found.encode_utf16().try_for_each(|unit| write!(to, "\\u{unit:04x}"))?;
            from = at + found.len();
        }
        to.write_all(&text.as_bytes()[from..])
    }

    fn write_raw_fragment<W: Write + ?Sized>(&mut self, to: &mut W, json: &str) -> io::Result<()> {
        self.write_string_fragment(to, json)
    }
}

/// Writes `value` to `out` as one line of JSON.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, OneLine))?;
    out.write_all(b"\n")
}

/// Writes `value` to standard output as one line of JSON.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    json_line(&mut line, value)?;
    io::stdout().write_all(&line)
}

/// Writes an error and its stable code to standard error: as `{"error":{"code":…}}` with `json`.
pub fn report_error(error: &Error, json: bool) {
    // There is nowhere left to report a failure to write this.
    let _ = match json {
        true => json_line(&mut io::stderr().lock(), &serde_json::json!({ "error": error })),
        false => {
            let lines: Vec<_> = error.message.lines().map(|it| safe(it).to_string()).collect();
            writeln!(
                anstream::stderr(),
                "{BAD}error[{}]{BAD:#}: {}",
                error.code,
                lines.join("\n  ")
            )
        }
    };
}

/// Reports that something was `done`, and the entry that records it.
pub fn recorded(context: &Context, ack: &Ack, done: impl fmt::Display) -> Result {
    match context.json {
        true => json(ack)?,
        false => say!("{done} (entry {}).", ack.seq)?,
    }
    Ok(0)
}

/// Forgives a closed pipe, for output that comes before the work. Stopping there would exit with 0
/// and nothing done.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|it| if it.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(it) })
}

/// Writes a remark for people to standard error, out of the way of the output.
pub fn remark(text: impl fmt::Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// A bar on standard error, hidden unless that is a terminal, that is cleared when dropped.
pub fn progress(doing: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:30} {percent}%, {eta} left");
    ProgressBar::new(total)
        .with_style(style.expect("the template is well formed"))
        .with_message(doing)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// Moves `bar` along, for work that reports how much it has done and how much there is.
pub fn follow(bar: &ProgressBar) -> impl Fn(u64, u64) + Send {
    |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// Whether there is a person to ask.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Succeeds if `yes` was given, or a person at a terminal agrees to `question`.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !is_interactive() {
        let message =
            "nothing was changed: there is no terminal to ask on, so add --yes to go ahead";
        return Err(Error::bad_input(message).into());
    }
    write!(anstream::stderr(), "{BOLD}{question}{BOLD:#} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::bad_input("nothing was changed").into()),
    }
}

/// As [`confirm`], for a step that destroys nothing, and so goes ahead where nobody can be asked.
pub fn confirm_on_terminal(question: &str, yes: bool) -> Result<()> {
    confirm(question, yes || !is_interactive())
}
