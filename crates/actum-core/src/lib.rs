//! Actum's stream format and everything behind the word "verified".
//!
//! This crate touches no disk, network, clock or random source: it is given bytes and told whom to
//! trust. `docs/format.md` specifies the same rules in prose.
//!
//! To audit the verifier, read [`entry`], [`tree`] and [`checkpoint`] for the pieces, then
//! [`verify`], [`keys`] and [`approvals`] for the checks. [`receipt`] applies them to one decision,
//! and [`audit`] to many. [`outside`] weighs what witnesses and timestamp authorities say.

pub mod approvals;
pub mod audit;
pub mod canonical;
pub mod checkpoint;
pub mod entry;
pub mod fields;
mod hash;
pub mod keys;
pub mod outside;
pub mod receipt;
mod time;
pub mod tree;
pub mod value;
pub mod verify;

pub use hash::{Fingerprint, Handle, Hash, PublicKey, Signature};
pub use time::Time;
pub use value::Value;

/// A string that needs no allocation up to 24 bytes, as most names and ids do not.
pub type Text = compact_str::CompactString;

/// The newest stream format that this release reads, and the one that it writes.
pub const FORMAT: u64 = 1;

/// Why some bytes are not what the format says they must be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl From<&str> for Malformed {
    fn from(cause: &str) -> Self {
        Self(cause.into())
    }
}
