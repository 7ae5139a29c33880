//! Verifier keys and cosignatures (`c2sp.org/signed-note`, `/tlog-cosignature`).

use std::fmt;
use std::str::FromStr;

use base64_simd::STANDARD;
use ml_dsa::MlDsa44;

use crate::checkpoint::{Checkpoint, SignedCheckpoint};
use crate::{Fingerprint, Hash, Malformed, PublicKey, Signature, Time};

/// What a key signs, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// A log's own Ed25519 signature.
    Log = 1,
    /// An Ed25519 cosignature.
    Ed25519 = 4,
    /// An ML-DSA-44 cosignature.
    MlDsa44 = 6,
}

/// A named public key. It parses and displays as `NAME+ID+KEY`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vkey {
    name: String,
    scheme: Scheme,
    key: Vec<u8>,
}

impl Vkey {
    /// The verifier key with these parts.
    pub fn new(name: &str, scheme: Scheme, key: &[u8]) -> Result<Self, Malformed> {
        let unfit = |it: char| it.is_whitespace() || it.is_control() || it == '+';
        if !(1..=255).contains(&name.len()) || name.contains(unfit) {
            return Err("a key's name is up to 255 bytes, with no space or plus sign".into());
        } else if key.len() != if scheme == Scheme::MlDsa44 { 1312 } else { 32 } {
            return Err("the key has the wrong length; copy it again, whole".into());
        }
        Ok(Self { name: name.into(), scheme, key: key.into() })
    }

    /// The name on its signature lines.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it signs.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The public key alone.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The four bytes that its signatures start with.
    pub fn id(&self) -> [u8; 4] {
        let [a, b, c, d, ..] =
            Hash::of(&[self.name.as_bytes(), &[b'\n', self.scheme as u8], &self.key]).0;
        [a, b, c, d]
    }

    /// The stream and the signing key that this names, if it is an Actum stream's.
    pub fn stream(&self) -> Option<(Fingerprint, PublicKey)> {
        let fingerprint = self.name.strip_prefix("actum/")?.parse().ok()?;
        let key = self.key[..].try_into().ok().filter(|_| self.scheme == Scheme::Log)?;
        Some((fingerprint, PublicKey(key)))
    }

    /// What this witness signs to cosign `checkpoint`, this many `seconds` after the epoch.
    pub fn message(&self, checkpoint: &Checkpoint, seconds: u64) -> Vec<u8> {
        if self.scheme != Scheme::MlDsa44 {
            return format!("cosignature/v1\ntime {seconds}\n{}", checkpoint.text()).into();
        }
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let parts: [&[u8]; 7] = [
            b"subtree/v1\n\0",
            &counted(&self.name),
            &seconds.to_be_bytes(),
            &counted(&checkpoint.fingerprint.origin()),
            &0u64.to_be_bytes(),
            &checkpoint.size.to_be_bytes(),
            &checkpoint.root.0,
        ];
        parts.concat()
    }

    /// Whether a signature line claims to be by this key.
    pub fn claims(&self, (name, bytes): &(String, Vec<u8>)) -> bool {
        *name == self.name && bytes.starts_with(&self.id())
    }

    /// When this witness cosigned `note`, if it did. A false line in its name is an error.
    pub fn cosigned(&self, note: &SignedCheckpoint) -> Result<Option<Time>, Malformed> {
        let mut lines = note.signatures.iter().filter(|line| self.claims(line));
        lines.try_fold(None, |newest, (_, bytes)| match self.check(&note.checkpoint, &bytes[4..]) {
            None => Err(Malformed(format!("the cosignature of {} is false", self.name))),
            time => Ok(newest.max(time)),
        })
    }

    fn check(&self, checkpoint: &Checkpoint, bytes: &[u8]) -> Option<Time> {
        let (seconds, signature) = bytes.split_first_chunk()?;
        let seconds = u64::from_be_bytes(*seconds);
        let message = self.message(checkpoint, seconds);
        let good = match self.scheme {
            Scheme::Log => false,
            Scheme::Ed25519 => PublicKey(self.key[..].try_into().ok()?)
                .signed(&message, &Signature(signature.try_into().ok()?)),
            Scheme::MlDsa44 => {
                ml_dsa::VerifyingKey::<MlDsa44>::decode(self.key[..].try_into().ok()?)
                    .verify_with_context(&message, &[], &signature.try_into().ok()?)
            }
        };
        good.then_some(Time::from_micros(i64::try_from(seconds).ok()?.saturating_mul(1_000_000)))
    }
}

impl FromStr for Vkey {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let shape = "a verifier key is NAME+ID+BASE64";
        let [name, id, key] = text.splitn(3, '+').collect::<Vec<_>>()[..] else {
            return Err(shape.into());
        };
        let key = match STANDARD.decode_to_vec(key).map_err(|_| shape)?.split_first() {
            Some((1, key)) => Self::new(name, Scheme::Log, key),
            Some((4, key)) => Self::new(name, Scheme::Ed25519, key),
            Some((6, key)) => Self::new(name, Scheme::MlDsa44, key),
            _ => Err("only Ed25519 and ML-DSA-44 keys can be used".into()),
        }?;
        match hex::encode(key.id()).eq_ignore_ascii_case(id) {
            true => Ok(key),
            false => Err("the key's id does not fit its name and bytes; copy it again".into()),
        }
    }
}

impl fmt::Display for Vkey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = STANDARD.encode_to_string([&[self.scheme as u8], &self.key[..]].concat());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}
