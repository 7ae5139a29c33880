//! Using the cosignatures and timestamps that lie beside a stream.

use actum_core::Hash;
use actum_core::outside::{MAX_WITNESSES, Outside, Vkey};
use actum_core::receipt::Cosigned;
use actum_core::tree::prove_consistency;
use serde::Serialize;

use crate::store::{Shelf, Store};
use crate::{Error, Log, Reader, Report, Result, SignedCheckpoint, Time, Trust, catalog};

/// How far witnessing is behind the writer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Lag {
    /// How many entries the policy's quorum has cosigned.
    pub witnessed: u64,
    /// When it last did.
    pub time: Option<Time>,
    /// How many entries it has not.
    pub behind: u64,
    /// The age of the oldest of those, by its writer's clock.
    pub seconds: u64,
}

pub(super) fn cosignature_name(witness: &Vkey) -> String {
    format!("{}.checkpoint", hex::encode(&Hash::of(&[witness.key()]).0[..16]))
}

pub(super) fn stamp_name(SignedCheckpoint { checkpoint, .. }: &SignedCheckpoint) -> String {
    format!("{:.8}-{:016}", checkpoint.fingerprint.to_string(), checkpoint.size)
}

fn parse(note: &[u8]) -> Option<SignedCheckpoint> {
    SignedCheckpoint::parse(str::from_utf8(note).ok()?).ok()
}

/// The newest checkpoint that each of a policy's witnesses cosigned, with its file's name.
fn cosignatures_for(outside: &Outside, store: &Store) -> Result<Vec<(String, Vec<u8>)>> {
    let mut found = Vec::new();
    for witness in outside.policy.iter().flat_map(|it| it.witnesses()) {
        let name = cosignature_name(&witness.key);
        let note = store.side_file(Shelf::Cosignatures, &name)?;
        found.extend(note.map(|note| (format!("cosignatures/{name}"), note)));
    }
    Ok(found)
}

impl Log {
    /// As [`Log::verify_with`], and requires what `outside` does. Cosignatures on the checkpoints
    /// in `trust` count too, and a policy's `log` lines can stand for its fingerprint.
    pub fn verify_witnessed(
        &self,
        mut trust: Trust,
        outside: &Outside,
        progress: impl Fn(u64, u64) + Send,
    ) -> Result<Report> {
        if outside.policy.is_none() && outside.authority.is_none() {
            return self.verify_with(trust, progress);
        }
        trust.fingerprint = trust.fingerprint.or_else(|| outside.policy.as_ref()?.stream());
        let (store, is_remote) = (self.store(), self.options().url().is_some());
        if is_remote && (trust.checkpoints.is_empty() || outside.authority.is_some()) {
            return Err(Error::bad_input(
                "a server does not hand out cosignatures or timestamps; check a copy of the stream \
                 or a receipt, or give the witnesses' own checkpoints with --checkpoint",
            ));
        }
        let stream = match (trust.fingerprint, is_remote) {
            (Some(given), _) => given,
            (None, true) => self.fingerprint()?,
            (None, false) => match catalog::genesis(&store.view()?) {
                Ok((head, _)) => head.keys.fingerprint,
                // Verifying names the damage. Should the stream mend meanwhile, it is not this one.
                Err(_) => crate::Fingerprint([0; 32]),
            },
        };
        // These are read before the stream is, so that none is newer than it.
        let mut testimony = outside.hear(stream);
        for held in &trust.checkpoints {
            testimony.cosigned("the checkpoint given", held.to_string().as_bytes());
        }
        for (name, note) in cosignatures_for(outside, &store)? {
            testimony.cosigned(&name, &note);
        }
        let stamps = outside.authority.as_ref().map(|_| store.side_names(Shelf::Timestamps));
        for name in stamps.transpose()?.unwrap_or_default() {
            let Some(stem) = name.strip_suffix(".tsr") else { continue };
            let read = |name: &str| {
                store.side_file(Shelf::Timestamps, name).map(Option::unwrap_or_default)
            };
            let note = read(&format!("{stem}.checkpoint"))?;
            testimony.stamped(&format!("timestamps/{stem}.*"), &note, &read(&name)?);
        }
        trust.checkpoints.extend_from_slice(testimony.checkpoints());
        let report = self.verify_with(trust, progress)?;
        let size = report.entries;
        Ok(testimony.judge(report, size))
    }

