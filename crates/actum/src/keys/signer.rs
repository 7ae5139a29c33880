//! Ed25519 private keys, and the one-line files that hold them.

use std::fmt;
use std::path::Path;

use actum_core::{PublicKey, Signature};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::Secret;
use crate::{Code, Error, Result, disk};

const PREFIX: &str = "ACTUM-SECRET-KEY-";

/// What a private key is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Root,
    Signing,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Signer {
    pub seed: Secret,
    pair: Ed25519KeyPair,
}

impl Signer {
    pub fn new(seed: Secret) -> Self {
        let pair =
            Ed25519KeyPair::from_seed_unchecked(seed.expose()).expect("any 32 bytes are a seed");
        Self { seed, pair }
    }

    /// The key in the file at `path`, if there is such a file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = disk::read_text(path)?.map(Zeroizing::new) else { return Ok(None) };
        let seed = text
            .trim_start_matches('\u{feff}')
            .trim()
            .strip_prefix(PREFIX)
            .and_then(Secret::decode);
        seed.map(|seed| Some(Self::new(seed))).ok_or_else(|| {
            let message = format!(
                "{} is not a key file, which is one line beginning {PREFIX}",
                path.display()
            );
            Error::new(Code::NoKey, message)
        })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let text = Zeroizing::new([PREFIX, &self.seed.encode(), "\n"].concat());
        disk::write_whole(path, text.as_bytes(), true)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    pub fn sign(&self, message: &str) -> Signature {
        let signature = self.pair.sign(message.as_bytes());
        Signature(signature.as_ref().try_into().expect("an Ed25519 signature has 64 bytes"))
    }
}
