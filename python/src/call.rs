//! One call, from its intent to its outcome. However it is left, it gets at most one.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use actum::draft::{Handling, Input};
use actum::toolprint::Envelope;
use actum::{Ack, Code, Draft, Error, Intent, Outcome, Status, Value};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::capture::{capture, optional};
use crate::convert::{Name, OrRaise, Which, reported, text};
use crate::port::{Port, Write};
use crate::scope::{Frame, Scope};
use crate::stream::{Handle, Stream, generation, lock};

/// A generator's items are kept until there are this many, or they come to this many bytes.
const MAX_YIELDED: (usize, usize) = (1000, 1 << 20);

#[pyclass(frozen, module = "actum._actum")]
pub struct Call(Arc<Shared>);

struct Shared {
    handle: Arc<Handle>,
    outer: Arc<Frame>,
    handling: Handling,
    generation: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    intent: Option<Intent>,
    stage: Stage,
    /// Nothing until it is begun, or if it runs unrecorded.
    ack: Option<Ack>,
    frame: Option<Arc<Frame>>,
    yielded: Option<Yielded>,
    toolprint: Option<Envelope>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Idle,
    InFlight,
    /// Its caller left while the intent was in flight.
    Abandoned,
    Running,
}

#[derive(Default)]
struct Yielded {
    items: Vec<Value>,
    bytes: usize,
    count: u64,
}

impl Call {
    pub fn new(handle: Arc<Handle>, outer: Arc<Frame>, intent: Intent) -> Self {
        let handling = Handling { retry: true, ..intent.handling.clone() };
        let state = Mutex::new(State { intent: Some(intent), ..State::default() });
        Self(Arc::new(Shared { handle, outer, handling, generation: generation(), state }))
    }

    fn take_intent(&self, py: Python<'_>) -> PyResult<Intent> {
        let intent = {
            let mut state = lock(&self.0.state);
            state.intent.take().inspect(|_| state.stage = Stage::InFlight)
        };
        intent.ok_or_else(|| Error::new(Code::Conflict, "this call was begun before")).or_raise(py)
    }
}

impl Shared {
    /// Takes in what became of the intent. The tool may run only if this succeeds.
    fn begun(&self, result: actum::Result<Ack>) -> actum::Result<()> {
        let result = match result.and_then(Ack::first_time) {
            Err(error) if error.code == Code::Unrecorded => Ok(None),
            other => other.map(Some),
        };
        let mut state = lock(&self.state);
        let abandoned = std::mem::take(&mut state.stage) == Stage::Abandoned;
        let result = result.map(|ack| {
            state.frame =
                Some(self.outer.of_call(&self.handle.place, ack.as_ref().map(|it| it.seq)));
            (state.stage, state.ack) = (Stage::Running, ack);
        });
        if abandoned {
            let outcome = self.outcome(&mut state, Status::Unknown);
            drop(state);
            self.handle.log.submit(outcome.map(Draft::from), drop);
            self.handle.abandoned.fetch_sub(1, Ordering::Release);
        }
        result
    }

    /// Ends the call. Nothing if it has ended before, or was not recorded.
    fn outcome(&self, state: &mut State, status: Status) -> Option<Outcome> {
        if state.stage != Stage::Running {
            return None;
        }
        state.stage = Stage::Idle;
        state.frame.iter().for_each(|frame| frame.end());
        let mut outcome = Outcome::new(state.ack.as_ref()?.seq, status);
        outcome.what.toolprint = state.toolprint.take();
        Some(Outcome { handling: self.handling.clone(), ..outcome })
    }

    /// A forked child inherits its parent's running calls, whose outcomes are the parent's to write.
    fn is_ours(&self) -> bool {
        self.generation == generation()
    }
}

