//! An open log, and what forking and exiting do to every log.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use actum::draft::{Handling, What};
use actum::{Code, Draft, Error, Log, Options, Result, RulesSource, Scope, Text};
use serde::Deserialize;

use crate::lock;

/// Python locks it only while attached to the interpreter, so never at a fork.
static OPEN: Mutex<Vec<Weak<Handle>>> = Mutex::new(Vec::new());
static FORKS: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// What a caller may say in place of the `ACTUM_*` variables. The members are those of [`Options`].
#[derive(Deserialize)]
#[expect(missing_docs)]
pub struct Settings {
    pub location: Option<PathBuf>,
    pub agent: Text,
    pub keys: Option<PathBuf>,
    pub cache: Option<PathBuf>,
    pub rules: Option<PathBuf>,
    pub has_rules: bool,
    pub signing_key: Option<PathBuf>,
    pub root_key: Option<PathBuf>,
    pub token: Option<String>,
}

/// A log, with the calls that it is owed outcomes for.
pub struct Handle {
    /// The log.
    pub log: Log,
    /// Where the stream is, so that two handles on it are seen to be the same stream.
    pub place: Arc<str>,
    /// Calls that were cancelled while their intents were in flight. Each still owes an outcome.
    pub(crate) abandoned: AtomicUsize,
    closed: AtomicBool,
}

impl Handle {
    /// Opens a stream, which the first write creates.
    pub fn open(settings: Settings, handling: Handling) -> Result<Arc<Self>> {
        let mut options = settings.location.map_or_else(Options::default, Options::at);
        options.agent = settings.agent;
        options.keys = settings.keys.or(options.keys);
        options.cache = settings.cache.or(options.cache);
        options.rules = match settings.rules {
            Some(file) => RulesSource::File(file),
            None if settings.has_rules => options.rules,
            None => RulesSource::None,
        };
        options.signing_key = settings.signing_key.or(options.signing_key);
        options.root_key = settings.root_key.or(options.root_key);
        options.connection.token =
            settings.token.as_deref().map(Into::into).or(options.connection.token);
        options.handling = handling;
        let log = options.open()?;
        let place = format!("{:?}", log.options().location).into();
        let handle = Arc::new(Self { log, place, abandoned: 0.into(), closed: false.into() });
        let mut open = lock(&OPEN);
        open.retain(|handle| handle.strong_count() > 0);
        open.push(Arc::downgrade(&handle));
        Ok(handle)
    }

    /// The log, once it has been handed every outcome that is due.
    pub fn settled(&self) -> &Log {
        while self.abandoned.load(Ordering::Acquire) > 0 {
            // Each intent has its own result; this only waits for them.
            let _ = self.log.flush();
            std::thread::yield_now();
        }
        &self.log
    }

    /// Records `draft` with nobody waiting, unless the process would be gone before it was written.
    pub(crate) fn leave(&self, draft: Draft) {
        if EXITING.load(Ordering::Relaxed) {
            drop(self.log.append(draft));
        } else {
            self.log.submit([draft], drop);
        }
    }

    /// A draft of anything but a call.
    pub fn draft(&self, scope: Scope, what: What) -> Result<Draft> {
        // These may be marked for retrying, which a closed log would take for an outcome.
        let is_end = matches!(what, What::SessionEnd);
        if !is_end {
            self.require_open()?;
        }
        let mut draft = Draft { scope, ..Draft::of(what) };
        draft.handling.retry = is_end;
        Ok(draft)
    }

    /// Refuses further calls and drafts from now on. Calls that are running can finish.
    pub fn refuse_more(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    /// Fails after [`Handle::refuse_more`].
    pub fn require_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Relaxed) {
            return Err(Error::new(Code::Closed, "this log is closed; open it again"));
        }
        Ok(())
    }
}

/// The error, unless it only says that the caller's choice to run unrecorded was followed.
pub fn unless_chosen(error: Option<Error>) -> Option<Error> {
    error.filter(|error| error.code != Code::Unrecorded)
}

/// Differs between a process and its forked child.
pub(crate) fn generation() -> usize {
    FORKS.load(Ordering::Relaxed)
}

/// Every log that is open in this process.
pub fn open_handles() -> Vec<Arc<Handle>> {
    lock(&OPEN).iter().filter_map(Weak::upgrade).collect()
}

/// To be called in a forked child, which does not owe its parent's outcomes.
pub fn after_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    open_handles().iter().for_each(|handle| handle.abandoned.store(0, Ordering::Relaxed));
}

/// To be called after the last flush. A call that is dropped later waits for its outcome.
pub fn exiting() {
    EXITING.store(true, Ordering::Relaxed);
}
