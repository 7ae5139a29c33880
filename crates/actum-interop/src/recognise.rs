//! Names a path's format from the top-level members of its first few records.
//!
//! The scan is lexical, so a damaged file is still recognised, and then reported as damaged.

use std::io::{self, BufRead};
use std::path::Path;
use std::{fmt, fs};

use serde::Serialize;

use crate::{Error, MAX_RECORD_BYTES, input, tenbri, toolprint};

/// Another product's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
#[non_exhaustive]
pub enum Format {
    /// A VerityLedger log: unsigned hash chains, one for each session.
    VerityLedger,
    /// One session exported from a VerityLedger log.
    VerityLedgerReport,
    /// An OCC proof file: one signed chain.
    Occ,
    /// A toolprint envelope, or one on each line.
    Toolprint,
    /// A Tenbri stream's folder.
    Tenbri,
}

impl From<Format> for &'static str {
    fn from(format: Format) -> Self {
        match format {
            Format::VerityLedger => "verityledger",
            Format::VerityLedgerReport => "verityledger-report",
            Format::Occ => "occ",
            Format::Toolprint => "toolprint",
            Format::Tenbri => "tenbri",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::VerityLedger => "VerityLedger log",
            Self::VerityLedgerReport => "VerityLedger report",
            Self::Occ => "OCC proof file",
            Self::Toolprint => "toolprint file",
            Self::Tenbri => "Tenbri stream",
        })
    }
}

/// The format of the file or folder at `path`, or `None` if it is something else.
///
/// Reads about 64 KiB, and more only while inside a record that could still match. A blank
/// `*.jsonl` file counts as a VerityLedger log, since that package creates its logs empty. Pipes
/// and devices are left unread.
pub fn recognise(path: &Path) -> Result<Option<Format>, Error> {
    let metadata = fs::metadata(path).map_err(Error::reading(path))?;
    if metadata.is_dir() {
        return Ok(tenbri::is_stream(path)?.then_some(Format::Tenbri));
    }
    if !metadata.is_file() {
        return Ok(None);
    }
    let mut scan = Scan::default();
    let format = scan.run(input::open(path)?.0).map_err(Error::reading(path))?;
    let empty_log = scan.blank && path.extension().is_some_and(|name| name == "jsonl");
    Ok(format.or(empty_log.then_some(Format::VerityLedger)))
}

const GLANCE_BYTES: usize = 64 << 10;
const GLANCE_RECORDS: usize = 4;

/// Members that may come before those which settle the format.
const FAMILIAR: &str = "id session_id timestamp event_type data previous_hash hash entries \
    entry_count chain_valid chain_break_index version signer payload prev policy metadata \
    signature payloadType signatures";

#[derive(Default)]
struct Scan {
    blank: bool,
    record: RecordScan,
}

#[derive(Default)]
struct RecordScan {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last string at the top level, as written.
    string: Vec<u8>,
    /// The familiar member whose value is being read.
    member: Option<&'static str>,
    names: Vec<&'static str>,
    unfamiliar: bool,
    toolprint: bool,
}

impl Scan {
    fn run(&mut self, reader: impl BufRead) -> io::Result<Option<Format>> {
        let (mut records, mut previous) = (0, b'\n');
        self.blank = true;
        for (offset, byte) in reader.bytes().enumerate() {
            let byte = byte?;
            if previous == b'\n' && byte == b'{' {
                self.record = RecordScan::default();
                records += 1;
            }
            previous = byte;
            self.blank &= byte.is_ascii_whitespace();
            let promising = !self.record.unfamiliar && !self.record.names.is_empty();
            let limit = if promising { MAX_RECORD_BYTES + GLANCE_BYTES } else { GLANCE_BYTES };
            if records > GLANCE_RECORDS || offset > limit {
                // Of the formats, only VerityLedger puts a value of any size before telling members.
                let entry = promising && self.record.has(&["session_id", "event_type", "data"]);
                self.blank = false;
                return Ok((entry && offset > limit).then_some(Format::VerityLedger));
            }
            if let Some(format) = self.record.step(byte) {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }
}

impl RecordScan {
    fn step(&mut self, byte: u8) -> Option<Format> {
        match byte {
            b'"' if self.in_string && !self.escaped => {
                self.in_string = false;
                return self.member.filter(|_| self.depth == 1).and_then(|name| self.value(name));
            }
            _ if self.in_string => {
                self.escaped = byte == b'\\' && !self.escaped;
                if self.depth == 1 && self.string.len() < GLANCE_BYTES {
                    self.string.push(byte);
                }
            }
            b'"' => {
                self.in_string = true;
                self.string.clear();
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            b',' if self.depth == 1 => self.member = None,
            b':' if self.depth == 1 => {
                self.member = FAMILIAR.split(' ').find(|name| name.as_bytes() == self.string);
                self.names.extend(self.member.filter(|name| !self.names.contains(name)));
                self.unfamiliar |= self.member.is_none();
                return self.format();
            }
            _ => {}
        }
        None
    }

    fn value(&mut self, name: &str) -> Option<Format> {
        let text = String::from_utf8_lossy(&self.string).replace("\\/", "/");
        match name {
            "version" if text.starts_with("occ/proof/") => return Some(Format::Occ),
            "payloadType" => self.toolprint |= text == toolprint::PAYLOAD_TYPE,
            // Other DSSE envelopes are not ours; a receipt under the wrong type is.
            "payload" => {
                let body = base64_simd::STANDARD.decode_to_vec(text).unwrap_or_default();
                self.toolprint |= memchr::memmem::find(&body, br#""v":"tp/"#).is_some();
            }
            _ => {}
        }
        self.toolprint.then_some(Format::Toolprint)
    }

    fn format(&self) -> Option<Format> {
        if self.has(&["session_id", "event_type", "previous_hash"]) {
            Some(Format::VerityLedger)
        } else if self.has(&["session_id", "chain_valid", "entries"]) {
            Some(Format::VerityLedgerReport)
        } else {
            let proof = ["version", "timestamp", "signer", "payload", "prev", "signature"];
            self.has(&proof).then_some(Format::Occ)
        }
    }

    fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.names.contains(name))
    }
}
