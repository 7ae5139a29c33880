//! Giving up on a question whose asker has gone.

use std::cell::RefCell;
use std::sync::Arc;

use crate::{Code, Error, Result};

thread_local! {
    static CURRENT: RefCell<Asker> = RefCell::default();
}

/// Whoever waits for an answer. By default they never go.
#[derive(Clone, Default)]
pub struct Asker(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Asker {
    /// One who has gone once `gone` says so. It is called for every decision, so it must be quick.
    pub fn until(gone: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(gone)))
    }

    /// Runs `work`. Every query, count, export or tail that it begins fails once this asker has
    /// gone, on whichever thread it is later read.
    pub fn asks<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Asker);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    pub(super) fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub(super) fn has_gone(&self) -> bool {
        self.0.as_ref().is_some_and(|gone| gone())
    }

    pub(super) fn still_waits(&self) -> Result<()> {
        match self.has_gone() {
            true => Err(Error::new(Code::Unavailable, "whoever asked has gone")),
            false => Ok(()),
        }
    }
}
