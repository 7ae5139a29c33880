//! HEAD and the batch files that it vouches for (format v1, sections 6.4 and 7).

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::entry::{self, StreamId};
use super::history::{History, ensure};
use super::truncated;
use crate::Error;
use crate::findings::Fault;
use crate::input::{self, Lines};
use crate::json::{self, Members};
use crate::keys::{Digest, Verifier};

/// Whether HEAD or the first batch names a Tenbri stream. Either may be missing or damaged.
pub(crate) fn is_stream(folder: &Path) -> Result<bool, Error> {
    for path in [folder.join("HEAD"), batch_path(folder, 1)] {
        if path.is_file() {
            let mut start = Vec::new();
            input::open(&path)?
                .0
                .take(64 << 10)
                .read_to_end(&mut start)
                .map_err(Error::reading(&path))?;
            if memchr::memmem::find(&start, br#""stream":"tnb1:"#).is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The lines of each batch in turn, up to HEAD, or as far as they go if HEAD is unreadable.
pub(crate) struct Batches {
    folder: PathBuf,
    head_bytes: Option<Vec<u8>>,
    head: Result<Head, Fault>,
    lines: Option<Lines>,
    /// The first seq of the batch being read.
    batch: u64,
    next_seq: u64,
    /// The position at which a batch was first found missing, and why.
    pub(super) gap: Option<(u64, Fault)>,
    /// The batches on disk in order, listed only to carry on past a gap.
    listing: Option<Vec<u64>>,
    reformatted: bool,
}

impl Batches {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let stored = unless_missing(input::read_whole(&folder.join("HEAD")))?;
        let head_bytes = stored.as_ref().map(|bytes| bytes.trim_ascii().to_vec());
        let head = head_bytes.as_deref().ok_or("it is missing".to_owned()).and_then(Head::parse);
        Ok(Self {
            folder: folder.to_owned(),
            reformatted: stored != head_bytes,
            head_bytes,
            head: head.map_err(|why| Fault::new("bad_head", format!("HEAD is not valid: {why}"))),
            lines: None,
            batch: 0,
            next_seq: 1,
            gap: None,
            listing: None,
        })
    }

    /// A version that HEAD and the first entry agree on is not damage.
    pub(super) fn refuse_newer_version(&self, first: &[u8]) -> Result<(), Error> {
        let version = |bytes: &[u8]| json::parse(bytes).ok()?.get("v")?.as_u64();
        match version(first) {
            Some(newer @ 2..) if self.head_bytes.as_deref().and_then(version) == Some(newer) => {
                Err(Error::Unsupported(format!(
                    "this stream is in Tenbri's format {newer}, and only format 1 is known here; \
                     check it with Tenbri"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Checks HEAD against the whole history. A failure comes with its seq.
    pub(super) fn check_head(&self, history: &History) -> Result<(), (u64, Fault)> {
        let head = self.head.as_ref().map_err(|fault| (history.size, fault.clone()))?;
        let check = || {
            ensure(
                head.stream == history.stream,
                "wrong_stream",
                "HEAD belongs to another stream",
            )?;
            let last = (history.size, history.head, self.batch);
            let matches = (head.seq, Some(head.hash), head.batch) == last;
            ensure(matches, "bad_head", "HEAD does not name the last entry of its batch")?;
            let key = history.head_key(&head.signer)?;
            let signed = Verifier::default().holds(key, &head.signed, &head.signature);
            ensure(signed, "bad_head", "HEAD's signature does not match it")
        };
        check().map_err(|fault| (head.seq, fault))
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let orphan = self.head.is_ok() && batch_path(&self.folder, self.next_seq).exists();
        let notes = [
            (
                orphan,
                "a batch lies beyond HEAD, as a crash or a live writer leaves; it was not read",
            ),
            (
                self.reformatted,
                "line endings or blank lines were changed, which Tenbri itself refuses",
            ),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned())
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            if let Some(line) = self.lines.as_mut().and_then(Lines::next).transpose()? {
                self.next_seq += 1;
                return Ok(Some(line));
            }
            self.reformatted |= self.lines.take().is_some_and(|lines| lines.reformatted);
            if self.head.as_ref().is_ok_and(|head| self.next_seq > head.seq) {
                return Ok(None);
            }
            // A batch that gave no lines would be opened for ever.
            if self.batch < self.next_seq {
                self.lines = unless_missing(Lines::open(&batch_path(&self.folder, self.next_seq)))?;
            }
            if self.lines.is_some() {
                self.batch = self.next_seq;
            } else if self.head.is_err() || !self.skip_gap()? {
                return Ok(None);
            }
        }
    }

    /// Records a gap and moves to the next batch on disk, so that what remains can be imported.
    fn skip_gap(&mut self) -> Result<bool, Error> {
        let seq = self.next_seq;
        let (reason, what) =
            if self.batch == seq { ("bad_batch", "empty") } else { ("missing_batch", "missing") };
        if self.listing.is_none() {
            let files = numbered_files(&self.folder.join("batches"), ".jsonl")?;
            self.listing = Some(files.into_iter().map(|(seq, _)| seq).collect());
        }
        let listing = self.listing.as_deref().unwrap_or_default();
        let later = listing.get(listing.partition_point(|first| *first <= seq)).copied();
        let message = format!("batches/{seq:012}.jsonl, which HEAD needs, is {what}");
        let fault =
            if later.is_some() { Fault::new(reason, message) } else { truncated(reason, message) };
        self.gap.get_or_insert((seq - 1, fault));
        self.next_seq = later.unwrap_or(seq);
        Ok(later.is_some())
    }
}

impl Iterator for Batches {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

struct Head {
    stream: StreamId,
    seq: u64,
    hash: Digest,
    batch: u64,
    signer: String,
    signature: [u8; 64],
    signed: Vec<u8>,
}

impl Head {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let value = entry::parse_canonical(bytes).map_err(|fault| fault.message)?;
        let names = ["v", "stream", "seq", "hash", "counter", "batch", "signer", "sig"];
        let head = Members::of(&value, "HEAD", &names)?;
        head.integer("counter")?;
        if head.integer("v")? != 1 || head.integer("seq")? == 0 {
            return Err("its v is not 1, or its seq is 0".into());
        }
        Ok(Self {
            stream: entry::stream_id(head, "stream")?,
            seq: head.integer("seq")?,
            hash: entry::hash(head, "hash")?,
            batch: head.integer("batch")?,
            signer: entry::key_id(head, "signer")?,
            signature: entry::ed25519(head, "sig")?,
            signed: entry::signed_bytes("tenbri/head/v1", &mut value.clone(), &["sig"]),
        })
    }
}

/// The files in `folder` that are named by a number and `suffix`, in order.
pub(super) fn numbered_files(folder: &Path, suffix: &str) -> Result<Vec<(u64, PathBuf)>, Error> {
    let mut files = Vec::new();
    for file in
        unless_missing(fs::read_dir(folder).map_err(Error::reading(folder)))?.into_iter().flatten()
    {
        let file = file.map_err(Error::reading(folder))?;
        let name = file.file_name();
        let number = name.to_str().and_then(|name| name.strip_suffix(suffix)?.parse().ok());
        files.extend(number.filter(|n| *n <= entry::MAX_INTEGER).map(|n| (n, file.path())));
    }
    files.sort_unstable();
    Ok(files)
}

fn batch_path(folder: &Path, first_seq: u64) -> PathBuf {
    folder.join(format!("batches/{first_seq:012}.jsonl"))
}

fn unless_missing<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Read { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
