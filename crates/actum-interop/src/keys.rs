//! Ed25519 keys, the ways these formats spell them, and which of them the verifier trusts.

use std::fmt;

use base64_simd::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use sha2::{Digest as _, Sha256};
use zeroize::Zeroizing;

use crate::Error;
use crate::toolprint::{did_key, parse_did_key};

pub(crate) type Digest = [u8; 32];

/// The keys that the verifier trusts. The default trusts none.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pins: Vec<Pin>,
}

#[derive(Clone, Debug, PartialEq)]
enum Pin {
    Fingerprint(Digest),
    /// Bare hex does not say which it is.
    KeyOrFingerprint([u8; 32]),
}

impl Trust {
    /// Reads keys as any of the formats spell them: `did:key:z…`, OCC's base64url, Tenbri's
    /// `sha256:…` fingerprint or `ed25519:…` key, or either of the last two as bare hex.
    pub fn parse(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut pins = Vec::new();
        for text in keys {
            let text = text.as_ref().trim();
            let key = parse_did_key(text).ok().or_else(|| prefixed_hex("ed25519:", text));
            let key = key.or_else(|| base64url(text.trim_end_matches('=')));
            let fingerprint = key.map(|key| sha256(&[&key])).or(prefixed_hex("sha256:", text));
            let bare = prefixed_hex("", &text.to_ascii_lowercase()).map(Pin::KeyOrFingerprint);
            let pin = fingerprint.map(Pin::Fingerprint).or(bare).ok_or_else(|| {
                Error::Usage(format!(
                    "cannot trust {text:?}: give an OCC public key (43 characters of base64url), \
                     a did:key, or a Tenbri fingerprint (sha256: and 64 hex digits)"
                ))
            })?;
            if !pins.contains(&pin) {
                pins.push(pin);
            }
        }
        Ok(Self { pins })
    }

    pub(crate) fn len(&self) -> usize {
        self.pins.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pins.is_empty()
    }

    pub(crate) fn includes(&self, key: &[u8; 32]) -> bool {
        self.pins.iter().any(|pin| match pin {
            Pin::KeyOrFingerprint(bytes) if bytes == key => true,
            Pin::KeyOrFingerprint(digest) | Pin::Fingerprint(digest) => *digest == sha256(&[key]),
        })
    }
}

/// A private Ed25519 key, wiped when dropped. It prints as its public DID.
#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    /// The key for 32 raw bytes, which is how toolprint and OCC keep theirs.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(seed))
    }

    /// A new key from the system's randomness.
    pub fn generate() -> Result<Self, Error> {
        Ok(Self::from_seed(&Zeroizing::new(random()?)))
    }

    /// The secret, for storing it.
    pub fn expose_seed(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The public key.
    pub fn public_key(&self) -> [u8; 32] {
        self.0.verifying_key().to_bytes()
    }

    /// The public key as a `did:key`.
    pub fn did(&self) -> String {
        did_key(&self.public_key())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SigningKey({})", self.did())
    }
}

/// Verifies signatures strictly, keeping recent keys because decoding one takes a square root.
#[derive(Default)]
pub(crate) struct Verifier {
    recent: Vec<VerifyingKey>,
}

impl Verifier {
    pub fn holds(&mut self, key: &[u8; 32], message: &[u8], signature: &[u8]) -> bool {
        let known = self.recent.iter().find(|known| known.as_bytes() == key).copied();
        let key = known.or_else(|| {
            let decoded = VerifyingKey::from_bytes(key).ok()?;
            self.recent.truncate(15);
            self.recent.insert(0, decoded);
            Some(decoded)
        });
        let signature = Signature::from_slice(signature).ok();
        key.zip(signature).is_some_and(|(key, sig)| key.verify_strict(message, &sig).is_ok())
    }
}

pub(crate) fn sha256(parts: &[&[u8]]) -> Digest {
    parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize().into()
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::System(format!("randomness ({error})")))?;
    Ok(bytes)
}

/// Decodes `prefix` followed by exactly `N` bytes of lowercase hex.
pub(crate) fn prefixed_hex<const N: usize>(prefix: &str, text: &str) -> Option<[u8; N]> {
    // A table, because the branches of a general decoder cost more than hashing the record.
    const NIBBLES: [u8; 256] = {
        let (mut table, mut nibble) = ([0xff; 256], 0);
        while nibble < 16 {
            table[b"0123456789abcdef"[nibble] as usize] = nibble as u8;
            nibble += 1;
        }
        table
    };
    let digits = text.strip_prefix(prefix).filter(|digits| digits.len() == 2 * N)?.as_bytes();
    let mut seen = 0;
    let bytes = std::array::from_fn(|at| {
        let [high, low] = [2 * at, 2 * at + 1].map(|at| NIBBLES[usize::from(digits[at])]);
        seen |= high | low;
        high << 4 | low
    });
    (seen < 16).then_some(bytes)
}

pub(crate) fn base64url<const N: usize>(text: &str) -> Option<[u8; N]> {
    URL_SAFE_NO_PAD.decode_to_vec(text).ok()?.try_into().ok()
}
