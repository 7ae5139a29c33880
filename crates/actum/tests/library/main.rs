//! The library, through its public interface.

mod approvals;
mod common;
mod crashes;
mod erasure;
mod forging;
mod keys;
mod recording;
mod rules;
mod tampering;
