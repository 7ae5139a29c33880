//! Streams the `entries` of a report, which is one JSON document of any size.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::json::{self, Value};
use crate::{Error, MAX_RECORD_BYTES, input};

/// Yields each entry's bytes. Once it has ended, `claims` and `damaged` are complete.
pub(crate) struct ReportEntries {
    reader: BufReader<File>,
    path: PathBuf,
    place: Place,
    had_entries: bool,
    pub claims: Claims,
    /// Whether the document around the entries is malformed.
    pub damaged: bool,
}

/// What a report says of itself.
#[derive(Default)]
pub(crate) struct Claims {
    pub session: Option<String>,
    pub entry_count: Option<u64>,
    pub chain_valid: Option<bool>,
    pub break_index: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Member,
    Entry,
    End,
}

impl ReportEntries {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            reader: input::open(path)?.0,
            path: path.to_owned(),
            place: Place::Start,
            had_entries: false,
            claims: Claims::default(),
            damaged: false,
        })
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, Error> {
        while self.place != Place::End {
            let (text, mark) = self.piece()?;
            match (self.place, mark) {
                (Place::Start, Some(b'{')) if text.is_empty() => self.place = Place::Member,
                (Place::Member, Some(b':')) => self.member(&text)?,
                (Place::Entry, Some(b',')) => return Ok(Some(text)),
                (Place::Entry, Some(b']')) => {
                    let (between, mark) = self.piece()?;
                    self.after_member(mark.filter(|_| between.is_empty()))?;
                    if !text.is_empty() {
                        return Ok(Some(text));
                    }
                }
                _ => self.give_up(),
            }
        }
        Ok(None)
    }

    fn member(&mut self, name: &[u8]) -> Result<(), Error> {
        let name = json::parse(name).unwrap_or(Value::Null);
        if name.as_str() == Some("entries") {
            // With two lists, a reader could be shown one that was never checked.
            self.place = Place::Start;
            let opened = self.piece()? == (Vec::new(), Some(b'[')) && !self.had_entries;
            (self.place, self.had_entries) = (Place::Entry, true);
            if !opened {
                self.give_up();
            }
            return Ok(());
        }
        let (text, mark) = self.piece()?;
        match (name.as_str(), json::parse(&text)) {
            (Some("session_id"), Ok(id)) => {
                self.claims.session = Value::object([("", Some(id))]).label("");
            }
            (Some("entry_count"), Ok(count)) => self.claims.entry_count = count.as_u64(),
            (Some("chain_valid"), Ok(Value::Bool(valid))) => self.claims.chain_valid = Some(valid),
            (Some("chain_break_index"), Ok(index)) => self.claims.break_index = index.as_u64(),
            _ => self.damaged = true,
        }
        self.after_member(mark)
    }

    fn after_member(&mut self, mark: Option<u8>) -> Result<(), Error> {
        match mark {
            Some(b',') => self.place = Place::Member,
            Some(b'}') if self.piece()? == (Vec::new(), None) => self.place = Place::End,
            _ => self.give_up(),
        }
        Ok(())
    }

    fn give_up(&mut self) {
        (self.place, self.damaged) = (Place::End, true);
    }

    /// The trimmed text up to the next punctuation outside any string or bracket, and that mark.
    /// At the `Start` of a container, its opening bracket counts as one.
    fn piece(&mut self) -> Result<(Vec<u8>, Option<u8>), Error> {
        let (mut text, mut depth, mut in_string, mut escaped) = (Vec::new(), 0usize, false, false);
        let opening = self.place == Place::Start;
        loop {
            let buffer = self.reader.fill_buf().map_err(Error::reading(&self.path))?;
            let end = buffer.iter().position(|&byte| {
                match byte {
                    _ if escaped => escaped = false,
                    b'"' => in_string = !in_string,
                    _ if in_string => escaped = byte == b'\\',
                    b'{' | b'[' if !opening => depth += 1,
                    b'}' | b']' if depth > 0 => depth -= 1,
                    b'{' | b'[' | b'}' | b']' | b',' | b':' => return depth == 0,
                    _ => {}
                }
                false
            });
            let (mark, length) = (end.map(|end| buffer[end]), buffer.len());
            text.extend_from_slice(&buffer[..end.unwrap_or(length)]);
            self.reader.consume(end.map_or(length, |end| end + 1));
            if text.len() > MAX_RECORD_BYTES {
                return Err(input::too_long(&self.path));
            }
            if mark.is_some() || length == 0 {
                return Ok((text.trim_ascii().to_vec(), mark));
            }
        }
    }
}

impl Iterator for ReportEntries {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
