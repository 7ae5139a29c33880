//! Pairing each call with its end, whatever carries the messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use actum::core::Hash;
use actum::draft::{Handling, Input, Named, Reported, What};
use actum::{Ack, Answer, Appended, Draft, Log, Ref, Result, Scope, Status, Text, Value};

use super::ending::{self, Ending, Message, State};
use super::request::{Rejected, Request};
use crate::{foreign, output};

/// How many paused calls are remembered. Past that, a resumed call may lose its link.
const MAX_PAUSED: usize = 10_000;

/// What all the conversations with one server share.
pub struct Recorder {
    pub log: Log,
    agent: Option<Text>,
    server: Text,
    /// Calls that became tasks, by session and task. Over HTTP they outlive their conversation.
    tasks: Mutex<HashMap<(Option<Text>, Text), Call>>,
    /// Calls that wait for input, by their likeness and the `requestState` that will resume them.
    paused: Mutex<HashMap<Hash, Vec<Ref>>>,
}

/// The messages that share one set of request ids: a stdio connection, an HTTP session, or else a
/// single HTTP request.
pub struct Conversation {
    recorder: Arc<Recorder>,
    session: Option<Text>,
    talk: Mutex<Talk>,
}

#[derive(Default)]
struct Talk {
    client: Option<Text>,
    /// Every request that has not been answered, by the spelling of its id.
    asked: HashMap<String, Asked>,
    /// The scope of the session, once its start is recorded.
    started: Option<Scope>,
    closed: bool,
}

enum Asked {
    Call(Call),
    /// A call that was given up on. Its id stays taken, since an answer may still come.
    Abandoned(Ref, Scope),
    /// A question about this task, which `tasks/result` answers with the call's own result.
    Task {
        task: Text,
        wants_result: bool,
    },
    Other,
}

struct Call {
    intent: Ref,
    scope: Scope,
    /// A digest of who calls what with which arguments.
    likeness: Hash,
    declined: bool,
    reported: Vec<Reported>,
}

/// A message that has been read, and waits for its intent to be recorded if it has one.
pub struct Held {
    pub request: Request,
    call: Option<(Scope, Hash, bool)>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reports drafts that could not be written. Their tools have run, so the client still gets its answer.
pub fn report(appended: Appended) {
    appended.error.iter().for_each(|error| output::report_error(error, false));
}

impl Recorder {
    pub fn new(log: Log, agent: Option<String>, server: &str) -> Arc<Self> {
        let (tasks, paused) = Default::default();
        Arc::new(Self { log, agent: agent.map(Text::from), server: server.into(), tasks, paused })
    }

    /// Records drafts without waiting. Each goes alone, since only a lone draft is retried.
    fn submit(&self, drafts: impl IntoIterator<Item = Draft>) {
        drafts.into_iter().for_each(|draft| self.log.submit([draft], report));
    }

    /// Gives up on the tasks that are left, and waits until everything is durable.
    pub fn close(&self) -> Result<()> {
        let tasks = std::mem::take(&mut *lock(&self.tasks));
        let ending = || Ending::unknown("Disconnected", "the proxy stopped before its task ended");
        self.submit(tasks.into_values().map(|call| call.end(ending())));
        self.log.flush()
    }
}

impl Call {
    fn end(self, ending: Ending) -> Draft {
        ending.outcome(self.intent, self.declined, self.reported).into()
    }
}

impl Conversation {
    pub fn new(recorder: &Arc<Recorder>, session: Option<Text>) -> Arc<Self> {
        Arc::new(Self { recorder: recorder.clone(), session, talk: Mutex::default() })
    }

    /// Takes over what the handshake in `earlier` said of the client.
    pub fn follow(&self, earlier: &Self) {
        let client = lock(&earlier.talk).client.clone();
        lock(&self.talk).client = client;
    }

    /// Takes a client's message. If it is a call, its intent must be recorded before [`Self::release`].
    pub fn hold(&self, mut request: Request) -> Result<(Held, Option<Draft>), Rejected> {
        let mut talk = lock(&self.talk);
        if let Some(id) = request.id.as_ref().map(Value::to_string) {
            // The answer to one could be taken for the other's.
            if talk.asked.contains_key(&id) {
                let reason =
                    format!("the id {id:.40} belongs to a request that is not answered yet");
                return Err(Rejected::new(reason));
            }
            let wants_result = request.is("tasks/result");
            let asked = match request.params.get("taskId").and_then(Value::as_str) {
                Some(task)
                    if wants_result || request.is("tasks/get") || request.is("tasks/cancel") =>
                {
                    Asked::Task { task: task.into(), wants_result }
                }
                _ => Asked::Other,
            };
            talk.asked.insert(id, asked);
        }
        talk.client = request.client().map(Text::from).or(talk.client.take());
        let Some((name, args)) = request.call.take() else {
            return Ok((Held { request, call: None }, None));
        };
        let agent = self.recorder.agent.clone().or_else(|| talk.client.clone());
        let agent = agent.unwrap_or_else(|| "mcp-client".into());
        let scope = Scope { session: self.session.clone(), ..Scope::agent(agent) };
        // Only now, because some clients start a server just to ask which revision it speaks.
        if self.session.is_some() && talk.started.is_none() {
            let metadata = vec![("server".into(), self.recorder.server.clone().into())];
            self.recorder.submit([session_mark(What::SessionStart { metadata }, &scope)]);
            talk.started = Some(scope.clone());
        }
        drop(talk);
        let likeness = likeness(&scope, &name, &args);
        let mut intent = foreign::intent(&name, args, scope.clone());
        self.describe(&request, likeness, &mut intent);
        let declined = intent.what.reported.iter().any(|it| it.answer == Answer::Denied);
        Ok((Held { request, call: Some((scope, likeness, declined)) }, Some(intent.into())))
    }

