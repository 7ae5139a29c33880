//! The toolprint protocol. Values, receipts and envelopes cross as JSON, and keys as bytes.

use std::path::PathBuf;
use std::time::Duration;

use actum::toolprint::{
    self, Checks, Envelope, Exchange, Hash, Plaintext, Receipt, Rejection, SigningKey, Status,
    Window,
};
use actum::{Error, Time};
use pyo3::prelude::*;

use crate::convert::OrRaise;

/// A call's name, arguments, response, and whether it failed.
type Seen = (String, String, String, bool);

/// What a resolver said of a DID and a key id.
type Resolved = (String, String, Vec<u8>);

#[pyclass(frozen, module = "actum._actum")]
pub struct Toolprint;

fn rejected<T>(py: Python<'_>, result: Result<T, Rejection>) -> PyResult<T> {
    result.or_else(|Rejection { reason, message }| {
        let error = py.import("actum.toolprint")?.call_method1("Rejected", (message, reason))?;
        Err(PyErr::from_value(error))
    })
}

fn raw(py: Python<'_>, key: &[u8]) -> PyResult<[u8; 32]> {
    key.try_into().map_err(|_| Error::bad_input("an Ed25519 key is 32 bytes")).or_raise(py)
}

fn private(py: Python<'_>, key: &[u8]) -> PyResult<SigningKey> {
    Ok(SigningKey::from_seed(&raw(py, key)?))
}

fn exchange((name, args, response, failed): &Seen) -> Exchange<'_> {
    Exchange { name, args, response, status: if *failed { Status::Error } else { Status::Ok } }
}

pub fn envelope(py: Python<'_>, json: &str) -> PyResult<Envelope> {
    rejected(py, Envelope::from_json(json))
}

#[pymethods]
impl Toolprint {
    #[staticmethod]
    fn canonical(py: Python<'_>, json: &str) -> PyResult<String> {
        rejected(py, toolprint::canonical(json))
    }

    #[staticmethod]
    fn hash(py: Python<'_>, json: &str) -> PyResult<String> {
        rejected(py, Hash::of(json).map(|hash| hash.to_string()))
    }

    #[staticmethod]
    fn create_key(py: Python<'_>, path: Option<PathBuf>) -> PyResult<Vec<u8>> {
        let key = path.map_or_else(|| Ok(SigningKey::generate()?), |it| toolprint::create_key(&it));
        Ok(key.or_raise(py)?.expose_seed().to_vec())
    }

    #[staticmethod]
    fn read_key(py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
        Ok(toolprint::read_key(&path).or_raise(py)?.expose_seed().to_vec())
    }

    #[staticmethod]
    fn public_key(py: Python<'_>, key: &[u8]) -> PyResult<Vec<u8>> {
        Ok(private(py, key)?.public_key().to_vec())
    }

    #[staticmethod]
    fn did_key(py: Python<'_>, public_key: &[u8]) -> PyResult<String> {
        Ok(toolprint::did_key(&raw(py, public_key)?))
    }

    #[staticmethod]
    fn parse_did_key(py: Python<'_>, did: &str) -> PyResult<Vec<u8>> {
        rejected(py, toolprint::parse_did_key(did).map(Vec::from))
    }

    #[staticmethod]
    fn sign_agent(py: Python<'_>, receipt: &str, key: &[u8]) -> PyResult<String> {
        let (receipt, key) = (rejected(py, Receipt::from_json(receipt))?, private(py, key)?);
        Ok(rejected(py, toolprint::sign_agent(&receipt, &key))?.to_json())
    }

    #[staticmethod]
    fn countersign_tool(py: Python<'_>, offer: &str, key: &[u8]) -> PyResult<String> {
        let signed = toolprint::countersign_tool(&envelope(py, offer)?, &private(py, key)?);
        Ok(rejected(py, signed)?.to_json())
    }

    #[staticmethod]
    fn offer(
        py: Python<'_>,
        seen: Seen,
        key: &[u8],
        tool: &str,
        parent: Option<&str>,
    ) -> PyResult<String> {
        Ok(exchange(&seen).offer(&private(py, key)?, tool, parent).or_raise(py)?.to_json())
    }

    #[staticmethod]
    fn countersign(
        py: Python<'_>,
        seen: Seen,
        offer: &str,
        key: &[u8],
        agent: Option<&str>,
    ) -> PyResult<String> {
        let signed = exchange(&seen).countersign(&envelope(py, offer)?, &private(py, key)?, agent);
        Ok(rejected(py, signed)?.to_json())
    }

    #[staticmethod]
    fn accept(py: Python<'_>, offer: &str, reply: &str) -> PyResult<String> {
        Ok(rejected(py, toolprint::accept(&envelope(py, offer)?, envelope(py, reply)?))?.to_json())
    }

    /// The receipt inside, unchecked, and the time that it claims in microseconds.
    #[staticmethod]
    fn receipt(py: Python<'_>, json: &str) -> PyResult<(String, i64)> {
        let receipt = rejected(py, envelope(py, json)?.unverified_receipt())?;
        Ok((receipt.to_json(), rejected(py, receipt.time())?.as_microsecond()))
    }

    #[staticmethod]
    fn chain(parent: &str, child: &str) -> bool {
        let both = Receipt::from_json(parent).ok().zip(Receipt::from_json(child).ok());
        both.is_some_and(|(parent, child)| toolprint::chain(&parent, &child))
    }

    /// Without `keys`, each is read from its DID. `window` is now and the skew, in microseconds.
    #[staticmethod]
    fn verify(
        py: Python<'_>,
        json: &str,
        keys: Option<Vec<Resolved>>,
        window: Option<(Option<i64>, u64)>,
        args: Option<String>,
        response: Option<String>,
    ) -> PyResult<String> {
        let resolved = |did: &str, key_id: &str, _| {
            let found = keys.iter().flatten().find(|it| it.0 == did && it.1 == key_id)?;
            <[u8; 32]>::try_from(&found.2[..]).ok()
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
        Ok(rejected(py, toolprint::verify(&envelope(py, json)?, &checks))?.receipt().to_json())
    }
}
