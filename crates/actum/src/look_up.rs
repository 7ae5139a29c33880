//! Single look-ups that work wherever the stream is. For many in a local one, use [`Log::read`].

use std::collections::BTreeMap;

use actum_core::keys::Keys;
use actum_core::receipt::Receipt;

use crate::{Decision, Log, Pending, Ref, Result, SignedCheckpoint, Text};

impl Log {
    /// The newest signed checkpoint. A server's is checked against the keys that it presents.
    pub fn checkpoint(&self) -> Result<SignedCheckpoint> {
        match self.server()? {
            Some(server) => Ok(server.head()?.checkpoint),
            None => Ok(self.read()?.checkpoint()),
        }
    }

    /// The keys in force, and their history.
    pub fn keys(&self) -> Result<Keys> {
        match self.server()? {
            Some(server) => Ok(server.head()?.keys),
            None => Ok(self.read()?.keys().clone()),
        }
    }

    /// Each approver's name and OpenSSH public key.
    pub fn approvers(&self) -> Result<BTreeMap<Text, Text>> {
        match self.server()? {
            Some(server) => Ok(server.head()?.approvers),
            None => Ok(self.read()?.approvers().clone()),
        }
    }

    /// The decision that `name` names.
    pub fn decision(&self, name: &Ref) -> Result<Decision> {
        match self.server()? {
            Some(server) => server.decision(name),
            None => self.read()?.decision(name),
        }
    }

    /// As [`crate::Reader::receipt`]. A server's is checked before it is returned.
    pub fn receipt(&self, name: &Ref, reveal: &[impl AsRef<str>]) -> Result<Receipt> {
        match self.server()? {
            Some(server) => server.receipt(name, reveal),
            None => self.read()?.receipt(name, reveal),
        }
    }

    /// The requests that have not lapsed, been denied or been used, oldest first.
    pub fn pending(&self) -> Result<Vec<Pending>> {
        match self.server()? {
            Some(server) => server.pending(),
            None => self.read()?.pending(),
        }
    }

    /// The request that `name` names, if it can still be answered.
    pub fn request(&self, name: &Ref) -> Result<Pending> {
        match self.server()? {
            Some(server) => server.request(name),
            None => self.read()?.request(name),
        }
    }
}
