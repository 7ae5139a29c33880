//! The `actum` command.
