//! An Ed25519 key on a PKCS#11 token, named by an RFC 7512 URI.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use actum_core::{PublicKey, Signature};
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as Failure, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::types::AuthPin;
use zeroize::Zeroizing;

use crate::error::At;
use crate::{Code, Error, Result};

/// The object identifier of Ed25519, in DER.
const CURVE: [u8; 5] = [6, 3, 0x2b, 0x65, 0x70];

/// A module's state is the whole process's, so one use must end before the next begins.
static IN_USE: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub struct TokenKey {
    module: String,
    token: String,
    object: String,
    pin_file: Option<String>,
}

/// `place`, if it is a PKCS#11 URI rather than a file.
pub fn token_uri(place: &Path) -> Option<&str> {
    place.to_str().filter(|it| it.get(..7).is_some_and(|it| it.eq_ignore_ascii_case("pkcs11:")))
}

impl TokenKey {
    /// No error repeats the URI, since someone may have put a PIN in it.
    pub fn parse(uri: &str) -> Result<Self> {
        let bad = || {
            Error::bad_input(
                "a key on a token is pkcs11:token=LABEL;object=LABEL?module-path=LIBRARY, with its \
                 PIN in ACTUM_PKCS11_PIN or in a file named by &pin-source=FILE",
            )
        };
        let mut key = Self::default();
        for attribute in uri[7..].split([';', '?', '&']) {
            let (name, value) = attribute.split_once('=').ok_or_else(bad)?;
            let value = percent_encoding::percent_decode_str(value).decode_utf8();
            let value = value.map_err(|_| bad())?.into_owned();
            match name {
                "module-path" => key.module = value,
                "token" => key.token = value,
                "object" => key.object = value,
                "pin-source" => key.pin_file = Some(value.trim_start_matches("file:").into()),
                _ => return Err(bad()),
            }
        }
        let is_whole = [&key.module, &key.token, &key.object].iter().all(|it| !it.is_empty());
        is_whole.then_some(key).ok_or_else(bad)
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        let Self { object, token, .. } = self;
        Error::new(
            Code::NoKey,
            format!("cannot use the key {object:?} on the token {token:?}: {cause}"),
        )
    }

    fn pin(&self) -> Result<AuthPin> {
        let text = Zeroizing::new(match &self.pin_file {
            Some(file) => std::fs::read_to_string(file).at("read", file.as_ref())?,
            None => std::env::var("ACTUM_PKCS11_PIN").unwrap_or_default(),
        });
        // A token locks after a few wrong PINs, so an empty one is not tried.
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(self.unusable("set ACTUM_PKCS11_PIN, or add &pin-source=FILE to the URI")),
            pin => Ok(pin.into()),
        }
    }

    /// Logs in for `work` alone, so that nothing is left open for a forked child to inherit.
    fn with<T>(&self, writes: bool, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let (pin, failed) = (self.pin()?, |cause| self.unusable(cause));
        let _alone = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        let module = Pkcs11::new(&self.module)
            .map_err(|cause| self.unusable(format!("{cause}; check the URI's `module-path`")))?;
        let is_ours = match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK))
        {
            Err(Failure::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => false,
            other => other.map(|()| true).map_err(failed)?,
        };
        let result = self.log_in(&module, &pin, writes).and_then(|session| work(&session));
        if is_ours {
            module.finalize().map_err(failed)?;
        }
        result
    }

    fn log_in(&self, module: &Pkcs11, pin: &AuthPin, writes: bool) -> Result<Session> {
        let failed = |cause| self.unusable(cause);
        let mut slots = module.get_slots_with_token().map_err(failed)?;
        slots.retain(|slot| module.get_token_info(*slot).is_ok_and(|it| it.label() == self.token));
        let [slot] = slots[..] else {
            return Err(self.unusable(format!("{} tokens have that label", slots.len())));
        };
        let session =
            if writes { module.open_rw_session(slot) } else { module.open_ro_session(slot) };
        let session = session.map_err(failed)?;
        match session.login(UserType::User, Some(pin)) {
            Ok(()) | Err(Failure::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(session),
            Err(Failure::Pkcs11(RvError::PinIncorrect, _)) => {
                Err(self.unusable("the PIN is wrong, and more wrong ones may lock the token"))
            }
            Err(cause) => Err(failed(cause)),
        }
    }

    fn label(&self) -> Attribute {
        Attribute::Label(self.object.clone().into())
    }

    fn find(&self, session: &Session, class: ObjectClass) -> Result<ObjectHandle> {
        let wanted =
            [self.label(), Attribute::Class(class), Attribute::KeyType(KeyType::EC_EDWARDS)];
        match session.find_objects(&wanted).map_err(|cause| self.unusable(cause))?[..] {
            [handle] => Ok(handle),
            _ => Err(self.unusable("exactly one Ed25519 key pair must have that label")),
        }
    }

    /// The public half. With `create`, the token generates a pair if nothing has the label.
    pub fn public(&self, create: bool) -> Result<PublicKey> {
        let failed = |cause| self.unusable(cause);
        self.with(create, |session| {
            if create && session.find_objects(&[self.label()]).map_err(failed)?.is_empty() {
                use Attribute::{
                    EcParams, Extractable, Id, Private, Sensitive, Sign, Token, Verify,
                };
                let id = Id(rand::random::<[u8; 16]>().into());
                let public =
                    [self.label(), id.clone(), Token(true), Verify(true), EcParams(CURVE.into())];
                let private = [
                    self.label(),
                    id,
                    Token(true),
                    Private(true),
                    Sign(true),
                    Sensitive(true),
                    Extractable(false),
                ];
                session
                    .generate_key_pair(&Mechanism::EccEdwardsKeyPairGen, &public, &private)
                    .map_err(failed)?;
            }
            self.find(session, ObjectClass::PRIVATE_KEY)?;
            let handle = self.find(session, ObjectClass::PUBLIC_KEY)?;
            let point =
                session.get_attributes(handle, &[AttributeType::EcPoint]).map_err(failed)?;
            // The standard gives the bare key; some tokens wrap it in a DER octet string.
            let key = match &point[..] {
                [Attribute::EcPoint(point)] if matches!(point.len(), 32 | 34) => point.last_chunk(),
                _ => None,
            };
            key.map(|key| PublicKey(*key)).ok_or_else(|| self.unusable("it is not an Ed25519 key"))
        })
    }

    pub fn sign(&self, public: &PublicKey, message: &str) -> Result<Signature> {
        let signature = self.with(false, |session| {
            let mechanism = Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure));
            let key = self.find(session, ObjectClass::PRIVATE_KEY)?;
            session.sign(&mechanism, key, message.as_bytes()).map_err(|cause| self.unusable(cause))
        })?;
        let signature = signature.try_into().ok().map(Signature);
        let signature = signature.filter(|it| public.signed(message.as_bytes(), it));
        signature.ok_or_else(|| self.unusable("its signature does not fit its public key"))
    }
}
