//! Other products' evidence: VerityLedger logs and reports, OCC proof files, toolprint envelopes
//! and Tenbri streams.
//!
//! | To | Use |
//! |---|---|
//! | Tell whether a path is one of these | [`recognise`] |
//! | Check it | [`verify`] |
//! | Read its history in one shape | [`records`] |
//! | Write a file for its readers | [`VerityLedgerWriter`], [`OccWriter`] |
//! | Sign, countersign and verify receipts | [`toolprint`] |
//!
//! ```no_run
//! use actum_interop::{Options, Trust};
//!
//! let trust = Trust::parse(["0EqyMnQrtKs6E2i9RhXk5tAiSrcaAWuvhSCjMsl3hzc"])?;
//! let report = actum_interop::verify("proof.jsonl".as_ref(), &trust, &Options::default())?;
//! println!("{report}");
//! assert_eq!(report.verdict.exit_code(), 0);
//! # Ok::<(), actum_interop::Error>(())
//! ```
//!
//! Files are streamed and checked on every core. Memory grows only with a VerityLedger log's
//! sessions, and with a Tenbri stream's keys, checkpoints, approvals and open intents. A record
//! beyond [`MAX_RECORD_BYTES`] or [`MAX_DEPTH`] is refused. CRLF, blank lines and a byte-order mark
//! change no verdict.

mod error;
mod findings;
mod input;
mod json;
mod keys;
mod links;
mod occ;
mod recognise;
mod record;
mod report;
mod tenbri;
pub mod toolprint;
mod verify;
mod verityledger;

pub use error::Error;
pub use input::MAX_RECORD_BYTES;
pub use json::MAX_DEPTH;
pub use keys::{SigningKey, Trust};
pub use occ::OccWriter;
pub use recognise::{Format, recognise};
pub use record::{Kind, Record, Records, Status, records};
pub use report::{Problem, Report, Session, Verdict};
pub use verify::{Options, verify};
pub use verityledger::VerityLedgerWriter;
