//! The library, through its public interface.

mod common;
mod tampering;
