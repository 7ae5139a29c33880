//! Sessions and running calls, for Rust callers.

use crate::draft::{Handling, Named, What};
use crate::{Ack, Code, Draft, Intent, Log, Outcome, Result, Scope, Status, Text, Value};

/// A call whose intent is durable, and which may now run.
///
/// Finishing consumes it. If it is dropped instead, the decision is `unknown`, or `failed` if the
/// thread is panicking. If an outcome cannot be written the log keeps trying, and records nothing
/// else until it succeeds: report that error, but do not run the tool again.
#[derive(Debug)]
#[must_use = "dropping a running call records it as `unknown`"]
pub struct Running {
    log: Log,
    /// Nothing if the call is running unrecorded, or has been finished.
    intent: Option<Ack>,
    scope: Scope,
    handling: Handling,
}

/// One run of an agent. Dropping it records its end.
#[derive(Debug)]
pub struct Session {
    log: Log,
    scope: Scope,
    ended: bool,
}

/// Lets a caller who chose to run unrecorded carry on.
fn recorded(result: Result<Ack>) -> Result<Option<Ack>> {
    result
        .map(Some)
        .or_else(|error| if error.code == Code::Unrecorded { Ok(None) } else { Err(error) })
}

impl Log {
    /// Records an intent. The tool may run only if this succeeds. A repeated id is an error here,
    /// since its tool may already have run.
    pub fn begin(&self, mut intent: Intent) -> Result<Running> {
        intent.handling.abridge = true;
        let (scope, handling) = (intent.scope.clone(), intent.handling.clone());
        let intent = recorded(self.append(intent))?.map(Ack::first_time).transpose()?;
        Ok(Running { log: self.clone(), intent, scope, handling })
    }

    /// Starts a session, under a new id unless `scope` has one.
    pub fn session<N: Into<Text>, V: Into<Value>>(
        &self,
        mut scope: Scope,
        metadata: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Session> {
        scope.session.get_or_insert_with(Scope::new_session_id);
        let metadata: Named =
            metadata.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        recorded(self.append(Draft::of(What::SessionStart { metadata }).within(&scope)))?;
        Ok(Session { log: self.clone(), scope, ended: false })
    }
}

impl Ack {
    /// How later drafts should name this entry. Its sequence number would name some other entry if
    /// the stream were replaced by a successor meanwhile.
    pub fn name(&self) -> crate::Ref {
        crate::Ref::Id(self.id.clone())
    }

    /// This, for an intent whose tool may now run: one that was not recorded before.
    pub fn first_time(self) -> Result<Self> {
        if !self.duplicate {
            return Ok(self);
        }
        let message = format!(
            "decision {:?} was begun before, and may have run; look it up instead",
            self.id
        );
        Err(crate::Error {
            entry: Some(Box::new(self)),
            ..crate::Error::new(Code::Conflict, message)
        })
    }
}

impl Running {
    /// The intent's entry; nothing if the call is running unrecorded.
    pub fn intent(&self) -> Option<&Ack> {
        self.intent.as_ref()
    }

    /// The scope for calls made inside this one.
    pub fn scope(&self) -> Scope {
        let parent = self.intent.as_ref().map(|intent| intent.name());
        Scope { parent, ..Scope::default() }.within(&self.scope)
    }

    /// Records that the tool returned `result`.
    pub fn ok(self, result: impl Into<Value>) -> Result<()> {
        self.finish(Status::Ok, |outcome| outcome.result(result))
    }

    /// Records that the tool declined.
    pub fn refused(self, reason: impl Into<Value>) -> Result<()> {
        self.finish(Status::Refused, |outcome| outcome.error("Refused", reason))
    }

    /// Records that the tool failed with `error`.
    pub fn failed<E: std::fmt::Display + ?Sized>(self, error: &E) -> Result<()> {
        self.finish(Status::Failed, |it| it.error(std::any::type_name::<E>(), error.to_string()))
    }

    /// Records any ending.
    pub fn finish(mut self, status: Status, fill: impl FnOnce(Outcome) -> Outcome) -> Result<()> {
        self.outcome(status).map_or(Ok(()), |outcome| self.log.append(fill(outcome)).map(drop))
    }

    fn outcome(&mut self, status: Status) -> Option<Outcome> {
        let handling = Handling { retry: true, ..std::mem::take(&mut self.handling) };
        Some(Outcome { handling, ..Outcome::new(self.intent.take()?.name(), status) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let status = if std::thread::panicking() { Status::Failed } else { Status::Unknown };
        let outcome = self.outcome(status).map(Draft::from);
        self.log.submit(outcome, drop);
    }
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &str {
        self.scope.session.as_deref().unwrap_or_default()
    }

    /// As [`Log::begin`], inside this session.
    pub fn begin(&self, intent: Intent) -> Result<Running> {
        self.log.begin(intent.within(&self.scope))
    }

    /// As [`Log::append`], inside this session.
    pub fn append(&self, draft: impl Into<Draft>) -> Result<Ack> {
        self.log.append(draft.into().within(&self.scope))
    }

    /// Records what the agent decided or saw, and why.
    pub fn note(&self, text: &str, reasoning: Option<&str>) -> Result<Ack> {
        self.append(What::Note {
            text: text.into(),
            reasoning: reasoning.map(Value::from),
            data: Vec::new(),
        })
    }

    /// Records a call to a model.
    pub fn model_call(
        &self,
        model: &str,
        prompt: impl Into<Value>,
        response: impl Into<Value>,
    ) -> Result<Ack> {
        let (prompt, response) = (Some(prompt.into()), Some(response.into()));
        self.append(What::ModelCall {
            model: Some(model.into()),
            prompt,
            response,
            call_ids: Vec::new(),
            data: Vec::new(),
        })
    }

    /// Records the session's end, and waits until that is durable.
    pub fn end(mut self) -> Result<()> {
        let ending = self.ending();
        self.log.append_all(ending).all().map(drop)
    }

    fn ending(&mut self) -> Option<Draft> {
        let handling = Handling { retry: true, ..Handling::default() };
        let draft = Draft { handling, ..Draft::of(What::SessionEnd).within(&self.scope) };
        (!std::mem::replace(&mut self.ended, true)).then_some(draft)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let ending = self.ending();
        self.log.submit(ending, drop);
    }
}
