//! Tells a fork from an edit, for records that are intact but do not follow the one before.
//!
//! Two writers that read the same head each add a new record naming an earlier one. Removing or
//! moving a record instead leaves one that names nothing before it, and repeating one adds nothing
//! new. Telling which takes a second pass, so that a sound file needs no memory of its past.

use foldhash::HashMap;

use crate::findings::{Fault, Findings};
use crate::input::{Source, inspect_all};
use crate::keys::Digest;
use crate::{Error, Verdict};

/// Bounds memory. Past it the file has long been known to be bad.
const MAX_BREAKS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Breaks {
    breaks: Vec<Break>,
    overflowed: bool,
}

struct Break {
    position: u64,
    own: Digest,
    /// `None` where the record claims to start its chain.
    previous: Option<Digest>,
}

impl Breaks {
    pub fn add(&mut self, position: u64, own: Digest, previous: Option<Digest>) {
        self.overflowed = self.breaks.len() == MAX_BREAKS;
        if !self.overflowed {
            self.breaks.push(Break { position, own, previous });
        }
    }

    /// Adds each break to `findings`, as a `fork` or under `reason`. `identify` gives the digest by
    /// which a record is named.
    pub fn explain<I: Source + Send, S: Default>(
        self,
        reason: &'static str,
        reopen: impl FnOnce() -> Result<I, Error>,
        identify: impl Fn(&mut S, &[u8]) -> Option<Digest> + Sync,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let Some(last) = self.breaks.last() else { return Ok(()) };
        let wanted = self.breaks.iter().flat_map(|b| [Some(b.own), b.previous]).flatten();
        let mut first_seen: HashMap<Digest, u64> = wanted.map(|name| (name, u64::MAX)).collect();
        inspect_all(reopen()?.take(last.position as usize), identify, |position, digest| {
            if let Some(seen) = digest.and_then(|digest| first_seen.get_mut(&digest)) {
                *seen = position.min(*seen);
            }
            Ok(())
        })?;
        if self.overflowed {
            findings.notes.push(format!("only the first {MAX_BREAKS} broken links were examined"));
        }
        for Break { position, own, previous } in self.breaks {
            let fork = |how: String| {
                let message = format!("it is intact but {how}, as when two writers run at once");
                Fault::new("fork", message).meaning(Verdict::Forked)
            };
            let fault = match (first_seen[&own], previous.map(|digest| first_seen[&digest])) {
                (original, _) if original < position => {
                    Fault::new(reason, format!("it repeats entry {original}"))
                }
                (_, None) => fork("starts its chain a second time".into()),
                (_, Some(parent)) if parent < position => {
                    fork(format!("branches from entry {parent}"))
                }
                _ => Fault::new(
                    reason,
                    "the entry it follows does not come before it: that one was removed, moved or \
                     rewritten",
                ),
            };
            findings.add(position, fault)?;
        }
        Ok(())
    }
}
