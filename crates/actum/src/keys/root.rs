//! The root key, wherever it is kept.

use std::path::Path;

use actum_core::{PublicKey, Signature};

use super::token::{TokenKey, token_uri};
use super::{Role, Secret, Signer, StreamKeys};
use crate::{Code, Error, Result};

pub enum Root {
    Held(Signer),
    OnToken(TokenKey, PublicKey),
}

impl Root {
    /// A new root key: on the token, if `place` names one.
    pub fn make(place: Option<&Path>) -> Result<Self> {
        match place.and_then(token_uri).map(TokenKey::parse).transpose()? {
            Some(key) => key.public(true).map(|public| Self::OnToken(key, public)),
            None => Ok(Self::Held(Signer::new(Secret::random()))),
        }
    }

    /// The private half of `public`, from the `supplied` file or token, or else from `keys`.
    pub fn find(keys: &StreamKeys, public: &PublicKey, supplied: Option<&Path>) -> Result<Self> {
        let Some(uri) = supplied.and_then(token_uri) else {
            return keys.signer(Role::Root, public, supplied).map(Self::Held);
        };
        if let Ok(own) = keys.signer(Role::Root, public, None) {
            return Ok(Self::Held(own));
        }
        let key = TokenKey::parse(uri)?;
        if key.public(false)? != *public {
            let message =
                "the key on the token is not this stream's root key; check the URI's `object`";
            return Err(Error::new(Code::NoKey, message));
        }
        Ok(Self::OnToken(key, *public))
    }

    pub fn public(&self) -> PublicKey {
        match self {
            Self::Held(signer) => signer.public(),
            Self::OnToken(_, public) => *public,
        }
    }

    pub fn sign(&self, message: &str) -> Result<Signature> {
        match self {
            Self::Held(signer) => Ok(signer.sign(message)),
            Self::OnToken(key, public) => key.sign(public, message),
        }
    }
}
