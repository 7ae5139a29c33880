//! Room that every token draws on, and that no one token can take all of.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use actum::core::Hash;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Access, Failure};

pub struct Shares {
    what: &'static str,
    all: Arc<Semaphore>,
    each: usize,
    tokens: Mutex<HashMap<Hash, Arc<Semaphore>>>,
}

/// Some of the whole and as much of one token's part, which are given back when this is dropped.
pub struct Share([OwnedSemaphorePermit; 2]);

impl Shares {
    /// Room for `all` of `what`, of which a token may have `each`.
    pub fn new(what: &'static str, all: usize, each: usize) -> Self {
        Self { what, all: Arc::new(Semaphore::new(all)), each, tokens: Mutex::default() }
    }

    pub fn available_permits(&self) -> usize {
        self.all.available_permits()
    }

    pub fn take(&self, access: &Access, amount: usize) -> Result<Share, Failure> {
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        let own = tokens.entry(access.grant.sha256);
        self.draw(own.or_insert_with(|| Arc::new(Semaphore::new(self.each))), amount)
    }

    /// Makes `share` at least `amount`.
    pub fn grow(&self, share: &mut Share, amount: usize) -> Result<(), Failure> {
        let [own, all] = &mut share.0;
        if amount > own.num_permits() {
            let Share([more, as_much]) = self.draw(own.semaphore(), amount - own.num_permits())?;
            own.merge(more);
            all.merge(as_much);
        }
        Ok(())
    }

    fn draw(&self, own: &Arc<Semaphore>, amount: usize) -> Result<Share, Failure> {
        let draw = |from: &Arc<Semaphore>| {
            from.clone().try_acquire_many_owned(amount as u32).map_err(|_| Failure::busy(self.what))
        };
        Ok(Share([draw(own)?, draw(&self.all)?]))
    }
}
