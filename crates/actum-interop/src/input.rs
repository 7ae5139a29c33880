//! Reads records from a file, a few megabytes at a time, and spreads work on them over the cores.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::Error;

/// The longest line, or entry of a report, that is read.
pub const MAX_RECORD_BYTES: usize = 32 << 20;

const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_RECORDS: usize = 8192;

/// The stored bytes of each record in turn.
pub(crate) trait Source: Iterator<Item = Result<Vec<u8>, Error>> {}

impl<I: Iterator<Item = Result<Vec<u8>, Error>>> Source for I {}

/// The non-blank lines of a file, without their endings.
pub(crate) struct Lines {
    reader: BufReader<File>,
    path: PathBuf,
    /// Whether the file has been anything other than lines that each end in one line feed.
    pub reformatted: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (reader, reformatted) = open(path)?;
        Ok(Self { reader, path: path.to_owned(), reformatted })
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.reader).take(MAX_RECORD_BYTES as u64 + 2);
            let length =
                bounded.read_until(b'\n', &mut line).map_err(Error::reading(&self.path))?;
            if length == 0 {
                return Ok(None);
            }
            let ended = line.pop_if(|byte| *byte == b'\n').is_some();
            let returned = line.pop_if(|byte| *byte == b'\r').is_some();
            if line.len() > MAX_RECORD_BYTES {
                return Err(too_long(&self.path));
            }
            let blank = line.trim_ascii().is_empty();
            self.reformatted |= !ended || returned || blank;
            if !blank {
                return Ok(Some(line));
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Opens a file past its byte-order mark, and says whether it had one.
pub(crate) fn open(path: &Path) -> Result<(BufReader<File>, bool), Error> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let marked = reader.fill_buf().map_err(Error::reading(path))?.starts_with(b"\xef\xbb\xbf");
    reader.consume(if marked { 3 } else { 0 });
    Ok((reader, marked))
}

/// A file that holds a single record.
pub(crate) fn read_whole(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let mut bounded = open(path)?.0.take(MAX_RECORD_BYTES as u64 + 1);
    bounded.read_to_end(&mut bytes).map_err(Error::reading(path))?;
    if bytes.len() > MAX_RECORD_BYTES { Err(too_long(path)) } else { Ok(bytes) }
}

pub(crate) fn too_long(path: &Path) -> Error {
    Error::Unsupported(format!(
        "{} holds a record longer than the limit of {} MiB; check it with the tool that wrote it",
        path.display(),
        MAX_RECORD_BYTES >> 20
    ))
}

/// The next few megabytes of records; empty at the end.
pub(crate) fn next_chunk(source: &mut impl Source) -> Result<Vec<Vec<u8>>, Error> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES && chunk.len() < CHUNK_RECORDS {
        let Some(record) = source.next().transpose()? else { break };
        bytes += record.len();
        chunk.push(record);
    }
    Ok(chunk)
}

/// Runs `inspect` on every record in parallel, with scratch state `S`, and gives the results to
/// `accept` in order with their positions. Returns the number of records.
pub(crate) fn inspect_all<S: Default, T: Send>(
    mut source: impl Source + Send,
    inspect: impl Fn(&mut S, &[u8]) -> T + Sync,
    mut accept: impl FnMut(u64, T) -> Result<(), Error> + Send,
) -> Result<u64, Error> {
    let mut position = 0;
    let (mut chunk, mut inspected) = (next_chunk(&mut source)?, Vec::new());
    while !chunk.is_empty() || !inspected.is_empty() {
        // One thread does the ordered work, on the chunks before and after, and then helps.
        let ordered = || {
            for result in inspected {
                accept(position, result)?;
                position += 1;
            }
            next_chunk(&mut source)
        };
        let parallel = || chunk.par_iter().map_init(S::default, |s, r| inspect(s, r)).collect();
        let next;
        (next, inspected) = rayon::join(ordered, parallel);
        chunk = next?;
    }
    Ok(position)
}
