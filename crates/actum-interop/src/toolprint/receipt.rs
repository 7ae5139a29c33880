//! The receipt, its schema, and the RFC 8785 form in which it and its values are hashed.

use std::fmt;
use std::str::FromStr;

use base64_simd::STANDARD;
use jiff::Timestamp;

use super::did::is_did_key;
use super::{PROTOCOL_VERSION, Rejection};
use crate::json::{self, Members, Style, Value};
use crate::keys::{Digest, prefixed_hex, random, sha256};
use crate::{Error, SigningKey};

/// What both parties sign. The fields are checked against the schema when it is read or signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// A lowercase, hyphenated UUID.
    pub id: String,
    /// The `id` of the receipt before it.
    pub parent: Option<String>,
    /// An RFC 3339 time. It is signed as spelt.
    pub ts: String,
    /// Who made the call.
    pub agent: Party,
    /// Who answered it.
    pub tool: Party,
    /// The name of the call.
    pub name: String,
    /// The hash of its arguments.
    pub args_hash: Hash,
    /// How it ended.
    pub status: Status,
    /// The hash of its response.
    pub response_hash: Hash,
    /// 32 bytes in base64.
    pub nonce: String,
}

/// An agent or a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Party {
    /// Its `did:key`.
    pub did: String,
    /// Its label for the key, which must differ from the other party's.
    pub key_id: String,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It returned.
    Ok,
    /// It failed.
    Error,
}

/// The SHA-256 of a value's canonical form, spelt `sha256:` and hex. It is unsalted, so a guess at
/// the value can be confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash(Digest);

impl Receipt {
    /// A receipt dated now, with a random id and nonce and no parent.
    pub fn new(
        agent: Party,
        tool: Party,
        name: impl Into<String>,
        args_hash: Hash,
        status: Status,
        response_hash: Hash,
    ) -> Result<Self, Error> {
        Ok(Self {
            id: uuid::Builder::from_random_bytes(random()?).into_uuid().to_string(),
            parent: None,
            ts: format!("{:.3}", Timestamp::now()),
            agent,
            tool,
            name: name.into(),
            args_hash,
            status,
            response_hash,
            nonce: STANDARD.encode_to_string(random::<32>()?),
        })
    }

    /// Reads a receipt in any JSON spelling.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, Rejection> {
        let value = json::parse(json.as_ref()).map_err(schema)?;
        Self::from_value(&value).map_err(schema)
    }

    /// The canonical form, which is the payload that is signed.
    pub fn to_json(&self) -> String {
        let status = if self.status == Status::Ok { "ok" } else { "error" };
        // These names are in canonical order, and strings are spelt alike in both styles.
        Value::object([
            ("agent", Some(self.agent.to_value())),
            ("call", pair(("args_hash", self.args_hash), ("name", &self.name))),
            ("id", Some(self.id.as_str().into())),
            ("nonce", Some(self.nonce.as_str().into())),
            ("parent", self.parent.as_deref().map(Value::from)),
            ("result", pair(("response_hash", self.response_hash), ("status", status))),
            ("tool", Some(self.tool.to_value())),
            ("ts", Some(self.ts.as_str().into())),
            ("v", Some(PROTOCOL_VERSION.into())),
        ])
        .to_portable()
    }

    /// The time it claims.
    pub fn time(&self) -> Result<Timestamp, Rejection> {
        parse_time(&self.ts).ok_or_else(|| schema("receipt.ts must be an RFC 3339 time"))
    }

    /// Reads a signed payload, which has only one valid spelling.
    pub(super) fn from_payload(payload: &[u8]) -> Result<Self, Rejection> {
        let value = json::parse(payload).map_err(schema)?;
        let receipt = Self::from_value(&value).map_err(schema)?;
        if !value.write(Style::Canonical).is_ok_and(|canonical| canonical == payload) {
            return Err(Rejection::new("not_canonical", "the payload is not in RFC 8785 form"));
        }
        Ok(receipt)
    }

    fn from_value(value: &Value) -> Result<Self, String> {
        let names = ["v", "id", "parent", "ts", "agent", "tool", "call", "result", "nonce"];
        let receipt = Members::of(value, "receipt", &names)?;
        receipt.one_of("v", &[PROTOCOL_VERSION])?;
        let call = receipt.object("call", &["name", "args_hash"])?;
        let result = receipt.object("result", &["status", "response_hash"])?;
        let uuid = |name| receipt.parsed(name, "a lowercase UUID", keep(is_uuid));
        let hash = |of: Members, name| of.parsed(name, "sha256: and hex", |text| text.parse().ok());
        let party = |role| -> Result<_, String> {
            let party = receipt.object(role, &["did", "key_id"])?;
            let did = party.parsed("did", "a did:key", keep(is_did_key))?;
            Ok(Party { did, key_id: party.text("key_id")?.to_owned() })
        };
        Ok(Self {
            id: uuid("id")?,
            parent: value.get("parent").map(|_| uuid("parent")).transpose()?,
            ts: receipt.parsed("ts", "an RFC 3339 time", keep(|ts| parse_time(ts).is_some()))?,
            agent: party("agent")?,
            tool: party("tool")?,
            name: call.text("name")?.to_owned(),
            args_hash: hash(call, "args_hash")?,
            status: match result.one_of("status", &["ok", "error"])? {
                "ok" => Status::Ok,
                _ => Status::Error,
            },
            response_hash: hash(result, "response_hash")?,
            nonce: receipt.parsed("nonce", "32 bytes in base64", keep(is_nonce))?,
        })
    }
}