    /// How far the quorum of the options' policy is behind; nothing if there is no such quorum. This
    /// contacts no witness, and its cost does not grow with the stream.
    pub fn witness_lag(&self) -> Result<Option<Lag>> {
        let outside =
            Outside { policy: self.options().witnessing.read_policy()?, ..Outside::default() };
        let Some(policy) = outside.policy.as_ref().filter(|it| it.has_quorum()) else {
            return Ok(None);
        };
        let (notes, reader) = (cosignatures_for(&outside, &self.store())?, self.read()?);
        let notes = notes.iter().filter_map(|(_, note)| parse(note)).filter(|it| reader.has(it));
        let vouches: Vec<_> =
            notes.flat_map(|it| policy.vouches(&it).unwrap_or_default()).collect();
        let (witnessed, time) = policy.reach(&vouches).unzip();
        let witnessed = witnessed.unwrap_or(0);
        let (behind, now) = (reader.size() - witnessed, crate::writer::now());
        let oldest = if behind > 0 { reader.stored(witnessed)?.0.entry.header.time } else { now };
        let seconds = (now.micros() - oldest.micros()).max(0) as u64 / 1_000_000;
        Ok(Some(Lag { witnessed, time, behind, seconds }))
    }
}

impl Reader {
    /// The proof that the first `size` entries are the start of [`Reader::checkpoint`]'s.
    pub(super) fn prove_start(&self, size: u64) -> Result<Vec<Hash>> {
        prove_consistency(size, self.size(), &mut |level, index| self.catalog.subtree(level, index))
    }

    /// Whether `note` is one of this stream's own checkpoints.
    fn has(&self, note: &SignedCheckpoint) -> bool {
        note.checkpoint.fingerprint == self.fingerprint()
            && self.catalog.check_contains(&note.checkpoint).is_ok()
            && self.keys().signing_history.iter().any(|(_, key)| note.is_signed_by(key))
    }

    /// The checkpoint in a side file, if it names this stream.
    pub(super) fn side_note(&self, shelf: Shelf, name: &str) -> Result<Option<SignedCheckpoint>> {
        let note = self.store.side_file(shelf, name)?.and_then(|it| parse(&it));
        Ok(note.filter(|it| it.checkpoint.fingerprint == self.fingerprint()))
    }

    /// The cosigned checkpoints that hold entry `seq`, for a receipt.
    pub(crate) fn cosigned_past(&self, seq: u64) -> Result<Vec<Cosigned>> {
        let mut found = Vec::new();
        for name in self.store.side_names(Shelf::Cosignatures)? {
            let note = self.side_note(Shelf::Cosignatures, &name)?;
            if let Some(note) = note.filter(|it| it.checkpoint.size > seq && self.has(it))
                && found.len() < MAX_WITNESSES
            {
                let (proof, note) = (self.prove_start(note.checkpoint.size)?, note.to_string());
                found.push(Cosigned {
                    sha256: Hash::of(&[note.as_bytes()]),
                    note: note.into(),
                    proof,
                });
            }
        }
        Ok(found)
    }
}

/// Side files on their way to a copy of their stream.
pub(crate) struct Carried(Vec<(Shelf, String, Vec<u8>)>);

impl Carried {
    /// Reads what `to` lacks. Do so before reading the stream, so that none is newer than the copy.
    pub fn gather(from: &Store, to: &Store) -> Result<Self> {
        let mut files = Vec::new();
        for shelf in Shelf::ALL {
            let there = to.side_names(shelf)?;
            let mut names = from.side_names(shelf)?;
            names.retain(|name| shelf == Shelf::Cosignatures || there.binary_search(name).is_err());
            for name in names {
                let Some(bytes) = from.side_file(shelf, &name)? else { continue };
                // A mirror keeps its cosignature if the source has gone back to an older one.
                let size = |note: &[u8]| parse(note).map(|it| it.checkpoint.size);
                let earlier =
                    there.binary_search(&name).is_ok().then(|| to.side_file(shelf, &name));
                let earlier = earlier.transpose()?.flatten();
                if earlier.is_none_or(|it| it != bytes && size(&it) <= size(&bytes)) {
                    files.push((shelf, name, bytes));
                }
            }
        }
        Ok(Self(files))
    }

    pub fn deliver(self, to: &Store) -> Result<()> {
        self.0.iter().try_for_each(|(shelf, name, bytes)| to.put_side_file(*shelf, name, bytes))
    }
}
