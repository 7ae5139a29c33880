//! Copying a stream from one store to another, byte for byte, verifying it on the way.

use actum_core::verify::{Blocks, Fault, Problem, Verifier};
use serde::Serialize;

use crate::catalog::{self, Catalog};
use crate::error::At;
use crate::read::require_stream;
use crate::store::{Turn, View};
use crate::witness::Carried;
use crate::{Code, Error, Fingerprint, Log, Result, Trust};

/// About how many bytes are verified, and then written as one piece.
const BATCH: usize = 4 << 20;

/// What [`Log::copy_to`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Copied {
    /// The fingerprint of both streams.
    pub fingerprint: Fingerprint,
    /// Whether that was given, or is pinned on this machine. If not, the copy is only consistent.
    pub trusted: bool,
    /// How many entries the copy now has.
    pub entries: u64,
    /// How many of them are new.
    pub added: u64,
}

/// The end of a copy, and the right to extend it.
struct Destination<'a> {
    turn: Turn<'a>,
    view: View,
}

impl Destination<'_> {
    /// Makes the copy have `bytes` at `position`. An interrupted copy may have some already.
    fn write(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if self.view.is_empty() {
            self.turn.create(bytes)?;
            return self.turn.view().map(|view| self.view = view);
        }
        let there = self.view.end().saturating_sub(position).min(bytes.len() as u64);
        let (old, new) = bytes.split_at(there as usize);
        if there > 0 && self.view.read(position, there)? != old {
            return Err(different("ends in an unfinished write of its own"));
        }
        self.turn.append(&mut self.view, new, true)
    }
}

fn different(how: &str) -> Error {
    Error::new(Code::Conflict, format!("the destination {how}; copy to an empty place"))
}

impl Log {
    /// Adds to `to` whatever it lacks of this stream. It must be empty or an earlier copy. Only bytes
    /// that have been verified are written, so an interrupted copy is a good one, and running this
    /// again carries on. No keys are copied. `progress` is told the bytes done, and the total.
    pub fn copy_to(&self, to: &Log, trust: Trust, progress: impl Fn(u64, u64)) -> Result<Copied> {
        self.await_submitted();
        let (source, store) = (self.store(), to.store());
        let carried = Carried::gather(&source, &store)?;
        let (view, trust) = source.view_with(|view| {
            require_stream(&source, view).and_then(|()| self.complete(trust, &source, view))
        })?;
        let fingerprint = catalog::genesis(&view)?.0.keys.fingerprint;
        if let Some(expected) = trust.fingerprint.filter(|it| *it != fingerprint) {
            let message =
                format!("it is signed by another key: expected {expected}, found {fingerprint}");
            return Err(Problem { fault: Fault::WrongKey, entry: Some(0), message }.into());
        }
        let trusted = trust.fingerprint.is_some();
        let mut verifier = match store.view()?.is_empty() {
            true => Verifier::new(trust),
            false => resume(to.read()?.catalog, &view, fingerprint, trust)?,
        };
        let (mut position, had) = verifier.head().map_or((0, 0), |it| (it.position, it.seal.size));
        let mut turn = store.take_turn()?;
        let mut destination = Destination { view: turn.view()?, turn };
        if destination.view.end() < position || !destination.view.strays().is_empty() {
            return Err(different("holds files that are not this stream's"));
        }
        let mut blocks = Blocks::new(view.bytes_from(position));
        loop {
            progress(position, view.end());
            let batch =
                verifier.check(&mut blocks, BATCH, |it| it.bytes).at("read", source.path())?;
            let sealed = verifier.head().map_or(0, |head| head.position);
            if batch.is_empty() || verifier.problem().is_some() {
                break;
            } else if sealed > position {
                destination.write(position, &batch.concat()[..(sealed - position) as usize])?;
                position = sealed;
            }
        }
        drop(destination);
        store.finish();
        let report = verifier.report();
        if view.is_shared() && position < view.end() && verifier.problem().is_none() {
            return Err(catalog::missing(report.entries).into());
        }
        let entries = report.problem.map_or(Ok(report.entries), Err)?;
        carried.deliver(&store)?;
        Ok(Copied { fingerprint, trusted, entries, added: entries - had })
    }
}

/// A verifier that starts where the earlier `copy` of `source` ends.
fn resume(
    copy: Catalog,
    source: &View,
    fingerprint: Fingerprint,
    trust: Trust,
) -> Result<Verifier> {
    if copy.head.keys.fingerprint != fingerprint {
        return Err(different("holds another stream"));
    } else if copy.head.position > source.end() || !copy.fits(source) {
        return Err(different(
            "has entries that the source lacks, so one of them was written to or cut",
        ));
    }
    for held in trust.checkpoints.iter().filter(|it| it.checkpoint.size <= copy.len()) {
        copy.check_contains(&held.checkpoint)?;
    }
    Ok(Verifier::resume(trust, copy.head, copy.approvals))
}