/// Whether `child` names `parent`. The link is only an id: it says nothing of either's signatures,
/// and holds for any receipt that has the parent's id.
pub fn chain(parent: &Receipt, child: &Receipt) -> bool {
    child.parent.as_ref() == Some(&parent.id)
}

/// The RFC 8785 form of some JSON text. Integers are rounded to doubles, so two beyond 2^53 can
/// share a form; NaN, infinities and lone surrogates have none.
pub fn canonical(json: &str) -> Result<String, Rejection> {
    let value = json::parse(json.as_bytes()).map_err(|error| Rejection::new("value", error))?;
    let bytes = value.write(Style::Canonical).map_err(|error| Rejection::new("value", error))?;
    Ok(String::from_utf8(bytes).expect("the canonical form is UTF-8"))
}

impl Party {
    /// The party that holds `key`.
    pub fn of(key: &SigningKey, key_id: impl Into<String>) -> Self {
        Self { did: key.did(), key_id: key_id.into() }
    }

    fn to_value(&self) -> Value<'_> {
        Value::object([
            ("did", Some(self.did.as_str().into())),
            ("key_id", Some(self.key_id.as_str().into())),
        ])
    }
}

impl Hash {
    /// Hashes the value that some JSON text spells.
    pub fn of(json: &str) -> Result<Self, Rejection> {
        Ok(Self(sha256(&[canonical(json)?.as_bytes()])))
    }
}

impl FromStr for Hash {
    type Err = Rejection;

    fn from_str(text: &str) -> Result<Self, Rejection> {
        let digest = prefixed_hex("sha256:", text);
        digest.map(Self).ok_or_else(|| schema("a hash is sha256: and 64 lowercase hex digits"))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

fn pair<'a>(hash: (&'a str, Hash), text: (&'a str, &'a str)) -> Option<Value<'a>> {
    Some(Value::object([(hash.0, Some(hash.1.to_string().into())), (text.0, Some(text.1.into()))]))
}

fn schema(message: impl ToString) -> Rejection {
    Rejection::new("receipt_schema", message)
}

fn keep(valid: impl Fn(&str) -> bool) -> impl Fn(&str) -> Option<String> {
    move |text| valid(text).then(|| text.to_owned())
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.bytes().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        })
}

fn is_nonce(text: &str) -> bool {
    let base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    text.strip_suffix('=').is_some_and(|digits| digits.len() == 43 && digits.bytes().all(base64))
}

/// `jiff` reads far more than RFC 3339 and at most nine digits of a fraction, so the shape is
/// checked here and the calendar there.
fn parse_time(text: &str) -> Option<Timestamp> {
    let (seconds, rest) = text.split_at_checked(19)?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let digits = fraction.strip_prefix('.').filter(|digits| !digits.is_empty());
    let shaped = json::has_shape(seconds, "0000-00-00T00:00:00")
        && (fraction.is_empty() || digits?.bytes().all(|byte| byte.is_ascii_digit()))
        && (zone == "Z" || json::has_shape(zone, "+00:00") || json::has_shape(zone, "-00:00"));
    shaped.then(|| [seconds, &fraction[..fraction.len().min(10)], zone].concat().parse().ok())?
}
