//! An open log, the drafts other than calls, and what forking and exiting do to every log.

use std::path::PathBuf;
use std::sync::Arc;

use actum::Log;
use actum::draft::What;
pub use actum_binding::{Handle, lock};
use actum_binding::{Settings, exiting, open_handles};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::capture::{capture, named, optional};
use crate::convert::{Name, OrRaise, exception, text, texts};
use crate::port::Write;
use crate::scope::{Scope, Trace};

/// Where a stream is, so that two handles on it are seen to be the same stream.
pub type Place = Arc<str>;

pub trait Run {
    /// Runs `work` while other Python threads go on.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Log) -> actum::Result<T> + Send,
    ) -> PyResult<T>;
}

impl Run for Handle {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Log) -> actum::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(self.settled())).or_raise(py)
    }
}

#[pyfunction]
pub fn after_fork() {
    actum_binding::after_fork();
}

/// Flushes every log, and gives the errors of those that could not be.
#[pyfunction]
pub fn before_exit(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let open = open_handles();
    let errors: Vec<_> =
        py.detach(|| open.iter().filter_map(|it| it.settled().flush().err()).collect());
    exiting();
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
        let draft = self.0.draft(scope.0.for_draft(&self.0.place, trace), what).or_raise(py)?;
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
        token: Option<String>,
        handling: &Handling,
    ) -> PyResult<Self> {
        let agent = agent.0;
        let settings = Settings {
            location,
            agent,
            keys,
            cache,
            rules,
            has_rules,
            signing_key,
            root_key,
            token,
        };
        Handle::open(settings, handling.0.clone()).map(Self).or_raise(py)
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
        self.0.refuse_more();
        self.0.run(py, Log::close)
    }
}
