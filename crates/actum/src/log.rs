//! The handle that everything else hangs on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::draft::prepare::prepare;
use crate::rules::Rules;
use crate::store::Folder;
use crate::writer::{Commit, Job, Queue};
use crate::{Ack, Appended, Code, Draft, Error, Fingerprint, Options, Result, catalog};

/// One stream. Clones share their commits, and any number of handles, threads and processes may
/// write at once. A forked child can go on using its parent's.
#[derive(Clone)]
pub struct Log(Arc<Inner>);

struct Inner {
    options: Arc<Options>,
    queue: Arc<Queue>,
    closed: AtomicBool,
}

/// Drafts that are ready for the writer, up to the first that could not be made so.
pub(crate) struct Batch {
    job: Job,
    error: Option<Error>,
}

impl std::fmt::Debug for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Log").field(&self.0.options.location).finish()
    }
}

impl Log {
    pub(crate) fn new(options: Options) -> Self {
        let options = Arc::new(options);
        Self(Arc::new(Inner {
            queue: Queue::new(options.clone()),
            options,
            closed: AtomicBool::new(false),
        }))
    }

    /// Opens the stream at `location`, with the default [`Options`]. The first write creates it.
    pub fn open(location: impl Into<std::path::PathBuf>) -> Result<Self> {
        Options::at(location).open()
    }

    /// The options in use, with every path absolute.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// Creates the stream and its keys if there is none, and checks that it can be written.
    pub fn init(&self) -> Result<Fingerprint> {
        self.transact(true, |commit| {
            commit.sync = true;
            Ok(commit.tail.catalog.head.keys.fingerprint)
        })
    }

    /// The stream's fingerprint. Where this machine made the stream, one that has since been put in
    /// its place is an error: its fingerprint must not be passed on to an auditor.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let folder = self.folder();
        let (view, ()) = folder.view_with(|view| crate::read::require_stream(&folder, view))?;
        let found = catalog::genesis(&view)?.0.keys;
        crate::keys::Keyring::new(self.options())?
            .check_pinned(&folder, &found)
            .map(|_| found.fingerprint)
    }

    /// The rules in force, if there are any.
    pub fn rules(&self) -> Result<Option<Arc<Rules>>> {
        self.queue().rules()
    }

    /// Records one draft. When this returns it is signed and, unless the caller chose otherwise,
    /// on stable storage. A call that the rules stop is recorded too, and is an error.
    pub fn append(&self, draft: impl Into<Draft>) -> Result<Ack> {
        self.append_all([draft.into()]).one()
    }

    /// Records drafts in order, in as few commits as they fit in, up to the first that fails.
    pub fn append_all(&self, drafts: impl IntoIterator<Item = Draft>) -> Appended {
        self.append_batch(self.batch(drafts.into_iter().map(Ok)))
    }

    /// As [`Log::append_all`], without waiting for the disk. `done` is called once, usually on the
    /// log's own thread, where it must be quick and must not wait on this log.
    pub fn submit(
        &self,
        drafts: impl IntoIterator<Item = Draft>,
        done: impl FnOnce(Appended) + Send + 'static,
    ) {
        let Batch { job, error } = self.batch(drafts.into_iter().map(Ok));
        if job.drafts.is_empty() {
            return done(Appended { acks: Vec::new(), error });
        }
        self.queue().submit(job, Box::new(|it| done(Appended { error: it.error.or(error), ..it })));
    }

    /// Waits until everything submitted so far is durable, outcomes that are being retried included.
    pub fn flush(&self) -> Result<()> {
        self.queue().append(Job { drafts: Vec::new() }).all().map(drop)
    }

    /// Flushes, and refuses further drafts, except the outcomes of calls that are still running.
    pub fn close(&self) -> Result<()> {
        self.0.closed.store(true, Ordering::Relaxed);
        self.flush()
    }

    pub(crate) fn batch(&self, drafts: impl Iterator<Item = Result<Draft>>) -> Batch {
        let mut rules = None;
        let mut ready = |draft: Draft| {
            if self.0.closed.load(Ordering::Relaxed) && !draft.handling.retry {
                return Err(Error::new(Code::Closed, "this log is closed; open it again"));
            }
            prepare(draft, self.options(), || rules.get_or_insert_with(|| self.rules()).clone())
        };
        let mut batch =
            Batch { job: Job { drafts: Vec::with_capacity(drafts.size_hint().0) }, error: None };
        for draft in drafts {
            match draft.and_then(&mut ready) {
                Ok(prepared) => batch.job.drafts.push(prepared),
                Err(error) => return Batch { error: Some(error), ..batch },
            }
        }
        batch
    }

    pub(crate) fn append_batch(&self, Batch { job, error }: Batch) -> Appended {
        let appended =
            if job.drafts.is_empty() { Appended::default() } else { self.queue().append(job) };
        Appended { error: appended.error.or(error), ..appended }
    }

    /// Lets `work` add entries of any kind, after everything submitted so far.
    pub(crate) fn transact<T>(
        &self,
        create: bool,
        work: impl FnOnce(&mut Commit<'_>) -> Result<T>,
    ) -> Result<T> {
        self.await_submitted();
        self.queue().writer().transact(create, work)
    }

    /// Waits for the drafts submitted so far, so that a reader sees them. Each has its own result.
    pub(crate) fn await_submitted(&self) {
        if self.queue().is_busy() {
            let _ = self.flush();
        }
    }

    pub(crate) fn folder(&self) -> Folder {
        Folder(self.options().location.clone())
    }

    fn queue(&self) -> &Arc<Queue> {
        self.0.queue.ours()
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // This may be the log's own thread, which cannot wait for itself.
        match (self.queue.ours(), Job { drafts: Vec::new() }) {
            (queue, job) if Queue::is_own_thread() => queue.submit(job, Box::new(drop)),
            (queue, job) => drop(queue.append(job)),
        }
    }
}
