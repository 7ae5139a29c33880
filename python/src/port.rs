//! Telling an event loop that commits are done: one byte on a socket for each batch of results.

use std::collections::HashMap;
use std::io::{Read, Write as _};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use actum::{Draft, Error};
use actum_binding::unless_chosen;
use pyo3::intern;
use pyo3::prelude::*;

use crate::convert::exception;
use crate::stream::{Handle, lock};

/// One event loop's end. Only that loop's thread uses it.
#[pyclass(frozen, module = "actum._actum")]
pub struct Port {
    mailbox: Arc<Mailbox>,
    futures: Mutex<HashMap<u64, Py<PyAny>>>,
    next: AtomicU64,
}

/// Both ends close together, so a late result never writes to a broken pipe.
struct Mailbox {
    results: Mutex<Vec<(u64, Option<Error>)>>,
    bell: UnixStream,
    ear: UnixStream,
}

impl Port {
    /// A function that any thread may call to give `future` its result: `None`, or an exception.
    pub fn expect(&self, future: Option<Py<PyAny>>) -> impl FnOnce(Option<Error>) + Send + use<> {
        let (ticket, mailbox) = (self.next.fetch_add(1, Ordering::Relaxed), self.mailbox.clone());
        lock(&self.futures).extend(future.map(|future| (ticket, future)));
        move |error| {
            let mut results = lock(&mailbox.results);
            results.push((ticket, error));
            if results.len() == 1 {
                drop(results);
                // It fails only when it is full, and then the loop is due to wake anyway.
                let _ = (&mailbox.bell).write(&[0]);
            }
        }
    }
}

#[pymethods]
impl Port {
    #[new]
    fn new() -> PyResult<Self> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let mailbox = Arc::new(Mailbox { results: Mutex::default(), bell, ear });
        Ok(Self { mailbox, futures: Mutex::default(), next: 0.into() })
    }

    fn fileno(&self) -> RawFd {
        self.mailbox.ear.as_raw_fd()
    }

    /// Resolves the futures whose results have come. Gives the errors that nobody was waiting for.
    fn deliver<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let _ = (&self.mailbox.ear).read(&mut [0; 64]);
        let results = std::mem::take(&mut *lock(&self.mailbox.results));
        let mut unheard = Vec::new();
        for (ticket, error) in results {
            let error = error.map(|error| exception(py, error)).transpose()?;
            let future = lock(&self.futures).remove(&ticket);
            // A future that was cancelled refuses its result.
            let resolve = |it: Py<PyAny>| it.call_method1(py, intern!(py, "set_result"), (&error,));
            if future.is_none_or(|future| resolve(future).is_err()) {
                unheard.extend(error);
            }
        }
        Ok(unheard)
    }
}

/// A draft other than an intent, with its values already copied. It is written at most once.
#[pyclass(frozen, module = "actum._actum")]
pub struct Write {
    handle: Arc<Handle>,
    draft: Mutex<Option<Draft>>,
}

impl Write {
    pub fn new(handle: Arc<Handle>, draft: Option<Draft>) -> Self {
        Self { handle, draft: Mutex::new(draft) }
    }
}

#[pymethods]
impl Write {
    /// Waits for the commit. Gives the exception, if any, for the caller to raise or report.
    fn append<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let draft = lock(&self.draft).take();
        let error = py.detach(|| self.handle.log.append_all(draft).error);
        unless_chosen(error).map(|error| exception(py, error)).transpose()
    }

    /// Does not wait. With no `future` nobody could try again, so the log is told to.
    fn submit(&self, port: &Port, future: Option<Py<PyAny>>) {
        let mut draft = lock(&self.draft).take();
        draft.iter_mut().for_each(|draft| draft.handling.retry |= future.is_none());
        let done = port.expect(future);
        self.handle.log.submit(draft, move |appended| done(unless_chosen(appended.error)));
    }
}
