//! `did:key` for Ed25519, and the hook for finding keys another way.

use jiff::Timestamp;

use super::Rejection;

const PREFIX: &str = "did:key:z";
const ED25519_CODEC: [u8; 2] = [0xed, 0x01];

/// Finds the public key that a party signed with. Any closure of the same shape is one.
pub trait Resolver {
    /// The key that `did` called `key_id` at `time`, which is the receipt's own claim.
    fn resolve(&self, did: &str, key_id: &str, time: Timestamp) -> Option<[u8; 32]>;
}

impl<F: Fn(&str, &str, Timestamp) -> Option<[u8; 32]>> Resolver for F {
    fn resolve(&self, did: &str, key_id: &str, time: Timestamp) -> Option<[u8; 32]> {
        self(did, key_id, time)
    }
}

/// Reads the key out of the DID itself. That shows which key signed, not who holds it.
#[derive(Clone, Copy, Debug)]
pub struct DidKeyResolver;

impl Resolver for DidKeyResolver {
    fn resolve(&self, did: &str, _: &str, _: Timestamp) -> Option<[u8; 32]> {
        parse_did_key(did).ok()
    }
}

/// The DID of an Ed25519 public key.
pub fn did_key(public_key: &[u8; 32]) -> String {
    format!("{PREFIX}{}", bs58::encode([&ED25519_CODEC[..], public_key].concat()).into_string())
}

/// The Ed25519 public key in a DID.
pub fn parse_did_key(did: &str) -> Result<[u8; 32], Rejection> {
    // A fixed buffer also stops a long DID from costing quadratic time.
    let mut bytes = [0; 34];
    let length = did.strip_prefix(PREFIX).and_then(|text| bs58::decode(text).onto(&mut bytes).ok());
    match bytes {
        [a, b, key @ ..] if length == Some(34) && [a, b] == ED25519_CODEC => Ok(key),
        _ => Err(Rejection::new("did", "not an Ed25519 did:key, which starts did:key:z6Mk")),
    }
}

pub(super) fn is_did_key(did: &str) -> bool {
    let base58 =
        |byte: u8| byte.is_ascii_alphanumeric() && !matches!(byte, b'0' | b'O' | b'I' | b'l');
    did.strip_prefix(PREFIX).is_some_and(|text| !text.is_empty() && text.bytes().all(base58))
}
