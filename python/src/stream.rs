//! An open log, the drafts other than calls, and what forking and exiting do to every log.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use actum::draft::What;
use actum::{Code, Draft, Error, Log, Options, RulesSource};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capture::{capture, named, optional};
use crate::convert::{Name, OrRaise, exception, text, texts};
use crate::port::Write;
use crate::scope::{Scope, Trace};

/// Where a stream is, so that two handles on it are seen to be the same stream.
pub type Place = Arc<str>;

/// Locked only while attached to the interpreter, so never at a fork.
static OPEN: Mutex<Vec<Weak<Handle>>> = Mutex::new(Vec::new());
static FORKS: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Differs between a process and its forked child.
pub fn generation() -> usize {
    FORKS.load(Ordering::Relaxed)
}

pub struct Handle {
    pub log: Log,
    pub place: Place,
    /// Calls that were cancelled while their intents were in flight. Each still owes an outcome.
    pub abandoned: AtomicUsize,
    closed: AtomicBool,
}

impl Handle {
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
    pub fn leave(&self, draft: Draft) {
        if EXITING.load(Ordering::Relaxed) {
            drop(self.log.append(draft));
        } else {
            self.log.submit([draft], drop);
        }
    }

    /// Runs `work` while other Python threads go on.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Log) -> actum::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(self.settled())).or_raise(py)
    }
}

#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    for handle in lock(&OPEN).iter().filter_map(Weak::upgrade) {
        handle.abandoned.store(0, Ordering::Relaxed);
    }
}

/// Flushes every log, and gives the errors of those that could not be.
#[pyfunction]
pub fn before_exit(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let open: Vec<_> = lock(&OPEN).iter().filter_map(Weak::upgrade).collect();
    let errors: Vec<_> =
        py.detach(|| open.iter().filter_map(|it| it.settled().flush().err()).collect());
    EXITING.store(true, Ordering::Relaxed);
    errors.into_iter().map(|error| exception(py, error)).collect()
}

#[pyclass(frozen, module = "actum._actum")]
pub struct Handling(pub actum::draft::Handling);

#[pymethods]
impl Handling {
    #[new]
    fn new(
        omit: Vec<Name>,
        digest: Vec<Name>,
        keep: Vec<Name>,
        sync: Option<bool>,
        run_unrecorded: Option<bool>,
    ) -> Self {
        let (omit, digest, keep) = (texts(omit), texts(digest), texts(keep));
        Self(actum::draft::Handling {
            omit,
            digest,
            keep,
            sync,
            run_unrecorded,
            abridge: true,
            ..Default::default()
        })
    }
}

#[pyclass(frozen, module = "actum._actum")]
pub struct Stream(pub Arc<Handle>);

impl Stream {
    fn write(&self, py: Python<'_>, scope: &Scope, trace: Trace, what: What) -> PyResult<Write> {
        // These may be marked for retrying, which a closed log would take for an outcome.
        if self.0.closed.load(Ordering::Relaxed) && !matches!(what, What::SessionEnd) {
            return Err(Error::new(Code::Closed, "this log is closed; open it again")).or_raise(py);
        }
        let mut draft = Draft { scope: scope.0.for_draft(&self.0.place, trace), ..Draft::of(what) };
        draft.handling.retry = matches!(draft.what, What::SessionEnd);
        Ok(Write::new(self.0.clone(), Some(draft)))
    }
}

#[pymethods]
impl Stream {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        py: Python<'_>,
        location: Option<PathBuf>,
        agent: Name,
        keys: Option<PathBuf>,
        cache: Option<PathBuf>,
        rules: Option<PathBuf>,
        has_rules: bool,
        signing_key: Option<PathBuf>,
        root_key: Option<PathBuf>,
        token: Option<&str>,
        handling: &Handling,
    ) -> PyResult<Self> {
        let mut options = location.map_or_else(Options::default, Options::at);
        options.agent = agent.0;
        options.keys = keys.or(options.keys);
        options.cache = cache.or(options.cache);
        options.rules = match rules {
            Some(file) => RulesSource::File(file),
            None if has_rules => options.rules,
            None => RulesSource::None,
        };
        options.signing_key = signing_key.or(options.signing_key);
        options.root_key = root_key.or(options.root_key);
        options.connection.token = token.map(Into::into).or(options.connection.token);
        options.handling = handling.0.clone();
        let log = options.open().or_raise(py)?;
        let place = format!("{:?}", log.options().location).into();
        let handle = Arc::new(Handle { log, place, abandoned: 0.into(), closed: false.into() });
        let mut open = lock(&OPEN);
        open.retain(|handle| handle.strong_count() > 0);
        open.push(Arc::downgrade(&handle));
        Ok(Self(handle))
    }

    fn __eq__(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    fn note(
        &self,
        scope: &Scope,
        trace: Trace,
        text: Bound<'_, PyAny>,
        reasoning: Option<Bound<'_, PyAny>>,
        data: Bound<'_, PyDict>,
    ) -> PyResult<Write> {
        let (text, reasoning) = (capture(&text)?, optional(reasoning)?);
        self.write(data.py(), scope, trace, What::Note { text, reasoning, data: named(&data)? })
    }

    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn model_call(
        &self,
        scope: &Scope,
        trace: Trace,
        model: Option<Name>,
        prompt: Option<Bound<'_, PyAny>>,
        response: Option<Bound<'_, PyAny>>,
        call_ids: Vec<Name>,
        data: Bound<'_, PyDict>,
    ) -> PyResult<Write> {
        let what = What::ModelCall {
            model: text(model),
            prompt: optional(prompt)?,
            response: optional(response)?,
            call_ids: texts(call_ids),
            data: named(&data)?,
        };
        self.write(data.py(), scope, trace, what)
    }

    fn event(
        &self,
        scope: &Scope,
        trace: Trace,
        name: Name,
        data: Bound<'_, PyDict>,
    ) -> PyResult<Write> {
        self.write(data.py(), scope, trace, What::Event { name: name.0, data: named(&data)? })
    }

    fn session_start(
        &self,
        scope: &Scope,
        trace: Trace,
        metadata: Bound<'_, PyDict>,
    ) -> PyResult<Write> {
        self.write(metadata.py(), scope, trace, What::SessionStart { metadata: named(&metadata)? })
    }

    fn session_end(&self, py: Python<'_>, scope: &Scope, trace: Trace) -> PyResult<Write> {
        self.write(py, scope, trace, What::SessionEnd)
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, Log::flush)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.closed.store(true, Ordering::Relaxed);
        self.0.run(py, Log::close)
    }
}
