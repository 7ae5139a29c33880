//! The rules that tie an entry to those before it (format v1, sections 4.3, 5 and 6.2).

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::entry::{Entry, Event, Id, KeyEvent, StreamId};
use crate::findings::Fault;
use crate::keys::{Digest, sha256};
use crate::{Trust, Verdict};

/// What the entries so far have established.
pub(super) struct History<'a> {
    trust: &'a Trust,
    pub size: u64,
    pub head: Option<Digest>,
    pub stream: StreamId,
    root: Option<[u8; 32]>,
    pub keys: HashMap<String, Key>,
    used_keys: HashSet<[u8; 32]>,
    /// The id of the current stream key.
    stream_key: String,
    /// Each checkpoint key, after the seq that certified it.
    pub checkpoint_keys: Vec<(u64, [u8; 32])>,
    /// Revocations that reach back to entries already admitted.
    pub backdated: Vec<Revocation>,
    clock: Option<(u64, u64)>,
    /// Intents with no outcome, and whether each has been reconciled.
    open: HashMap<Id, bool>,
    approvals: HashSet<Digest>,
}

pub(super) struct Key {
    pub public: [u8; 32],
    pub certified_at: u64,
    /// Only session keys expire.
    not_after: Option<Timestamp>,
    revoked_from: u64,
    last_used: u64,
}

pub(super) struct Revocation {
    pub key: String,
    pub from: u64,
    pub made_at: u64,
}

impl Key {
    pub fn is_session(&self) -> bool {
        self.not_after.is_some()
    }

    pub fn is_revoked_at(&self, seq: u64) -> bool {
        self.revoked_from <= seq
    }
}

impl<'a> History<'a> {
    pub fn new(trust: &'a Trust) -> Self {
        Self {
            trust,
            size: 0,
            head: None,
            stream: StreamId::default(),
            root: None,
            keys: HashMap::default(),
            used_keys: HashSet::default(),
            stream_key: String::new(),
            checkpoint_keys: Vec::new(),
            backdated: Vec::new(),
            clock: None,
            open: HashMap::default(),
            approvals: HashSet::default(),
        }
    }

    /// The genesis key.
    pub fn root(&self) -> Option<[u8; 32]> {
        self.root
    }

    /// The key that may sign HEAD under this id.
    pub fn head_key(&self, id: &str) -> Result<&[u8; 32], Fault> {
        let unknown =
            || Fault::new("unknown_signer", "no entry certified the key that signed HEAD");
        let key = self.keys.get(id).ok_or_else(unknown)?;
        let allowed = id == self.stream_key || key.is_session();
        ensure(allowed, "signer_not_allowed", "HEAD is signed by a retired stream key")?;
        ensure(!key.is_revoked_at(self.size), "key_revoked", "HEAD is signed by a revoked key")?;
        Ok(&key.public)
    }

    /// The checks that precede the signature. Returns the key that must have made it.
    pub fn admit(&mut self, entry: &Entry) -> Result<[u8; 32], Fault> {
        if entry.seq != self.size + 1 {
            return Err(Fault::new("bad_seq", format!("seq {} is out of place", entry.seq)));
        }
        if entry.seq == 1 {
            self.begin(entry)?;
        }
        ensure(entry.stream == self.stream, "wrong_stream", "it belongs to another stream")?;
        ensure(entry.previous == self.head, "bad_prev", "its prev is not the last entry's hash")?;
        let Some(key) = self.keys.get_mut(&entry.signer) else {
            return Err(Fault::new("unknown_signer", "no earlier entry certified its key"));
        };
        let allowed = match entry.event {
            Event::Key(_) => entry.signer == self.stream_key,
            _ => key.is_session(),
        };
        ensure(allowed, "signer_not_allowed", "its key may not sign this kind of entry")?;
        ensure(!key.is_revoked_at(entry.seq), "key_revoked", "its key was revoked")?;
        let in_time = key.not_after.is_none_or(|limit| entry.time <= limit);
        ensure(in_time, "key_expired", "it is dated after its key expired")?;
        key.last_used = entry.seq;
        Ok(key.public)
    }