    /// Adds what a call says of itself besides its name and arguments.
    fn describe(&self, request: &Request, likeness: Hash, intent: &mut actum::Intent) {
        let meta = |name| request.meta(name).and_then(Value::as_str);
        (intent.scope.trace, intent.scope.span) = meta("traceparent").and_then(trace).unzip();
        intent.what.call_id = meta("claudecode/toolUseId").map(Text::from);
        let state = request.params.get("requestState").and_then(Value::as_str);
        let responses = request.params.get("inputResponses").filter(|it| **it != Value::Null);
        if state.is_some() || responses.is_some() {
            let paused = lock(&self.recorder.paused);
            intent.what.resumes =
                paused.get(&round(likeness, state)).and_then(|it| it.last().cloned());
        }
        if let Some(responses) = responses {
            let answers = responses.members().iter().filter_map(|(_, it)| ending::elicited(it));
            intent.what.reported = answers.collect();
            let (name, content) = ("inputResponses".into(), Some(responses.clone()));
            intent.what.inputs.push(Input { name, version: None, content });
        }
    }

    /// Lets a message go to the server, or gives the reply that the client gets instead.
    /// `recorded` is what became of its intent.
    pub fn release(&self, held: Held, recorded: Option<Result<Ack>>) -> Result<(), Vec<u8>> {
        let Held { request, call } = held;
        let Some(((scope, likeness, declined), id)) = call.zip(request.id.as_ref()) else {
            self.overhear(&request);
            return Ok(());
        };
        let mut talk = lock(&self.talk);
        let intent = match recorded.expect("a call's intent is recorded before its release") {
            Ok(ack) => ack.name(),
            Err(error) => {
                talk.asked.remove(&id.to_string());
                if error.entry.is_none() {
                    output::report_error(&error, false);
                }
                return Err(request.refusal(&error));
            }
        };
        self.forget_round(&request, likeness);
        let call = Call { intent, scope, likeness, declined, reported: Vec::new() };
        if talk.closed {
            let reason = "the connection ended before the call was sent";
            self.recorder.submit([call.end(Ending::new(Status::Failed, "Disconnected", reason))]);
            return Err(super::request::error_reply(id, -32603, reason));
        }
        talk.asked.insert(id.to_string(), Asked::Call(call));
        Ok(())
    }

    /// Forgets the paused call that `request` has resumed, if it has.
    fn forget_round(&self, request: &Request, likeness: Hash) {
        let state = request.params.get("requestState").and_then(Value::as_str);
        if state.is_some() || request.params.get("inputResponses").is_some() {
            let (mut paused, key) = (lock(&self.recorder.paused), round(likeness, state));
            if paused.get_mut(&key).is_some_and(|calls| calls.pop().is_none() || calls.is_empty()) {
                paused.remove(&key);
            }
        }
    }

    /// Notes what a message that is not a call says about those that are running.
    fn overhear(&self, request: &Request) {
        if request.is("notifications/cancelled")
            && let Some(id) = request.params.get("requestId")
        {
            let reason = request.params.get("reason").and_then(Value::as_str);
            let ending = Ending::unknown("Cancelled", reason.unwrap_or("the client cancelled it"));
            self.abandon(&id.to_string(), ending, true);
        } else if request.method.is_none()
            && let Some(reported) = ending::elicited(&request.params)
        {
            // The older revision does not say which request an elicitation is for.
            let mut talk = lock(&self.talk);
            let mut live = talk.asked.values_mut().filter(|it| !matches!(it, Asked::Abandoned(..)));
            if let (Some(Asked::Call(call)), None) = (live.next(), live.next()) {
                call.declined |= reported.answer == Answer::Denied;
                if !call.reported.contains(&reported) {
                    call.reported.push(reported);
                }
            }
        }
    }

