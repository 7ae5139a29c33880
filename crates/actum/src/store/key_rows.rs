//! What a key store asks of its database. Everything in a row is already hashed or sealed.

use super::Address;
use crate::{Fingerprint, Result};

#[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "only the database reads tags"))]
pub struct KeyRow {
    /// No two of a stream's rows have the same.
    pub slot: Vec<u8>,
    /// The two tags that find a key. A document has neither.
    pub label: Option<Vec<u8>>,
    pub name: Option<Vec<u8>>,
    pub sealed: Vec<u8>,
}

/// One stream's rows. Each change is durable when it returns, and can be repeated.
pub trait KeyRows: Send + Sync {
    /// What is sealed in `slot`.
    fn get(&self, slot: &[u8]) -> Result<Option<Vec<u8>>>;

    /// The rows with any of these tags, in order of slot.
    fn find(&self, tags: &[Vec<u8>]) -> Result<Vec<KeyRow>>;

    /// Up to `count` keys whose slots come `after` this, in order.
    fn page(&self, after: &[u8], count: usize) -> Result<Vec<KeyRow>>;

    /// Adds those of `rows` whose slots are free.
    fn insert(&self, rows: &[KeyRow]) -> Result<()>;

    /// Changes what is sealed in `slot`, if that is still `old`.
    fn replace(&self, slot: &[u8], old: &[u8], new: &[u8]) -> Result<()>;

    /// Deletes exactly these rows, and not others that have since taken their slots.
    fn delete(&self, rows: &[KeyRow]) -> Result<()>;
}

#[cfg(feature = "postgres")]
pub fn key_rows(address: &Address, stream: &Fingerprint) -> Result<Box<dyn KeyRows>> {
    Ok(Box::new(super::postgres::Keys::new(address, stream)?))
}

#[cfg(not(feature = "postgres"))]
pub fn key_rows(address: &Address, _: &Fingerprint) -> Result<Box<dyn KeyRows>> {
    Err(crate::Error::bad_input(format!(
        "{address} needs the feature `postgres` of the actum crate"
    )))
}
