//! Reading a whole stream in order, verifying it on the way.

use std::path::PathBuf;

use actum_core::verify::{Blocks, Sealed, Verifier};

use super::Reader;
use crate::error::At;
use crate::store::Bytes;
use crate::{Result, Trust};

/// How many bytes one batch covers.
const BATCH: usize = 8 << 20;

/// A pass over a stream that yields only entries which a good seal covers.
pub struct Scan {
    path: PathBuf,
    verifier: Verifier,
    blocks: Blocks<Bytes>,
}

impl Reader {
    /// Starts a verified pass over everything up to this reader's checkpoint.
    pub fn scan(&self) -> Scan {
        let trust =
            Trust { fingerprint: Some(self.fingerprint()), checkpoints: vec![self.checkpoint()] };
        Scan {
            path: self.store.path().into(),
            verifier: Verifier::new(trust),
            blocks: Blocks::new(self.view.bytes_from(0)),
        }
    }
}

impl Scan {
    /// Verifies some more on all cores, and gives what `each` makes of each block, in order. There
    /// is nothing at the end. Damage is an error, once everything before it has been given.
    pub fn next_batch<T: Send>(
        &mut self,
        each: impl Fn(Sealed) -> T + Sync,
    ) -> Result<Option<Vec<T>>> {
        let batch = self.verifier.check(&mut self.blocks, BATCH, each).at("read", &self.path)?;
        if batch.is_empty() {
            return self.verifier.report().problem.map_or(Ok(None), |problem| Err(problem.into()));
        }
        Ok(Some(batch))
    }
}