    /// Stops waiting for the answer to request `id`, which `may_come` all the same.
    pub fn abandon(&self, id: &str, ending: Ending, may_come: bool) {
        let mut talk = lock(&self.talk);
        let left = match talk.asked.remove(id) {
            Some(Asked::Call(call)) => {
                let left = Asked::Abandoned(call.intent.clone(), call.scope.clone());
                self.recorder.submit([call.end(ending)]);
                Some(left)
            }
            other => other,
        };
        talk.asked.extend(left.filter(|_| may_come).map(|left| (id.into(), left)));
    }

    /// Reads a server's message, and gives what must be recorded before the client sees it.
    pub fn observe(&self, bytes: &[u8]) -> Option<Draft> {
        let text = String::from_utf8_lossy(bytes);
        let message: Message<'_> = serde_json::from_str(&text).ok()?;
        if let Some(method) = &message.method {
            let task =
                State::of(message.params.filter(|_| method.starts_with("notifications/tasks")))?;
            return self.end_task(task.task_id.clone()?, task.task_ending()?);
        }
        let id = foreign::returned(message.id?).to_string();
        let asked = lock(&self.talk).asked.remove(&id)?;
        match asked {
            Asked::Call(call) => self.answered(call, &message),
            Asked::Abandoned(intent, scope) => {
                Some(foreign::late_result(intent, Ending::of(&message).status, scope))
            }
            Asked::Task { task, wants_result: true } => self.end_task(task, Ending::of(&message)),
            Asked::Task { task, .. } => {
                self.end_task(task, State::of(message.result)?.task_ending()?)
            }
            Asked::Other => None,
        }
    }

    fn answered(&self, call: Call, answer: &Message<'_>) -> Option<Draft> {
        let mut state = State::of(answer.result).unwrap_or_default();
        let request_state = state.request_state.take();
        if let Some(task) = state.started_task() {
            if let Some(ending) = task.task_ending() {
                return Some(call.end(ending));
            }
            let key = (self.session.clone(), task.task_id.unwrap_or_default());
            let displaced = lock(&self.recorder.tasks).insert(key, call)?;
            return Some(
                displaced.end(Ending::unknown("BadAnswer", "its task's id was used again")),
            );
        }
        let ending = Ending::of(answer);
        if ending.status == Status::Paused {
            let mut paused = lock(&self.recorder.paused);
            if paused.len() >= MAX_PAUSED {
                paused.clear();
            }
            let key = round(call.likeness, request_state.as_deref());
            paused.entry(key).or_default().push(call.intent.clone());
        }
        Some(call.end(ending))
    }

    fn end_task(&self, task: Text, ending: Ending) -> Option<Draft> {
        let call = lock(&self.recorder.tasks).remove(&(self.session.clone(), task))?;
        Some(call.end(ending))
    }

    /// Records that no answer will come to the calls that are left, and ends the session.
    pub fn close(&self, reason: &str) {
        let mut talk = lock(&self.talk);
        talk.closed = true;
        let mut calls: Vec<Call> = (talk.asked.drain())
            .filter_map(|(_, it)| if let Asked::Call(call) = it { Some(call) } else { None })
            .collect();
        if self.session.is_some() {
            let mut tasks = lock(&self.recorder.tasks);
            calls.extend(tasks.extract_if(|key, _| key.0 == self.session).map(|(_, call)| call));
        }
        let outcomes = calls.into_iter().map(|it| it.end(Ending::unknown("Disconnected", reason)));
        let end = talk.started.take().map(|scope| session_mark(What::SessionEnd, &scope));
        self.recorder.submit(outcomes.chain(end));
    }
}

fn session_mark(what: What, scope: &Scope) -> Draft {
    let handling = Handling { abridge: true, ..Handling::default() };
    Draft { handling, ..Draft::of(what).within(scope) }
}

fn likeness(scope: &Scope, name: &str, args: &Named) -> Hash {
    let mut spelt = Vec::new();
    Value::from(vec![scope.session.as_deref(), scope.agent.as_deref(), Some(name)])
        .write_json(&mut spelt);
    for (name, value) in args {
        Value::from(name.clone()).write_json(&mut spelt);
        value.write_json(&mut spelt);
    }
    Hash::of(&[&spelt])
}

fn round(likeness: Hash, request_state: Option<&str>) -> Hash {
    Hash::of(&[&likeness.0, request_state.unwrap_or_default().as_bytes()])
}

/// The trace and span in a W3C `traceparent`. They are stored in the clear, so nothing else passes.
fn trace(traceparent: &str) -> Option<(Text, Text)> {
    let mut parts = traceparent.split('-').skip(1);
    let mut id = |length: usize| {
        let part = parts.next()?;
        let hex = part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        (hex && part.len() == length && part.bytes().any(|it| it != b'0')).then(|| part.into())
    };
    Some((id(32)?, id(16)?))
}
