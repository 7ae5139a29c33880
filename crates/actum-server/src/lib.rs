//! Actum's server.
