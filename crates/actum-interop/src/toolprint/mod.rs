//! The toolprint protocol (`tp/0.1`): a receipt for one call that both the agent and the tool sign.
//!
//! ```
//! use actum_interop::SigningKey;
//! use actum_interop::toolprint::{self, Checks, Hash, Party, Plaintext, Receipt, Status};
//!
//! let (agent, tool) = (SigningKey::generate()?, SigningKey::generate()?);
//! let (args, response) = (r#"{"room": "R-204"}"#, r#"{"booked": true}"#);
//! let receipt = Receipt::new(
//!     Party::of(&agent, "front-desk"),
//!     Party::of(&tool, "bookings"),
//!     "book_room",
//!     Hash::of(args)?,
//!     Status::Ok,
//!     Hash::of(response)?,
//! )?;
//! let offered = toolprint::sign_agent(&receipt, &agent)?;
//!
//! // The tool signs only what it saw.
//! let plaintext = Plaintext { args: Some(args.into()), response: Some(response.into()) };
//! let checks = Checks { plaintext, ..Checks::default() };
//! let envelope = toolprint::check_and_countersign(&offered, &tool, "book_room", &checks)?;
//!
//! let verified = toolprint::verify(&envelope, &checks)?;
//! assert_eq!(*verified.tool_key(), tool.public_key());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Values are passed as JSON text. Where the Python and TypeScript references disagree, the
//! stricter one is followed: impossible dates, times without seconds, lone surrogates and base64
//! with spare bits set are all refused. So is one key in both roles, which the specification
//! forbids and both references accept.

mod did;
mod envelope;
pub(crate) mod file;
mod receipt;
mod verify;

pub use did::{DidKeyResolver, Resolver, did_key, parse_did_key};
pub use envelope::{Envelope, Signature, countersign_tool, sign_agent};
pub use receipt::{Hash, Party, Receipt, Status, canonical, chain};
pub use verify::{Checks, Plaintext, Verified, Window, check_and_countersign, verify};

/// The `v` of every receipt.
pub const PROTOCOL_VERSION: &str = "tp/0.1";

/// The `payloadType` of every envelope.
pub const PAYLOAD_TYPE: &str = "application/vnd.agent-toolprint+json";

/// Why a receipt, an envelope or a value was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    /// A stable code. In the order of checking: `malformed`, `envelope_schema`, `base64`,
    /// `signature_count`, `duplicate_keyid`, `receipt_schema`, `not_canonical`, `keyid`,
    /// `timestamp`, `did`, `agent_signature`, `tool_signature`, `same_key`, `args_hash`,
    /// `response_hash`. Also `value` for JSON with no canonical form, and `wrong_call` for a
    /// receipt that a tool will not countersign.
    pub reason: &'static str,
    /// The same for people.
    pub message: String,
}

impl Rejection {
    fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}