#[pymethods]
impl Call {
    /// Adds to the intent what the arguments do not say.
    #[pyo3(signature = (*, id=None, target=None, call_id=None, resumes=None, awaiting=None,
        inputs=Vec::new(), approvals=Vec::new()))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn amend(
        &self,
        py: Python<'_>,
        id: Option<Name>,
        target: Option<Name>,
        call_id: Option<Name>,
        resumes: Option<Which>,
        awaiting: Option<u64>,
        inputs: Vec<(Name, Option<Name>, Option<Bound<'_, PyAny>>)>,
        approvals: Vec<(Name, String)>,
    ) -> PyResult<()> {
        let mut pinned = Vec::new();
        for (name, version, content) in inputs {
            pinned.push(Input {
                name: name.0,
                version: text(version),
                content: optional(content)?,
            });
        }
        let approvals = reported(py, approvals)?;
        if let Some(Intent { id: own_id, what, .. }) = &mut lock(&self.0.state).intent {
            *own_id = text(id).or(own_id.take());
            what.target = text(target).or(what.target.take());
            what.call_id = text(call_id).or(what.call_id.take());
            what.resumes = resumes.map(Into::into).or(what.resumes.take());
            what.awaiting = awaiting;
            what.inputs.extend(pinned);
            what.reported.extend(approvals);
        }
        Ok(())
    }

    /// Records the intent, and waits.
    fn begin(&self, py: Python<'_>) -> PyResult<()> {
        let intent = self.take_intent(py)?;
        let result = py.detach(|| self.0.handle.log.append(intent));
        self.0.begun(result).or_raise(py)
    }

    /// Records the intent. `future` is given `None` when the tool may run, or else an exception.
    fn submit(&self, py: Python<'_>, port: &Port, future: Py<PyAny>) -> PyResult<()> {
        let (intent, shared) = (self.take_intent(py)?, self.0.clone());
        let done = port.expect(Some(future));
        self.0.handle.log.submit([intent.into()], move |it| done(shared.begun(it.one()).err()));
        Ok(())
    }

    /// Ends it as `unknown`, now or when its intent lands, unless it has ended.
    fn abandon(&self) {
        if !self.0.is_ours() {
            return;
        }
        let mut state = lock(&self.0.state);
        if state.stage == Stage::InFlight {
            state.stage = Stage::Abandoned;
            self.0.handle.abandoned.fetch_add(1, Ordering::Release);
        } else if let Some(outcome) = self.0.outcome(&mut state, Status::Unknown) {
            drop(state);
            self.0.handle.leave(outcome.into());
        }
    }

    /// The scope for whatever happens inside it.
    #[getter]
    fn scope(&self) -> Scope {
        Scope(lock(&self.0.state).frame.as_ref().unwrap_or(&self.0.outer).clone())
    }

    #[getter]
    fn stream(&self) -> Stream {
        Stream(self.0.handle.clone())
    }

    /// The intent's sequence number and id.
    #[getter]
    fn entry(&self) -> Option<(u64, String)> {
        lock(&self.0.state).ack.as_ref().map(|ack| (ack.seq, ack.id.to_string()))
    }

    /// Keeps an envelope for its outcome.
    fn countersigned(&self, py: Python<'_>, envelope: &str) -> PyResult<()> {
        let envelope = crate::toolprint::envelope(py, envelope)?;
        let kept = {
            let mut state = lock(&self.0.state);
            (state.stage == Stage::Running).then(|| state.toolprint = Some(envelope))
        };
        let late = "this decision has ended; add the envelope before its outcome";
        kept.ok_or_else(|| Error::new(Code::Conflict, late)).or_raise(py)
    }

    /// Makes its result a record of what it yields.
    fn expect_items(&self) {
        lock(&self.0.state).yielded.get_or_insert_default();
    }

    fn yielded(&self, item: &Bound<'_, PyAny>) -> PyResult<()> {
        let has_room = lock(&self.0.state).yielded.as_mut().is_some_and(|it| {
            it.count += 1;
            it.items.len() < MAX_YIELDED.0 && it.bytes < MAX_YIELDED.1
        });
        // Copying may run Python code, so no lock is held meanwhile.
        let item = has_room.then(|| capture(item)).transpose()?;
        if let (Some(item), Some(yielded)) = (item, &mut lock(&self.0.state).yielded) {
            yielded.bytes += item.to_string().len();
            yielded.items.push(item);
        }
        Ok(())
    }

    /// Ends the call, and gives its outcome to be written.
    #[pyo3(signature = (status, result=None, error=None, error_type=None, approvals=Vec::new()))]
    fn end(
        &self,
        status: &Bound<'_, PyString>,
        result: Option<Bound<'_, PyAny>>,
        error: Option<Bound<'_, PyAny>>,
        error_type: Option<Name>,
        approvals: Vec<(Name, String)>,
    ) -> PyResult<Write> {
        let py = status.py();
        let status = status.to_str()?.parse().ok().filter(|it| *it != Status::Open);
        let wrong = || Error::bad_input("`status` must be ok, refused, failed, unknown or paused");
        let (status, approvals) =
            (status.ok_or_else(wrong).or_raise(py)?, reported(py, approvals)?);
        if !self.0.is_ours() {
            return Ok(Write::new(self.0.handle.clone(), None));
        }
        let (mut result, error) = (optional(result)?, optional(error)?);
        let mut state = lock(&self.0.state);
        if let Some(Yielded { items, count, .. }) = state.yielded.take() {
            let members = [("yielded", Value::Array(items)), ("count", count.into())];
            let returned = result.map(|value| ("returned", value));
            result = Some(Value::object(members.into_iter().chain(returned)));
        }
        let outcome = self.0.outcome(&mut state, status).map(|mut outcome| {
            let end = &mut outcome.what;
            (end.result, end.error) = (result, error);
            (end.error_type, end.reported) = (text(error_type), approvals);
            outcome.into()
        });
        Ok(Write::new(self.0.handle.clone(), outcome))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.abandon();
    }
}
