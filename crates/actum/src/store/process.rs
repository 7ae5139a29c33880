//! State that a forked child must not share with its parent, such as connections and threads.

use std::sync::OnceLock;

/// One value for each process. A child leaves its parent's alone, with its locks in whatever state
/// they were, and hangs its own on the end of the chain.
pub struct PerProcess<T>(OnceLock<Box<Link<T>>>);

struct Link<T> {
    process: u32,
    value: T,
    next: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value, if it has made one.
    pub fn get(&self) -> Option<&T> {
        let link = self.0.get()?;
        if link.process == std::process::id() { Some(&link.value) } else { link.next.get() }
    }

    /// This process's value. Threads that race may each `make` one, and all but one are dropped:
    /// making it under a lock would hang a child that was forked meanwhile.
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let process = std::process::id();
        let link = match self.0.get() {
            Some(link) if link.process != process => return link.next.get_or_make(make),
            Some(link) => link,
            None => {
                let link = Box::new(Link { process, value: make()?, next: Self::new() });
                self.0.get_or_init(|| link)
            }
        };
        Ok(&link.value)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.0.get().is_some_and(|link| link.process != std::process::id()) {
            std::mem::forget(self.0.take());
        }
    }
}
