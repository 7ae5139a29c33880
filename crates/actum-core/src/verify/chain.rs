//! Whether a block's bytes are the ones that the stream's signing key sealed.
//!
//! Every line carries the hash of the line before, and every entry the hash of its body, so one good
//! seal vouches for every byte before it. A block therefore costs one signature check. Only when
//! something is wrong is it walked again, checking every seal, to find the last good one.

use serde::{Deserialize, Serialize};

use super::Trust;
use super::block::{Block, Stored, StoredSeal};
use super::report::{Fault, Problem};
use crate::Hash;
use crate::checkpoint::{Checkpoint, Seal, SignedCheckpoint};
use crate::keys::{Keys, announced_format};
use crate::tree::Frontier;

/// A stream as of one of its seals.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Head {
    /// How many bytes it has, up to and including the seal's newline.
    pub position: u64,
    /// The seal.
    pub seal: Seal,
    /// The tree of its entries.
    pub frontier: Frontier,
    /// Its keys.
    pub keys: Keys,
}

impl Head {
    /// The seal, as a signed note.
    pub fn checkpoint(&self) -> SignedCheckpoint {
        SignedCheckpoint::from_seal(self.keys.fingerprint, &self.seal, &self.keys.signing)
    }

    /// The hash that the next entry must have as its `prev`.
    pub fn link(&self) -> Hash {
        crate::tree::leaf_hash(crate::canonical::Member::spelt(&self.seal).as_bytes())
    }

    /// Whether the tree is the one that the seal names, and the signing key signed it.
    pub fn is_sealed(&self) -> bool {
        self.frontier.is_well_formed()
            && (self.frontier.size(), self.frontier.root()) == (self.seal.size, self.seal.root)
            && self.checkpoint().is_signed_by(&self.keys.signing)
    }
}

/// Moves `head` to the last good seal in `block`. It must pass through the trusted checkpoints.
pub(super) fn extend(head: &mut Option<Head>, block: &Block, trust: &Trust) -> Result<(), Problem> {
    let start = head.clone();
    walk(head, block, trust, false).or_else(|_| {
        *head = start;
        walk(head, block, trust, true)
    })
}

fn walk(
    head: &mut Option<Head>,
    block: &Block,
    trust: &Trust,
    every_seal: bool,
) -> Result<(), Problem> {
    let base = head.as_ref().map_or(0, |head| head.position);
    let mut walk = Walk {
        link: head.as_ref().map_or(Hash([0; 32]), Head::link),
        frontier: head.as_ref().map(|head| head.frontier.clone()).unwrap_or_default(),
        keys: head.as_ref().map(|head| head.keys.clone()),
        sealed: head.as_ref().map_or(0, |head| head.seal.size),
    };
    let mut seals = block.seals.iter().peekable();
    for index in 0..=block.entries.len() {
        while let Some(stored) = seals.next_if(|seal| seal.entries == index) {
            let first = walk.sealed;
            let keys = walk.seal(stored)?;
            if every_seal || seals.peek().is_none() {
                let reached = Head {
                    position: base + stored.end as u64,
                    seal: stored.seal.clone(),
                    keys: keys.clone(),
                    frontier: walk.frontier.clone(),
                };
                if !reached.is_sealed() {
                    return Err(Problem::unsealed(first, walk.sealed - 1));
                }
                *head = Some(reached);
            }
        }
        let Some(stored) = block.entries.get(index) else { break };
        let next = match seals.peek() {
            Some(seal) if seal.entries == index + 1 => Some(seal.seal.prev),
            _ => block.entries.get(index + 1).map(|next| next.entry.header.prev),
        };
        walk.entry(stored, next)
            .map_err(|it| walk.unless_newer(block, stored.line.start, trust, it))?;
        // An entry that the next line disowns is about to be named, which says more than "forked".
        if next.is_none_or(|next| next == stored.leaf) {
            // They are in order of size, and there may be one for each of thousands of timestamps.
            let (all, size) = (&trust.checkpoints, walk.frontier.size());
            let due = all[all.partition_point(|it| it.checkpoint.size < size)..].iter();
            let mut due = due.map(|held| &held.checkpoint).take_while(|it| it.size == size);
            due.try_for_each(|held| walk.pass_through(held))?;
        }
    }
    match &block.stop {
        Some(stop) if stop.cause.is_some() || !block.could_be_torn(stop) => {
            let problem = Problem::unreadable(block, stop, walk.frontier.size(), walk.sealed);
            Err(walk.unless_newer(block, stop.offset, trust, problem))
        }
        _ => Ok(()),
    }
}

struct Walk {
    link: Hash,
    frontier: Frontier,
    keys: Option<Keys>,
    /// The number of entries before the last seal.
    sealed: u64,
}

impl Walk {
    /// `next` is the `prev` of the following line. It only decides who is blamed for a broken link.
    fn entry(&mut self, stored: &Stored, next: Option<Hash>) -> Result<(), Problem> {
        let (header, seq) = (&stored.entry.header, self.frontier.size());
        let intact = next == Some(stored.leaf);
        if header.seq != seq && intact {
            let cause =
                format!("entry {} is in its place: lines were removed or moved", header.seq);
            return Err(Problem::tampered(seq, &cause));
        }
        if header.seq != seq || header.prev != self.link {
            let blamed = if intact && seq > self.sealed { seq - 1 } else { seq };
            return Err(Problem::tampered(blamed, "it was changed after it was written"));
        }
        match &mut self.keys {
            Some(keys) => keys.apply(&stored.entry),
            None => Keys::begin(&stored.entry).map(|keys| self.keys = Some(keys)),
        }
        .map_err(|cause| Problem::tampered(seq, cause))?;
        self.frontier.push(stored.leaf);
        self.link = stored.leaf;
        Ok(())
    }

    fn seal(&mut self, stored: &StoredSeal) -> Result<&Keys, Problem> {
        let size = self.frontier.size();
        let Some(keys) = self.keys.as_ref().filter(|_| size > self.sealed) else {
            return Err(Problem::tampered(
                size,
                "a seal is in its place: lines were removed or added",
            ));
        };
        if stored.seal.prev != self.link || stored.seal.size != size {
            let seq = if stored.seal.size > size && stored.seal.prev != self.link {
                size
            } else {
                size - 1
            };
            return Err(Problem::tampered(seq, "it does not match the seal that ends its commit"));
        }
        (self.link, self.sealed) = (stored.hash, size);
        Ok(keys)
    }

    /// `problem`, unless the line at `start` is only from a later release.
    fn unless_newer(
        &self,
        block: &Block,
        start: usize,
        trust: &Trust,
        problem: Problem,
    ) -> Problem {
        let line = block.bytes[start..].split(|byte| *byte == b'\n').next().unwrap_or_default();
        let follows = memchr::memmem::find(line, format!(r#""prev":"{}""#, self.link).as_bytes());
        let format =
            follows.and_then(|_| announced_format(line, self.keys.as_ref(), trust.fingerprint));
        format.map_or(problem, |format| Problem::newer_format(self.frontier.size(), format))
    }

    fn pass_through(&self, held: &Checkpoint) -> Result<(), Problem> {
        let ours = self.keys.as_ref().is_some_and(|keys| keys.fingerprint == held.fingerprint);
        if ours && held.root != self.frontier.root() {
            let message = format!(
                "the first {} entries are not the ones that an earlier checkpoint vouched for: \
                 the history was rewritten or forked",
                held.size
            );
            return Err(Problem { fault: Fault::Forked, entry: None, message });
        }
        Ok(())
    }
}
