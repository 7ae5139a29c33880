//! What stands in for `http` in a build without it, where no client can be made.

use std::time::Duration;

use super::{Connection, Failed, Reply};
use crate::{Error, Result};

pub enum Address {}

pub struct Http(Address);

impl Address {
    pub fn parse(_: &str, _: &Connection) -> Result<Self> {
        Err(Error::bad_input(
            "a stream behind a server needs the feature `remote` of the crate `actum`",
        ))
    }
}

impl Http {
    pub fn new(url: &str, connection: &Connection, _: Duration) -> Result<Self> {
        Address::parse(url, connection).map(Self)
    }

    pub(super) fn send(&self, _: &str, _: &str, _: &[u8]) -> Result<Reply, Failed> {
        match self.0 {}
    }
}

pub fn post(_: &str, _: &str, _: &[u8]) -> Result<(u16, Vec<u8>), String> {
    Err("reaching it needs the feature `remote` of the crate `actum`".into())
}
