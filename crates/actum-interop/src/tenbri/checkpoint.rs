//! Checks a stream against signed notes of its Merkle root (`spec/checkpoints.md`, sections 1 to 4).

use std::path::{Path, PathBuf};

use base64_simd::STANDARD;
use foldhash::HashMap;

use super::entry::{MAX_INTEGER, StreamId};
use super::history::{History, Key, ensure};
use super::{layout, truncated};
use crate::findings::Fault;
use crate::input::read_whole;
use crate::keys::{Digest, Verifier, prefixed_hex, sha256};
use crate::{Error, Verdict};

const MAX_SIGNATURES: usize = 64;

/// The stream's own checkpoints and those the verifier holds, and the tree's roots at their sizes.
pub(super) struct Checkpoints {
    /// Each with the size that it is for; `None` where a stored one is malformed.
    notes: Vec<(u64, Option<Note>)>,
    held: usize,
    roots: HashMap<u64, Digest>,
    size: u64,
    /// The roots of the complete subtrees so far, largest first.
    peaks: Vec<Digest>,
}

impl Checkpoints {
    pub fn load(folder: &Path, held: &[PathBuf]) -> Result<Self, Error> {
        let mut notes = Vec::new();
        for (size, path) in layout::numbered_files(&folder.join("checkpoints"), ".note")? {
            let note = Note::parse(&read_whole(&path)?);
            notes.push((note.as_ref().map_or(size, |note| note.size), note));
        }
        for path in held {
            let note = Note::parse(&read_whole(path)?).ok_or_else(|| {
                Error::Usage(format!(
                    "{} is not a Tenbri checkpoint; give a copy of a .note file from checkpoints/",
                    path.display()
                ))
            })?;
            notes.push((note.size, Some(note)));
        }
        notes.sort_by_key(|(size, _)| *size);
        let roots = notes.iter().map(|(size, _)| (*size, sha256(&[]))).collect();
        Ok(Self { notes, held: held.len(), roots, size: 0, peaks: Vec::new() })
    }

    /// Adds an entry's hash to the RFC 6962 tree.
    pub fn push(&mut self, leaf: Digest) {
        let join = |right: Digest, left: Digest| sha256(&[&[1], &left, &right]);
        let completed = self.peaks.len() - self.size.trailing_ones() as usize;
        let peak = self.peaks.drain(completed..).rfold(leaf, join);
        self.size += 1;
        if let Some(root) = self.roots.get_mut(&self.size) {
            *root = self.peaks.iter().copied().rfold(peak, join);
        }
        self.peaks.push(peak);
    }

    /// Checks every checkpoint against the whole history. A failure comes with its seq.
    pub fn check(&self, history: &History) -> Result<(), (u64, Fault)> {
        let origin = format!("tnb1:{}", hex::encode(history.stream));
        let mut keys = HashMap::<_, Vec<&Key>>::default();
        for key in history.keys.values() {
            keys.entry(key_id(&origin, &key.public)).or_default().push(key);
        }
        for (size, note) in &self.notes {
            let size = *size;
            let Some(note) = note else {
                let message = format!("checkpoints/{size:012}.note is not a checkpoint");
                return Err((size.min(history.size), Fault::new("bad_checkpoint", message)));
            };
            let same_stream = note.stream == history.stream;
            ensure(same_stream, "wrong_stream", "a checkpoint is another stream's")
                .map_err(|f| (1, f))?;
            if size > history.size {
                let message =
                    format!("a checkpoint covers {size} entries, and the stream ends here");
                return Err((history.size + 1, truncated("truncated", message)));
            }
            note.check_signatures(&origin, &keys, history).map_err(|fault| (size, fault))?;
            if note.root != self.roots[&size] {
                let message = "the entries up to here are not those that a checkpoint signed";
                return Err((size, Fault::new("fork", message).meaning(Verdict::Forked)));
            }
        }
        Ok(())
    }

    pub fn summary(&self) -> Option<String> {
        let (largest, _) = self.notes.last()?;
        let (all, held) = (self.notes.len(), self.held);
        Some(format!(
            "checkpoints that match: {all}, {held} held outside the stream; the last covers {largest} entries"
        ))
    }
}

struct Note {
    stream: StreamId,
    size: u64,
    root: Digest,
    text: String,
    /// The key id and signature of each line under the origin's name.
    signatures: Vec<([u8; 4], Vec<u8>)>,
}

impl Note {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines =
            str::from_utf8(bytes).ok()?.lines().filter(|line| !line.trim_ascii().is_empty());
        let (origin, size, root) = (lines.next()?, lines.next()?, lines.next()?);
        let mut note = Self {
            stream: prefixed_hex("tnb1:", origin)?,
            size: size.parse().ok().filter(|n: &u64| *n <= MAX_INTEGER && n.to_string() == size)?,
            root: STANDARD.decode_to_vec(root).ok()?.try_into().ok()?,
            text: format!("{origin}\n{size}\n{root}\n"),
            signatures: Vec::new(),
        };
        let mut count = 0;
        for line in lines {
            let (name, signature) = line.strip_prefix("— ")?.split_once(' ')?;
            let bytes = STANDARD.decode_to_vec(signature).ok()?;
            let (id, signature) = bytes.split_first_chunk().filter(|(_, rest)| !rest.is_empty())?;
            count += 1;
            let bad_name = name.is_empty() || name.contains(|c: char| c == '+' || c.is_control());
            if bad_name || count > MAX_SIGNATURES {
                return None;
            }
            if name == origin {
                note.signatures.push((*id, signature.to_vec()));
            }
        }
        (count > 0).then_some(note)
    }

    /// One session key that was valid at this size must have signed, and so must the checkpoint key
    /// if it has a line.
    fn check_signatures(
        &self,
        origin: &str,
        keys: &HashMap<[u8; 4], Vec<&Key>>,
        history: &History,
    ) -> Result<(), Fault> {
        let holds = |key: &[u8; 32], signature: &[u8]| {
            let valid = Verifier::default().holds(key, self.text.as_bytes(), signature);
            ensure(valid, "bad_checkpoint", "a checkpoint's signature does not match it")
        };
        let checkpoint_key = history.checkpoint_keys.iter().rfind(|(seq, _)| *seq <= self.size);
        let mut outcome =
            Err(Fault::new("unknown_signer", "no key of the stream signed a checkpoint"));
        for (id, signature) in &self.signatures {
            if let Some((_, key)) = checkpoint_key.filter(|(_, key)| key_id(origin, key) == *id) {
                holds(key, signature)?;
            }
            for key in keys.get(id).into_iter().flatten() {
                outcome = outcome.or_else(|_| {
                    let allowed = key.is_session() && key.certified_at <= self.size;
                    ensure(allowed, "signer_not_allowed", "a checkpoint's key may not sign it")?;
                    ensure(
                        !key.is_revoked_at(self.size),
                        "key_revoked",
                        "a checkpoint's key was revoked",
                    )?;
                    holds(&key.public, signature)
                });
            }
        }
        outcome
    }
}

fn key_id(origin: &str, key: &[u8; 32]) -> [u8; 4] {
    let [a, b, c, d, ..] = sha256(&[origin.as_bytes(), b"\n\x01", key]);
    [a, b, c, d]
}
