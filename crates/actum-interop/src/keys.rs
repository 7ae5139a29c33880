//! Ed25519 keys, the ways these formats spell them, and which of them the verifier trusts.

use std::fmt;
use std::sync::LazyLock;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64_simd::URL_SAFE_NO_PAD;
use curve25519_dalek::constants::EIGHT_TORSION;
use ed25519_dalek::{Signer, VerifyingKey};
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

/// Verifies signatures strictly: neither the key nor `R` may be a point of small order.
///
/// Signatures are most of the cost of checking a file, and AWS-LC is the fastest at them. It leaves
/// small orders to its caller. Ruling one out for a key takes a square root, so keys are remembered.
#[derive(Default)]
pub(crate) struct Verifier {
    sound_keys: Vec<[u8; 32]>,
}

impl Verifier {
    pub fn holds(&mut self, key: &[u8; 32], message: &[u8], signature: &[u8]) -> bool {
        // `R` is compared as bytes with a computed point, so only its canonical spelling can pass.
        static SMALL_ORDER: LazyLock<[[u8; 32]; 8]> =
            LazyLock::new(|| EIGHT_TORSION.map(|point| point.compress().to_bytes()));
        if !self.sound_keys.contains(key) {
            if !VerifyingKey::from_bytes(key).is_ok_and(|key| !key.is_weak()) {
                return false;
            }
            self.sound_keys.truncate(63);
            self.sound_keys.insert(0, *key);
        }
        !SMALL_ORDER.iter().any(|point| signature.starts_with(point))
            && UnparsedPublicKey::new(&ED25519, key).verify(message, signature).is_ok()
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

#[cfg(test)]
mod tests {
    use curve25519_dalek::Scalar;
    use sha2::Sha512;

    use super::*;

    /// Both signatures satisfy the verification equation, so a lax verifier takes them.
    #[test]
    fn points_of_small_order_are_refused() {
        let identity = EIGHT_TORSION[0].compress().to_bytes();
        let key = SigningKey::from_seed(&[1; 32]);
        let challenge = Sha512::digest([&identity[..], &key.public_key(), b"m"].concat());
        let s = Scalar::from_bytes_mod_order_wide(&challenge.into()) * key.0.to_scalar();
        let weak_key = (identity, [key.public_key(), key.0.to_scalar().to_bytes()]);
        let weak_nonce = (key.public_key(), [identity, s.to_bytes()]);
        for (public, signature) in [weak_key, weak_nonce] {
            let signature = signature.as_flattened();
            assert!(UnparsedPublicKey::new(&ED25519, public).verify(b"m", signature).is_ok());
            assert!(!Verifier::default().holds(&public, b"m", signature));
        }
        assert!(Verifier::default().holds(&key.public_key(), b"m", &key.sign(b"m")));
    }
}
