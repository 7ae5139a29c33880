//! What a context variable holds: who acts, in which session, and inside which calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use actum::{Ref, Time};
use pyo3::prelude::*;

use crate::convert::{Name, OrRaise, Which, text};
use crate::stream::Place;

/// A trace's id and a span's.
pub type Trace = Option<(Name, Name)>;

#[pyclass(frozen, module = "actum._actum")]
pub struct Scope(pub Arc<Frame>);

#[derive(Default)]
pub struct Frame {
    scope: actum::Scope,
    /// The innermost running call in each stream. Its name means nothing in another.
    parents: Vec<(Place, Ref)>,
    /// The nearest session around this.
    session: Option<Arc<Self>>,
    is_session: bool,
    ended: AtomicBool,
}

impl Frame {
    /// The scope of a draft for the stream at `place`. A trace that the caller named comes first.
    pub fn for_draft(&self, place: &Place, trace: Trace) -> actum::Scope {
        let mut scope = self.scope.clone();
        let parent = self.parents.iter().find(|(at, _)| at == place);
        scope.parent = scope.parent.or(parent.map(|(_, name)| name.clone()));
        if let (None, Some((trace, span))) = (&scope.trace, trace) {
            (scope.trace, scope.span) = (Some(trace.0), Some(span.0));
        }
        scope
    }

    /// The frame of a call, which has no `name` if it runs unrecorded.
    pub fn of_call(self: &Arc<Self>, place: &Place, name: Option<Ref>) -> Arc<Self> {
        let others = self.parents.iter().filter(|(at, _)| at != place).cloned();
        let parents = others.chain(name.map(|name| (place.clone(), name))).collect();
        let scope =
            actum::Scope { parent: None, claimed_time: None, recorded: None, ..self.scope.clone() };
        Arc::new(Self { scope, parents, session: self.own_session(), ..Self::default() })
    }

    fn own_session(self: &Arc<Self>) -> Option<Arc<Self>> {
        if self.is_session { Some(self.clone()) } else { self.session.clone() }
    }

    fn is_open(&self) -> bool {
        !self.ended.load(Ordering::Relaxed)
    }

    /// This, and the sessions around it from the nearest out.
    fn outwards(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |frame| frame.session.as_ref())
    }

    pub fn end(&self) {
        self.ended.store(true, Ordering::Relaxed);
    }
}

#[pymethods]
impl Scope {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    /// A scope that takes from this one whatever it leaves unsaid.
    #[pyo3(signature = (*, agent=None, session=None, on_behalf_of=None, subject=None, trace=None,
        span=None, parent=None, claimed_time=None, recorded=None, starts_session=false))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn inner(
        &self,
        py: Python<'_>,
        agent: Option<Name>,
        session: Option<Name>,
        on_behalf_of: Option<Name>,
        subject: Option<Name>,
        trace: Option<Name>,
        span: Option<Name>,
        parent: Option<Which>,
        claimed_time: Option<i64>,
        recorded: Option<&str>,
        starts_session: bool,
    ) -> PyResult<Self> {
        let scope = actum::Scope {
            agent: text(agent),
            session: text(session).or_else(|| starts_session.then(actum::Scope::new_session_id)),
            on_behalf_of: text(on_behalf_of),
            subject: text(subject),
            trace: text(trace),
            span: text(span),
            parent: parent.map(Into::into),
            claimed_time: claimed_time.map(Time::from_micros),
            recorded: recorded.map(str::parse).transpose().or_raise(py)?,
            origin: None,
        };
        Ok(Self(Arc::new(Frame {
            scope: scope.within(&self.0.scope),
            parents: self.0.parents.clone(),
            session: self.0.own_session().filter(|outer| !starts_session || outer.is_open()),
            is_session: starts_session,
            ended: AtomicBool::new(false),
        })))
    }

    #[getter]
    fn session_id(&self) -> Option<&str> {
        self.0.scope.session.as_deref()
    }

    /// This scope until it ends, and then the nearest session around it that has not.
    fn still_open(&self) -> Option<Self> {
        self.0.outwards().find(|frame| frame.is_open()).cloned().map(Self)
    }

    fn is_inside(&self, session: &Self) -> bool {
        self.0.outwards().any(|frame| Arc::ptr_eq(frame, &session.0))
    }

    fn end(&self) {
        self.0.end();
    }
}
