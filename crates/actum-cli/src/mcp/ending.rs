//! What a server's message says of a call, in revisions 2025-11-25 and 2026-07-28.

use actum::draft::Reported;
use actum::{Answer, Outcome, Ref, Status, Text, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::foreign;

/// A server's message, with its values left unread until they are known to matter.
#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    pub method: Option<Text>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// The members of a result, or of a task, that say where the call stands.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State<'a> {
    is_error: Option<bool>,
    result_type: Option<Text>,
    pub request_state: Option<Text>,
    pub task_id: Option<Text>,
    status: Option<Text>,
    status_message: Option<Text>,
    #[serde(borrow)]
    task: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// How a call ended.
pub struct Ending {
    pub status: Status,
    result: Option<Value>,
    error: Option<(Text, Value)>,
}

impl<'a> State<'a> {
    pub fn of(json: Option<&'a RawValue>) -> Option<Self> {
        serde_json::from_str(json?.get()).ok()
    }

    /// The task that the server started in place of answering, if it did.
    pub fn started_task(self) -> Option<Self> {
        let task = match self.result_type.as_deref() {
            Some("task") => self,
            _ => Self::of(self.task)?,
        };
        task.task_id.is_some().then_some(task)
    }

    /// How this task ended. In the older revision a completed one is silent until `tasks/result`.
    pub fn task_ending(&self) -> Option<Ending> {
        let message = self.status_message.as_deref();
        match (self.status.as_deref()?, self.error) {
            ("completed", _) => self.result.map(Ending::returned),
            ("failed", Some(error)) => Some(Ending::raised(error)),
            ("failed", None) => {
                Some(Ending::new(Status::Failed, "TaskFailed", message.unwrap_or("it failed")))
            }
            ("cancelled", _) => Some(Ending::unknown("Cancelled", "its task was cancelled")),
            _ => None,
        }
    }
}

impl Ending {
    pub fn new(status: Status, error_type: &str, message: impl Into<Value>) -> Self {
        Self { status, result: None, error: Some((error_type.into(), message.into())) }
    }

    pub fn unknown(error_type: &str, message: &str) -> Self {
        Self::new(Status::Unknown, error_type, message)
    }

    /// What the answer to a call says.
    pub fn of(answer: &Message<'_>) -> Self {
        match (answer.error, answer.result) {
            (Some(error), _) => Self::raised(error),
            (None, Some(result)) => Self::returned(result),
            (None, None) => Self::unknown("BadAnswer", "the answer has no result and no error"),
        }
    }

    fn raised(error: &RawValue) -> Self {
        Self::new(Status::Failed, "JsonRpcError", foreign::returned(error))
    }

    fn returned(json: &RawValue) -> Self {
        let result = foreign::returned(json);
        let plain = |status| Self { status, result: None, error: None };
        let state = State::of(Some(json));
        let ending = match state.as_ref().map(|it| (it.result_type.as_deref(), it.is_error)) {
            Some((Some("input_required"), _)) => plain(Status::Paused),
            Some((_, Some(true))) => Self::new(Status::Failed, "ToolError", text_of(&result)),
            Some((None | Some("complete"), _)) => plain(Status::Ok),
            _ => Self::unknown("BadAnswer", "the result is not of a kind that is known"),
        };
        Self { result: Some(result), ..ending }
    }

    /// The outcome of `intent`. A call that fails once its user has declined was refused.
    pub fn outcome(self, intent: Ref, declined: bool, reported: Vec<Reported>) -> Outcome {
        let refused = declined && self.status == Status::Failed;
        let mut outcome =
            foreign::outcome(intent, if refused { Status::Refused } else { self.status });
        (outcome.what.error_type, outcome.what.error) = self.error.unzip();
        (outcome.what.result, outcome.what.reported) = (self.result, reported);
        outcome
    }
}

fn text_of(result: &Value) -> String {
    let Some(Value::Array(blocks)) = result.get("content") else { return String::new() };
    blocks.iter().filter_map(|block| block.get("text")?.as_str()).collect::<Vec<_>>().join("\n")
}

/// The user's answer to an elicitation, as an approval. A form that was sent with a box left
/// unticked may mean either, and is not reported.
pub fn elicited(response: &Value) -> Option<Reported> {
    let fields = response.get("content").map(Value::members).unwrap_or_default();
    let answer = match response.get("action")?.as_str()? {
        "accept" if fields.iter().all(|(_, it)| *it != Value::Bool(false)) => Answer::Approved,
        "decline" => Answer::Denied,
        _ => return None,
    };
    Some(Reported { by: "mcp-elicitation".into(), answer })
}
