//! The DSSE envelope that carries a receipt and its signatures.

use base64_simd::STANDARD;

use super::{PAYLOAD_TYPE, Party, Receipt, Rejection};
use crate::SigningKey;
use crate::json::{self, Members, Value};

/// A receipt and its signatures, none of which has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The canonical receipt, decoded from base64.
    pub payload: Vec<u8>,
    /// The agent's signature, then the tool's.
    pub signatures: Vec<Signature>,
}

/// One party's signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The party's `key_id`.
    pub keyid: String,
    /// The Ed25519 signature, decoded from base64.
    pub sig: Vec<u8>,
}

/// Signs a receipt as its agent. The key is not compared with the DID, since a custom resolver may
/// map one to the other.
pub fn sign_agent(receipt: &Receipt, key: &SigningKey) -> Result<Envelope, Rejection> {
    let payload = receipt.to_json().into_bytes();
    Receipt::from_payload(&payload)?;
    Ok(Envelope { payload, signatures: Vec::new() }.signed(&receipt.agent, key))
}

/// Adds the tool's signature, checking only the receipt's form, as the reference does. A tool that
/// did not build the receipt itself wants [`check_and_countersign`](super::check_and_countersign).
pub fn countersign_tool(envelope: &Envelope, key: &SigningKey) -> Result<Envelope, Rejection> {
    envelope.expect_signatures(1)?;
    Ok(envelope.clone().signed(&envelope.unverified_receipt()?.tool, key))
}

impl Envelope {
    /// Reads an envelope and checks its schema.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, Rejection> {
        let value =
            json::parse(json.as_ref()).map_err(|error| Rejection::new("malformed", error))?;
        Self::from_value(&value)
    }

    /// One line of JSON, with the members in the reference's order.
    pub fn to_json(&self) -> String {
        let signatures = self.signatures.iter().map(|signature| {
            Value::object([
                ("keyid", Some(signature.keyid.as_str().into())),
                ("sig", Some(STANDARD.encode_to_string(&signature.sig).into())),
            ])
        });
        Value::object([
            ("payloadType", Some(PAYLOAD_TYPE.into())),
            ("payload", Some(STANDARD.encode_to_string(&self.payload).into())),
            ("signatures", Some(Value::Array(signatures.collect()))),
        ])
        .to_portable()
    }

    /// The receipt inside, whoever may have written it.
    pub fn unverified_receipt(&self) -> Result<Receipt, Rejection> {
        Receipt::from_payload(&self.payload)
    }

    /// The bytes that both parties sign: DSSE's pre-authentication encoding of the payload.
    pub fn signed_bytes(&self) -> Vec<u8> {
        let header =
            format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), self.payload.len());
        [header.as_bytes(), &self.payload].concat()
    }

    pub(super) fn from_value(value: &Value) -> Result<Self, Rejection> {
        let schema = |message| Rejection::new("envelope_schema", message);
        let decode = |of: Members, name| {
            let text = of.parsed(name, "a string", Some).map_err(schema)?;
            let invalid =
                |_| Rejection::new("base64", format!("`{name}` is not exact, padded base64"));
            STANDARD.decode_to_vec(text).map_err(invalid)
        };
        let signature = |value| {
            let signature = Members::of(value, "signature", &["keyid", "sig"]).map_err(schema)?;
            let keyid = signature.text("keyid").map_err(schema)?.to_owned();
            Ok(Signature { keyid, sig: decode(signature, "sig")? })
        };
        let names = ["payloadType", "payload", "signatures"];
        let envelope = Members::of(value, "envelope", &names).map_err(schema)?;
        envelope.one_of("payloadType", &[PAYLOAD_TYPE]).map_err(schema)?;
        let signatures = envelope.array("signatures").map_err(schema)?;
        if !(1..=2).contains(&signatures.len()) {
            return Err(schema("an envelope has one or two signatures".into()));
        }
        Ok(Self {
            payload: decode(envelope, "payload")?,
            signatures: signatures.iter().map(signature).collect::<Result<_, Rejection>>()?,
        })
    }

    pub(super) fn expect_signatures(&self, expected: usize) -> Result<(), Rejection> {
        let found = self.signatures.len();
        let needed = if expected == 1 { "only the agent's" } else { "the agent's and the tool's" };
        let message = || format!("expected {needed} signature, but the envelope has {found}");
        if found == expected { Ok(()) } else { Err(Rejection::new("signature_count", message())) }
    }

    fn signed(mut self, party: &Party, key: &SigningKey) -> Self {
        let sig = key.sign(&self.signed_bytes()).to_vec();
        self.signatures.push(Signature { keyid: party.key_id.clone(), sig });
        self
    }
}
