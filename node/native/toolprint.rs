//! The toolprint protocol. Values, receipts and envelopes cross as JSON text inside the request.

use std::path::PathBuf;
use std::time::Duration;

use actum::Time;
use actum::toolprint::{
    self, Checks, Envelope, Exchange, Hash, Plaintext, Receipt, Rejection, SigningKey, Status,
    Window,
};
use actum_binding::{from_json, to_json};
use serde::Deserialize;
use serde_json::json;

use crate::{Exports, Result, Thrown};

type Key = [u8; 32];

/// A call's name, arguments, response, and whether it failed.
type Seen = (String, String, String, bool);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Canonical(String),
    Hash(String),
    CreateKey(Option<PathBuf>),
    ReadKey(PathBuf),
    PublicKey(Key),
    DidKey(Key),
    ParseDidKey(String),
    SignAgent(String, Key),
    CountersignTool(String, Key),
    Offer {
        seen: Seen,
        key: Key,
        tool: String,
        parent: Option<String>,
    },
    Countersign {
        seen: Seen,
        key: Key,
        offer: String,
        agent: Option<String>,
    },
    Accept(String, String),
    /// The receipt inside, unchecked.
    Receipt(String),
    /// The time that it claims, in milliseconds.
    Time(String),
    Chain(String, String),
    Verify {
        envelope: String,
        /// What a resolver said of each DID and key id. Without them, each is read from its DID.
        keys: Option<Vec<(String, String, Key)>>,
        /// Now and the skew, in microseconds.
        window: Option<(Option<i64>, u64)>,
        args: Option<String>,
        response: Option<String>,
    },
}

impl From<Rejection> for Thrown {
    fn from(Rejection { reason, message }: Rejection) -> Self {
        let (message, reason) = (json!(message), json!(reason));
        let fault = format!(r#"{{"code":"bad_input","message":{message},"reason":{reason}}}"#);
        Self(napi::Error::from_reason(fault))
    }
}

fn exchange((name, args, response, failed): &Seen) -> Exchange<'_> {
    Exchange { name, args, response, status: if *failed { Status::Error } else { Status::Ok } }
}

fn seed(key: &SigningKey) -> Result<String> {
    Ok(to_json(&key.expose_seed().to_vec())?)
}

impl Request {
    fn answer(self) -> Result<String> {
        let (envelope, private) = (|json: String| Envelope::from_json(json), SigningKey::from_seed);
        Ok(match self {
            Self::Canonical(json) => to_json(&toolprint::canonical(&json)?)?,
            Self::Hash(json) => to_json(&Hash::of(&json)?.to_string())?,
            Self::CreateKey(Some(path)) => seed(&toolprint::create_key(&path)?)?,
            Self::CreateKey(None) => seed(&SigningKey::generate().map_err(actum::Error::from)?)?,
            Self::ReadKey(path) => seed(&toolprint::read_key(&path)?)?,
            Self::PublicKey(key) => to_json(&private(&key).public_key().to_vec())?,
            Self::DidKey(public_key) => to_json(&toolprint::did_key(&public_key))?,
            Self::ParseDidKey(did) => to_json(&toolprint::parse_did_key(&did)?)?,
            Self::SignAgent(receipt, key) => {
                toolprint::sign_agent(&Receipt::from_json(&receipt)?, &private(&key))?.to_json()
            }
            Self::CountersignTool(offer, key) => {
                toolprint::countersign_tool(&envelope(offer)?, &private(&key))?.to_json()
            }
            Self::Offer { seen, key, tool, parent } => {
                exchange(&seen).offer(&private(&key), &tool, parent.as_deref())?.to_json()
            }
            Self::Countersign { seen, key, offer, agent } => exchange(&seen)
                .countersign(&envelope(offer)?, &private(&key), agent.as_deref())?
                .to_json(),
            Self::Accept(offer, reply) => {
                toolprint::accept(&envelope(offer)?, envelope(reply)?)?.to_json()
            }
            Self::Receipt(json) => envelope(json)?.unverified_receipt()?.to_json(),
            Self::Time(json) => {
                envelope(json)?.unverified_receipt()?.time()?.as_millisecond().to_string()
            }
            Self::Chain(parent, child) => {
                let both = Receipt::from_json(&parent).ok().zip(Receipt::from_json(&child).ok());
                both.is_some_and(|(parent, child)| toolprint::chain(&parent, &child)).to_string()
            }
            Self::Verify { envelope: json, keys, window, args, response } => {
                let resolved = |did: &str, key_id: &str, _| {
                    Some(keys.iter().flatten().find(|it| it.0 == did && it.1 == key_id)?.2)
                };
                let window = window.map(|(now, skew)| Window {
                    now: now.map(|micros| Time::from_micros(micros).timestamp()),
                    max_skew: Duration::from_micros(skew),
                });
                let mut checks =
                    Checks { window, plaintext: Plaintext { args, response }, ..Checks::default() };
                if keys.is_some() {
                    checks.resolver = &resolved;
                }
                toolprint::verify(&envelope(json)?, &checks)?.receipt().to_json()
            }
        })
    }
}

pub fn export(module: &mut Exports<'_>) -> napi::Result<()> {
    module.add("toolprint", |_, mut args| from_json::<Request>(&args.text()?)?.answer())
}
