//! Verifies an envelope, in the specification's order, stopping at the first failure.

use std::time::Duration;

use jiff::Timestamp;

use super::{DidKeyResolver, Envelope, Hash, Receipt, Rejection, Resolver, countersign_tool};
use crate::SigningKey;
use crate::keys::Verifier;

/// What to check besides form and signatures. The default is the specification's: `did:key`, and
/// a receipt made within 24 hours of now.
#[derive(Clone)]
pub struct Checks<'a> {
    /// Finds each party's key.
    pub resolver: &'a dyn Resolver,
    /// When the receipt must be dated; `None` accepts any time.
    pub window: Option<Window>,
    /// The values that it must hash.
    pub plaintext: Plaintext,
}

/// The times within `max_skew` of `now`, either way and inclusive, to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The middle; `None` is the moment of checking.
    pub now: Option<Timestamp>,
    /// By default, 24 hours.
    pub max_skew: Duration,
}

/// A call's values as JSON text. One that is `None` is not checked; null is `Some("null")`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plaintext {
    /// The arguments.
    pub args: Option<String>,
    /// The response.
    pub response: Option<String>,
}

/// A receipt that two different keys have signed. Whose keys they are is for the caller to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    receipt: Receipt,
    keys: [[u8; 32]; 2],
}

/// Checks an envelope that both parties have signed.
pub fn verify(envelope: &Envelope, checks: &Checks) -> Result<Verified, Rejection> {
    checks.run(envelope, &mut Verifier::default())
}

/// Countersigns as a tool should: only if the finished envelope passes `checks`, so that it names
/// this tool's key and the agent's signature holds, and only for the call `name`.
///
/// Put the arguments that the tool received and the response that it gave in `checks.plaintext`;
/// both are required. The receipt's `status` is the caller's to compare.
pub fn check_and_countersign(
    envelope: &Envelope,
    key: &SigningKey,
    name: &str,
    checks: &Checks,
) -> Result<Envelope, Rejection> {
    let wrong_call = |message| Rejection::new("wrong_call", message);
    if checks.plaintext.args.is_none() || checks.plaintext.response.is_none() {
        return Err(wrong_call("give the call's arguments and response as the plaintext".into()));
    }
    let countersigned = countersign_tool(envelope, key)?;
    match verify(&countersigned, checks) {
        Ok(verified) if verified.receipt.name == name => Ok(countersigned),
        Ok(other) => {
            Err(wrong_call(format!("the receipt is for {:?}, not {name:?}", other.receipt.name)))
        }
        Err(rejection) if rejection.reason == "tool_signature" => {
            Err(wrong_call(format!("the receipt names a tool other than {}", key.did())))
        }
        Err(rejection) => Err(rejection),
    }
}

impl Checks<'_> {
    pub(super) fn run(
        &self,
        envelope: &Envelope,
        verifier: &mut Verifier,
    ) -> Result<Verified, Rejection> {
        envelope.expect_signatures(2)?;
        let signatures = &envelope.signatures;
        if signatures[0].keyid == signatures[1].keyid {
            return Err(Rejection::new("duplicate_keyid", "both signatures have the same keyid"));
        }
        let receipt = envelope.unverified_receipt()?;
        let roles = [
            ("agent", &receipt.agent, &signatures[0], "agent_signature"),
            ("tool", &receipt.tool, &signatures[1], "tool_signature"),
        ];
        if let Some((role, ..)) = roles.iter().find(|(_, party, sig, _)| party.key_id != sig.keyid)
        {
            let message = format!("the {role}'s signature does not carry the {role}'s key_id");
            return Err(Rejection::new("keyid", message));
        }
        let time = receipt.time()?;
        self.window.map_or(Ok(()), |window| window.admit(time))?;

        let (signed, mut keys) = (envelope.signed_bytes(), [[0; 32]; 2]);
        for ((role, party, signature, reason), key) in roles.into_iter().zip(&mut keys) {
            let unresolved =
                || Rejection::new("did", format!("no key is known for the {role}'s DID"));
            *key = self.resolver.resolve(&party.did, &party.key_id, time).ok_or_else(unresolved)?;
            if !verifier.holds(key, &signed, &signature.sig) {
                let message = format!("the {role}'s signature does not match the receipt");
                return Err(Rejection::new(reason, message));
            }
        }
        if keys[0] == keys[1] {
            return Err(Rejection::new(
                "same_key",
                "one key signed as both the agent and the tool",
            ));
        }

        let values = [
            ("args_hash", &self.plaintext.args, receipt.args_hash),
            ("response_hash", &self.plaintext.response, receipt.response_hash),
        ];
        for (field, value, signed) in values {
            if value.as_deref().map(Hash::of).transpose()?.is_some_and(|hash| hash != signed) {
                return Err(Rejection::new(
                    field,
                    format!("the value given does not match {field}"),
                ));
            }
        }
        Ok(Verified { receipt, keys })
    }
}

impl Default for Checks<'_> {
    fn default() -> Self {
        Self {
            resolver: &DidKeyResolver,
            window: Some(Window::default()),
            plaintext: Plaintext::default(),
        }
    }
}

impl Window {
    fn admit(self, time: Timestamp) -> Result<(), Rejection> {
        let now = self.now.unwrap_or_else(Timestamp::now);
        if now.duration_since(time).unsigned_abs().as_millis() <= self.max_skew.as_millis() {
            return Ok(());
        }
        let message = format!("the receipt is dated {time}, over {:?} from {now}", self.max_skew);
        Err(Rejection::new("timestamp", message))
    }
}

impl Default for Window {
    fn default() -> Self {
        Self { now: None, max_skew: Duration::from_secs(24 * 60 * 60) }
    }
}

impl Verified {
    /// What was signed.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// The key that signed as the agent.
    pub fn agent_key(&self) -> &[u8; 32] {
        &self.keys[0]
    }

    /// The key that signed as the tool.
    pub fn tool_key(&self) -> &[u8; 32] {
        &self.keys[1]
    }
}