    /// The checks that follow the signature, and the entry's effects.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Fault> {
        if entry.clock.is_some() {
            ensure(entry.clock >= self.clock, "bad_hlc", "its logical clock runs backwards")?;
            self.clock = entry.clock;
        }
        let closes = match &entry.event {
            Event::Outcome(Some(intent)) => self.open.remove(intent).is_some(),
            Event::Reconcile(intent) => self.open.insert(*intent, true) == Some(false),
            _ => true,
        };
        ensure(closes, "bad_intent", "it names no open intent")?;
        let approved = entry.approval.is_none_or(|hash| self.approvals.contains(&hash));
        ensure(approved, "bad_approval", "the approval it cites is not an earlier entry")?;
        match &entry.event {
            Event::Intent => _ = self.open.insert(entry.id, false),
            Event::Approval => _ = self.approvals.insert(entry.hash),
            Event::Key(event) if entry.seq > 1 => self.change_keys(event, entry.seq)?,
            _ => {}
        }
        self.checkpoint_keys.extend(entry.checkpoint_key.map(|key| (entry.seq, key)));
        (self.size, self.head) = (entry.seq, Some(entry.hash));
        Ok(())
    }

    fn begin(&mut self, entry: &Entry) -> Result<(), Fault> {
        let Event::Key(KeyEvent::Genesis { id, key }) = &entry.event else {
            return Err(Fault::new("bad_genesis", "the first entry does not certify a stream key"));
        };
        let own = *id == entry.signer && sha256(&[key]).starts_with(&entry.stream);
        ensure(own, "bad_genesis", "the first entry's key is not its signer's and its stream's")?;
        (self.root, self.stream, self.stream_key) = (Some(*key), entry.stream, id.clone());
        if !self.trust.is_empty() && !self.trust.includes(key) {
            let fault = Fault::new("untrusted_root", "the stream's key is not a trusted one");
            return Err(fault.meaning(Verdict::WrongKey));
        }
        self.certify(id, key, None, 1)
    }

    fn change_keys(&mut self, event: &KeyEvent, seq: u64) -> Result<(), Fault> {
        match event {
            KeyEvent::Genesis { .. } => {
                Err(Fault::new("bad_key_event", "only the first entry certifies a stream key"))
            }
            KeyEvent::Session { id, key, not_after } => {
                self.certify(id, key, Some(*not_after), seq)
            }
            KeyEvent::Rotate { id, key } => {
                self.stream_key.clone_from(id);
                self.certify(id, key, None, seq)
            }
            KeyEvent::Revoke { id, from } => {
                let Some(key) = self.keys.get_mut(id).filter(|_| *id != self.stream_key) else {
                    return Err(Fault::new(
                        "bad_key_event",
                        "it revokes an unknown key, or its own",
                    ));
                };
                key.revoked_from = key.revoked_from.min(*from);
                if key.last_used >= *from {
                    self.backdated.push(Revocation { key: id.clone(), from: *from, made_at: seq });
                }
                Ok(())
            }
        }
    }

    fn certify(
        &mut self,
        id: &str,
        public: &[u8; 32],
        not_after: Option<Timestamp>,
        seq: u64,
    ) -> Result<(), Fault> {
        let fresh = !self.keys.contains_key(id) && self.used_keys.insert(*public);
        ensure(fresh, "bad_key_event", "it reuses a key or a key id")?;
        let key = Key {
            public: *public,
            certified_at: seq,
            not_after,
            revoked_from: u64::MAX,
            last_used: 0,
        };
        self.keys.insert(id.to_owned(), key);
        Ok(())
    }
}

pub(super) fn ensure(holds: bool, reason: &'static str, message: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new(reason, message)) }
}
