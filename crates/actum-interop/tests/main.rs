//! Tests through the public interface.
//!
//! `fixtures/` was written by the real packages, with the right verdicts in each `expected.json`.
//! The tests in `peers.rs` run those packages, and need `ACTUM_PEERS_PYTHON` to name a Python that
//! has the ones in `peers/requirements.txt`.

mod chains;
mod conformance;
mod expected;
mod history;
mod peers;
mod protocol;
mod recognition;
mod support;
mod tenbri;
mod tenbri_writer;
