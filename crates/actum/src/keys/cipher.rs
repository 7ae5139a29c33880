//! The encryption of bodies: AES-256-GCM, under a key that is used once.
//!
//! That key needs both the subject's secret and the month's, so destroying either erases the body.

use actum_core::entry::Header;
use actum_core::fields::{Fields, Seed};
use actum_core::{Fingerprint, Hash};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use base64_simd::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

const SALT: usize = 16;

/// Thirty-two secret bytes, wiped when dropped and never printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<[u8; 32]>);

impl Secret {
    pub fn random() -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *bytes).expect("the system has randomness");
        Self(bytes)
    }

    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn encode(&self) -> Zeroizing<String> {
        Zeroizing::new(STANDARD.encode_to_string(self.expose()))
    }

    pub fn decode(text: &str) -> Option<Self> {
        text.parse::<Hash>().ok().map(|bytes| Self(Zeroizing::new(bytes.0)))
    }

    /// HMAC-SHA-256 of `parts`, joined.
    pub fn mac(&self, parts: &[&[u8]]) -> Hash {
        let mut mac =
            Hmac::<sha2::Sha256>::new_from_slice(self.expose()).expect("any length of key will do");
        parts.iter().for_each(|part| mac.update(part));
        Hash(mac.finalize().into_bytes().into())
    }
}

impl From<Hash> for Secret {
    fn from(hash: Hash) -> Self {
        Self(Zeroizing::new(hash.0))
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.encode())
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(<&str>::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not a key"))
    }
}

/// The key, nonce and associated data of one body.
fn parameters(
    [subject, month]: [&Secret; 2],
    salt: &[u8],
    stream: &Fingerprint,
    seq: u64,
) -> (LessSafeKey, Nonce, Aad<[u8; 40]>) {
    let key = Zeroizing::new(subject.mac(&[month.expose(), salt]).0);
    let key = UnboundKey::new(&AES_256_GCM, &*key).expect("the key has 32 bytes");
    let mut place = [0; 40];
    place[..32].copy_from_slice(&stream.0);
    place[32..].copy_from_slice(&seq.to_be_bytes());
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]), Aad::from(place))
}

/// Appends the base64 of a body for entry `seq`. `salt` must be fresh and random.
pub fn encrypt(
    secrets: [&Secret; 2],
    (stream, seq): (&Fingerprint, u64),
    salt: [u8; SALT],
    (seed, fields): (&Seed, &Fields),
    out: &mut Vec<u8>,
) {
    let (key, nonce, place) = parameters(secrets, &salt, stream, seq);
    let mut body = [&salt[..], seed, fields.as_bytes(), &[0; 16]].concat();
    let (text, tag) = body[SALT..].split_last_chunk_mut::<16>().expect("room was left for the tag");
    let computed =
        key.seal_in_place_separate_tag(nonce, place, text).expect("a body is short enough for GCM");
    tag.copy_from_slice(computed.as_ref());
    STANDARD.encode_append(body, out);
}

/// Opens the body of the entry with this `header`; nothing if these are not its secrets.
pub fn decrypt(
    secrets: [&Secret; 2],
    stream: &Fingerprint,
    header: &Header,
    base64: &[u8],
) -> Option<(Seed, Fields)> {
    let mut body = STANDARD.decode_to_vec(base64).ok()?;
    let (salt, text) = body.split_at_mut_checked(SALT)?;
    let (key, nonce, place) = parameters(secrets, salt, stream, header.seq);
    let (seed, fields) = key.open_in_place(nonce, place, text).ok()?.split_first_chunk()?;
    let (seed, length) = (*seed, fields.len());
    body.drain(..SALT + seed.len());
    body.truncate(length);
    Some((seed, Fields::from_plaintext(body).ok()?))
}

fn wrapping(key: &Secret, salt: &[u8]) -> (LessSafeKey, Nonce) {
    let key = Zeroizing::new(key.mac(&[b"wrap\n", salt]).0);
    let key = UnboundKey::new(&AES_256_GCM, &*key).expect("the key has 32 bytes");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}

/// Seals `text` for a `slot` of a key store.
pub fn wrap(key: &Secret, slot: &[u8], text: &[u8]) -> Vec<u8> {
    let salt = Secret::random();
    let salt = &salt.expose()[..SALT];
    let ((key, nonce), mut sealed) = (wrapping(key, salt), [salt, text].concat());
    let tag = key.seal_in_place_separate_tag(nonce, Aad::from(slot), &mut sealed[SALT..]);
    sealed.extend_from_slice(tag.expect("a row is short enough for GCM").as_ref());
    sealed
}

/// Opens what [`wrap`] sealed; nothing if it was for another key or slot, or has been changed.
pub fn unwrap(key: &Secret, slot: &[u8], sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (salt, text) = sealed.split_at_checked(SALT)?;
    let ((key, nonce), mut text) = (wrapping(key, salt), Zeroizing::new(text.to_vec()));
    let length = key.open_in_place(nonce, Aad::from(slot), &mut text).ok()?.len();
    text.truncate(length);
    Some(text)
}
