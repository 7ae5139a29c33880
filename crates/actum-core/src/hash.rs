//! Fixed-size byte strings, each with exactly one spelling.

use std::fmt;
use std::str::FromStr;

use base64_simd::{Out, STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::canonical::{Member, unquote};
use crate::{Malformed, Text};

macro_rules! fixed_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal, $encode:ident, $decode:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl FromStr for $name {
            type Err = Malformed;
            fn from_str(text: &str) -> Result<Self, Malformed> {
                $decode(text).map(Self).ok_or_else(|| concat!("expected ", $what).into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = Vec::new();
                $encode(&self.0, &mut text);
                f.pad(&String::from_utf8_lossy(&text))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Member for $name {
            fn read(raw: &str) -> Option<Self> {
                $decode(unquote(raw)?).map(Self)
            }
            fn write(&self, out: &mut Vec<u8>) {
                out.push(b'"');
                $encode(&self.0, out);
                out.push(b'"');
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Text::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

fixed_bytes! {
    /// A SHA-256 digest.
    Hash, 32, to_base64, from_base64, "32 bytes in base64"
}
fixed_bytes! {
    /// An Ed25519 public key.
    PublicKey, 32, to_base64, from_base64, "a 32-byte key in base64"
}
fixed_bytes! {
    /// An Ed25519 signature.
    Signature, 64, to_base64, from_base64, "a 64-byte signature in base64"
}
fixed_bytes! {
    /// What names a stream for ever: the hash of its first root key and its nonce.
    Fingerprint, 32, to_hex, from_hex, "a fingerprint: 64 hexadecimal digits"
}
fixed_bytes! {
    /// The random name by which a subject appears in a stream.
    Handle, 12, to_hex, from_hex, "a subject handle: 24 hexadecimal digits"
}

impl Hash {
    /// The digest of `parts`, joined.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }
}

impl PublicKey {
    /// Whether this key signed `message`, by the strict rules that allow no second signature.
    pub fn signed(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        ed25519_dalek::VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }
}

impl Fingerprint {
    /// The fingerprint of the stream begun with `root` and `nonce`.
    pub fn of(root: &PublicKey, nonce: &Hash) -> Self {
        Self(Hash::of(&[b"actum fingerprint\n", &root.0, &nonce.0]).0)
    }

    /// Reads a fingerprint as people paste it: in either case, with spaces or colons.
    pub fn from_typed(text: &str) -> Result<Self, Malformed> {
        let mut digits = text.to_ascii_lowercase();
        digits.retain(|c| !c.is_whitespace() && !matches!(c, ':' | '\u{feff}'));
        digits.parse()
    }

    /// The stream's C2SP origin, which is also the name of its signing keys.
    pub fn origin(&self) -> String {
        format!("actum/{self}")
    }
}

fn to_base64(bytes: &[u8], out: &mut Vec<u8>) {
    STANDARD.encode_append(bytes, out);
}

fn from_base64<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    if STANDARD.decoded_length(text.as_bytes()).ok()? != N {
        return None;
    }
    STANDARD.decode(text.as_bytes(), Out::from_slice(&mut bytes)).ok()?;
    Some(bytes)
}

fn to_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("two digits were reserved for each byte");
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.bytes().any(|digit| digit.is_ascii_uppercase())).then_some(bytes)
}
