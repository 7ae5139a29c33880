//! Between gRPC's messages and the library's types.

use actum::{Code, Draft, Error, Filter, Intent, Outcome, Ref, Result, Scope, Text, Value};
use axum::http::StatusCode;
use serde_json::json;
use tonic::Status;

use super::proto::{self, draft::Kind};
use crate::Failure;
use crate::observe::log;

/// Empty text stands for none.
pub fn text(text: String) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

pub fn entry(name: &str) -> Ref {
    let Ok(entry) = name.parse();
    entry
}

fn value(field: &str, json: &str, levels: usize) -> Result<Option<Value>> {
    let parsed = (!json.is_empty()).then(|| Value::parse_document(json, levels)).transpose();
    parsed.map_err(|cause| Error::bad_input(format!("`{field}` is not valid JSON: {cause}")))
}

pub fn draft(draft: proto::Draft) -> Result<Draft> {
    match draft
        .kind
        .ok_or_else(|| Error::bad_input("a draft needs `intent`, `outcome` or `json`"))?
    {
        Kind::Json(json) => Draft::from_json(&json),
        Kind::Intent(it) => {
            let mut intent = Intent::new(it.action);
            intent.what.args = match value("args_json", &it.args_json, 1)? {
                Some(Value::Object(args)) => args,
                Some(_) => return Err(Error::bad_input("`args_json` must be an object")),
                None => Vec::new(),
            };
            (intent.id, intent.what.target, intent.what.policy) =
                (text(it.id), text(it.target), text(it.policy));
            intent.scope = Scope {
                agent: text(it.agent),
                session: text(it.session),
                on_behalf_of: text(it.on_behalf_of),
                subject: text(it.subject),
                ..Scope::default()
            };
            Ok(intent.into())
        }
        Kind::Outcome(it) => {
            let mut outcome = Outcome::new(it.intent.as_str(), it.status.parse()?);
            outcome.what.result = value("result_json", &it.result_json, 0)?;
            (outcome.what.error, outcome.what.error_type) =
                (text(it.error).map(Into::into), text(it.error_type));
            Ok(outcome.into())
        }
    }
}

pub fn filter(filter: Option<proto::Filter>) -> Result<Filter> {
    let it = filter.unwrap_or_default();
    Ok(Filter {
        action: text(it.action),
        agent: text(it.agent),
        target: text(it.target),
        subject: text(it.subject),
        policy: text(it.policy),
        status: text(it.status).map(|status| status.parse()).transpose()?,
        session: text(it.session),
        trace: text(it.trace),
        approver: text(it.approver),
        input: text(it.input),
        since: text(it.since),
        until: text(it.until),
        condition: text(it.r#where),
        limit: it.limit,
        newest_first: it.newest_first,
        cursor: it.cursor,
        complete: it.complete,
    })
}

/// `whole` is what its `json` holds.
pub fn decision(it: &actum::Decision, whole: &impl serde::Serialize) -> proto::Decision {
    proto::Decision {
        seq: it.seq,
        id: it.id.to_string(),
        time: it.time.to_string(),
        agent: it.agent.to_string(),
        action: it.action.to_string(),
        status: it.status.to_string(),
        json: crate::ask::json(whole),
    }
}

impl From<actum::Ack> for proto::Ack {
    fn from(ack: actum::Ack) -> Self {
        Self { seq: ack.seq, id: ack.id.into(), duplicate: ack.duplicate }
    }
}

impl From<Failure> for Status {
    fn from(Failure { status, error, acks }: Failure) -> Self {
        use tonic::Code as Grpc;
        let code = match error.code {
            _ if status == StatusCode::TOO_MANY_REQUESTS => Grpc::ResourceExhausted,
            Code::BadInput | Code::TooLarge => Grpc::InvalidArgument,
            Code::Unauthenticated => Grpc::Unauthenticated,
            Code::Forbidden | Code::Refused => Grpc::PermissionDenied,
            Code::NotFound => Grpc::NotFound,
            Code::Conflict => Grpc::AlreadyExists,
            Code::Damaged | Code::RolledBack => Grpc::DataLoss,
            Code::Unavailable | Code::Closed => Grpc::Unavailable,
            _ => Grpc::FailedPrecondition,
        };
        let level = if status.is_server_error() { "error" } else { "warn" };
        log(level, "call failed", json!({ "code": error.code }));
        // The message travels in a header, which clients limit to a few kilobytes.
        let mut status = Self::new(code, &error.message[..error.message.floor_char_boundary(1500)]);
        let metadata = status.metadata_mut();
        metadata.insert("actum-code", error.code.to_string().parse().expect("codes are ASCII"));
        metadata.insert("actum-recorded", acks.len().into());
        if let Some(entry) = error.entry {
            metadata.insert("actum-entry", entry.seq.into());
        }
        status
    }
}
