//! OCC proofs to and from [`Record`]s.

use std::io::Write;

use base64_simd::URL_SAFE_NO_PAD;

use super::VERSION;
use crate::json::{self, Style, Value};
use crate::keys::{Digest, sha256};
use crate::record::{content_id, details};
use crate::{Error, Kind, Record, SigningKey, Status};

/// Writes a chain of OCC proofs. The same records and key give the same bytes.
///
/// A refused call becomes a `tool-denial`, and any other a `tool-call` with the hashes of its
/// arguments and result. The id, session, agent, policy and exact status go under `actum` in
/// `metadata`. OCC's hashes are unsalted, so whoever holds the file can confirm a guess at a value.
pub struct OccWriter<W: Write> {
    out: W,
    key: SigningKey,
    head: Option<Digest>,
}

impl<W: Write> OccWriter<W> {
    /// Starts a new chain. Each proof is one write, so give it a buffered `out`.
    pub fn new(out: W, key: SigningKey) -> Self {
        Self { out, key, head: None }
    }

    /// The public key as OCC spells it, which a reader should pin.
    pub fn signer(&self) -> String {
        URL_SAFE_NO_PAD.encode_to_string(self.key.public_key())
    }

    /// Appends a record, and says whether it did: OCC has a place only for calls and outcomes.
    pub fn write(&mut self, record: &Record) -> Result<bool, Error> {
        if !matches!(record.kind, Kind::Call | Kind::Outcome) {
            return Ok(false);
        }
        let time = record.time.unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S.000Z");
        let session = [("session", record.session.as_deref().map(Value::from))];
        let context = Value::object(record.context().into_iter().chain(session));
        let mut proof = Value::object([
            ("version", Some(VERSION.into())),
            ("timestamp", Some(time.to_string().into())),
            ("signer", Some(self.signer().into())),
            ("payload", Some(payload(record)?)),
            ("prev", Some(self.head.map_or(Value::Null, |hash| hex::encode(hash).into()))),
            ("metadata", Some(Value::object([("actum", Some(context))]))),
        ]);
        let signature = self.key.sign(&signed_form(record, "proof", &proof)?);
        proof.push("signature", URL_SAFE_NO_PAD.encode_to_string(signature).into());
        let hash = sha256(&[&signed_form(record, "proof", &proof)?]);
        let mut line = proof.to_ascii(Style::Stored);
        line.push(b'\n');
        self.out.write_all(&line).map_err(Error::Write)?;
        self.head = Some(hash);
        Ok(true)
    }

    /// Flushes the file and gives back its destination.
    pub fn finish(mut self) -> Result<W, Error> {
        self.out.flush().map_err(Error::Write).map(|()| self.out)
    }
}

fn payload(record: &Record) -> Result<Value<'_>, Error> {
    let tool = ("tool", Some(record.action.as_deref().unwrap_or("unknown").into()));
    if record.status == Some(Status::Refused) {
        let error = Value::object([("error", record.value("error", &record.error)?)]);
        return Ok(Value::object([
            ("type", Some("tool-denial".into())),
            tool,
            ("denied", Some(Value::Bool(true))),
            ("reason", Some(error.label("error").unwrap_or("refused".into()).into())),
        ]));
    }
    let details = record.value("details", &record.details)?.unwrap_or(Value::Null);
    let hash = |name, field, text| -> Result<_, Error> {
        let digest = match (record.value(field, text)?, details.get(name)) {
            // A record that came from OCC has only the hash.
            (None, Some(hash)) => return Ok((name, Some(hash.clone()))),
            // OCC hashes a missing value as no bytes at all.
            (None | Some(Value::Null), _) => sha256(&[]),
            (Some(value), _) => sha256(&[&signed_form(record, field, &value)?]),
        };
        Ok((name, Some(hex::encode(digest).into())))
    };
    Ok(Value::object([
        ("type", Some("tool-call".into())),
        tool,
        hash("inputHash", "args", &record.args)?,
        hash("outputHash", "result", &record.result)?,
    ]))
}

fn signed_form(record: &Record, field: &str, value: &Value) -> Result<Vec<u8>, Error> {
    value.write(Style::PythonUtf8).map_err(|error| record.unexportable(field, error))
}

pub(crate) fn record(line: &[u8]) -> Option<Record> {
    let mut proof = json::parse(line).ok()?;
    let id = content_id("occ", &proof.to_ascii(Style::PythonAscii));
    let mut payload = proof.remove("payload")?;
    let metadata = proof.remove("metadata");
    let context =
        metadata.as_ref().and_then(|metadata| metadata.get("actum")).unwrap_or(&Value::Null);
    let policy = proof.get("policy").and_then(|policy| {
        let digest = policy.str("digestB64").and_then(|digest| digest.get(..12))?;
        Some(format!("{}@{digest}", policy.label("name").unwrap_or("policy".into())))
    });
    let mut record = Record {
        id,
        time: proof.str("timestamp").and_then(|time| time.parse().ok()),
        session: context.label("session"),
        agent: context.label("agent").or(proof.label("signer")),
        action: payload.label("tool"),
        policy: policy.or(context.label("policy")),
        ..Record::default()
    };
    match payload.str("type")? {
        "tool-call" => {
            // The client wrapper signs the model's request, and never sees whether the tool ran.
            let source = metadata.as_ref().and_then(|metadata| metadata.str("source"));
            let seen = if source == Some("anthropic-messages-create") {
                Status::Unknown
            } else {
                Status::Ok
            };
            record.status = context.str("status").and_then(Status::from_name).or(Some(seen));
        }
        "tool-denial" => {
            record.status = Some(Status::Refused);
            record.error = payload.remove("reason").map(|reason| reason.to_portable());
        }
        other => (record.kind, record.action) = (Kind::Note, Some(other.to_owned())),
    }
    ["type", "tool", "denied"].iter().for_each(|name| drop(payload.remove(name)));
    if let Some(metadata) = metadata {
        payload.push("metadata", metadata);
    }
    Some(Record { details: details(&payload), ..record })
}
