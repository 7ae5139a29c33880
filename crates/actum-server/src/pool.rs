//! The threads that read. They are few and run at low priority, so that no query stalls a writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use actum::query::Asker;
use actum::{Code, Error, Result};
use tokio::sync::oneshot;

use crate::Failure;

/// How many jobs may wait for a thread.
const WAITING: usize = 256;

type Job = Box<dyn FnOnce() + Send>;

pub struct Pool(SyncSender<Job>);

impl Pool {
    pub fn new(name: &str, threads: usize) -> Result<Self> {
        let (send, jobs) = sync_channel::<Job>(WAITING);
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let jobs = jobs.clone();
            in_background(name, move || {
                let next = || jobs.lock().ok()?.recv().ok();
                while let Some(job) = next() {
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
        }
        Ok(Self(send))
    }

    /// Queues `job`, unless too many are waiting.
    pub fn start(&self, job: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
        self.0.try_send(Box::new(job)).map_err(|_| Failure::busy("reads"))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (done, result) = oneshot::channel();
        // This is dropped with the request, when its client goes.
        let waiting = Arc::new(());
        let watch = Arc::downgrade(&waiting);
        self.start(move || {
            if !done.is_closed() {
                let _ = done.send(Asker::until(move || watch.strong_count() == 0).asks(work));
            }
        })?;
        Ok(result.await.map_err(|_| panicked())??)
    }
}

pub fn panicked() -> Error {
    Error::new(Code::Unavailable, "the server panicked over this request; please report this")
}

/// Starts a thread that yields to the writers, as do any threads that it starts in turn.
pub fn in_background(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(|| {
        // Only Linux gives each thread a priority of its own.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        work();
    });
    started
        .map(drop)
        .map_err(|cause| Error::new(Code::Unavailable, format!("cannot start a thread: {cause}")))
}
