//! A stream's part of a key store: rows in a database that several machines share.
//!
//! The database never has the wrapping key. Each row is sealed under it, and is found by keyed
//! hashes, so the database learns neither keys nor subjects' names, and cannot make up a token.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use actum_core::{Fingerprint, Hash};
use zeroize::Zeroizing;

use super::Secret;
use super::cipher::{unwrap, wrap};
use crate::store::{Address, KeyRow, KeyRows, key_rows};
use crate::{Code, Error, Options, Result, disk};

/// The slot of the row that shows which wrapping key the stream has.
const CLAIM: &[u8] = b"claim";

/// Where a key store is, and the file that holds its wrapping key.
#[derive(Debug, Clone)]
pub struct Settings(Address, PathBuf);

/// Nothing is read or contacted until it is needed.
#[derive(Clone)]
pub struct KeyStore {
    settings: Settings,
    stream: Fingerprint,
    opened: Arc<OnceLock<Opened>>,
}

struct Opened {
    rows: Box<dyn KeyRows>,
    /// The wrapping key, narrowed to this stream.
    key: Secret,
}

impl std::fmt::Debug for KeyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.settings.fmt(f)
    }
}

impl Settings {
    pub fn of(options: &Options) -> Result<Option<Self>> {
        let Some(url) = &options.key_store else { return Ok(None) };
        match (Address::parse(url)?.filter(|it| !it.is_bucket), &options.wrapping_key) {
            (Some(address), Some(file)) => Ok(Some(Self(address, file.clone()))),
            (None, _) => Err(Error::bad_input("ACTUM_KEY_STORE must be a postgres:// URL")),
            (_, None) => Err(Error::bad_input(
                "a key store needs ACTUM_WRAPPING_KEY, naming a file made by `openssl rand -hex 32`",
            )),
        }
    }

    pub fn store(&self, stream: &Fingerprint) -> KeyStore {
        KeyStore { settings: self.clone(), stream: *stream, opened: Arc::default() }
    }

    fn wrapping_key(&self) -> Result<Secret> {
        let text = disk::read_text(&self.1)?.map(Zeroizing::new);
        let text = text.as_deref().map_or("", |it| it.trim_start_matches('\u{feff}').trim());
        if text.len() < 32 {
            let message = format!(
                "{} does not hold a wrapping key, which is at least 32 random characters; check ACTUM_WRAPPING_KEY",
                self.1.display()
            );
            return Err(Error::new(Code::NoKey, message));
        }
        Ok(Hash::of(&[text.as_bytes()]).into())
    }
}

impl KeyStore {
    /// The same key store's part for another stream.
    pub fn of(&self, stream: &Fingerprint) -> Self {
        self.settings.store(stream)
    }

    /// Fails under the wrong wrapping key, which would otherwise just find nothing.
    fn opened(&self) -> Result<&Opened> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let key: Secret = self.settings.wrapping_key()?.mac(&[&self.stream.0]).into();
        let rows = key_rows(&self.settings.0, &self.stream)?;
        rows.get(CLAIM)?.map(|sealed| self.unwrap(&key, CLAIM, &sealed)).transpose()?;
        Ok(self.opened.get_or_init(|| Opened { rows, key }))
    }

    fn unwrap(&self, key: &Secret, slot: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        unwrap(key, slot, sealed).ok_or_else(|| {
            let (Settings(address, file), advice) =
                (&self.settings, "every machine needs the same ACTUM_WRAPPING_KEY");
            Error::new(
                Code::NoKey,
                format!("{} does not open the keys in {address}; {advice}", file.display()),
            )
        })
    }

    pub fn rows(&self) -> Result<&dyn KeyRows> {
        Ok(&*self.opened()?.rows)
    }

    /// What stands for `text`, among things of this `kind`, in the database.
    pub fn tag(&self, kind: &str, text: &[u8]) -> Result<Vec<u8>> {
        Ok(self.opened()?.key.mac(&[b"tag\n", kind.as_bytes(), b"\n", text]).0[..16].into())
    }

    pub fn seal(&self, slot: &[u8], text: &[u8]) -> Result<Vec<u8>> {
        Ok(wrap(&self.opened()?.key, slot, text))
    }

    pub fn open(&self, slot: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        self.unwrap(&self.opened()?.key, slot, sealed)
    }

    /// Whether a writer has begun to keep this stream's keys here.
    pub fn is_claimed(&self) -> Result<bool> {
        Ok(self.rows()?.get(CLAIM)?.is_some())
    }

    pub fn claim(&self) -> Result<()> {
        self.update(CLAIM, |old| Ok(old.is_none().then(Vec::new)))
    }

    /// The document in `slot`, if there is one.
    pub fn document(&self, slot: &[u8]) -> Result<Option<Zeroizing<Vec<u8>>>> {
        self.rows()?.get(slot)?.map(|sealed| self.open(slot, &sealed)).transpose()
    }

    /// Replaces a document with what `change` makes of it, until it asks for no change. So a change
    /// that another machine got ahead of is made again, and one that was made is seen to be.
    pub fn update(
        &self,
        slot: &[u8],
        mut change: impl FnMut(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        loop {
            let old = self.rows()?.get(slot)?;
            let text = old.as_ref().map(|sealed| self.open(slot, sealed)).transpose()?;
            let Some(new) = change(text.as_ref().map(|it| &it[..]))? else { return Ok(()) };
            let sealed = self.seal(slot, &new)?;
            match old {
                Some(old) => self.rows()?.replace(slot, &old, &sealed)?,
                None => self.rows()?.insert(&[KeyRow {
                    slot: slot.into(),
                    label: None,
                    name: None,
                    sealed,
                }])?,
            }
        }
    }
}
