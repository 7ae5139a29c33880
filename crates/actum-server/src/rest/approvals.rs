//! The routes about rules, and the calls that they hold for approval.

use actum::draft::What;
use actum::tokens::Permit;
use actum::{Answer, Result};
use axum::body::Body;
use axum::response::Response;

use super::append::text;
use super::params::{Asked, object};
use super::{JSON, TEXT, schema, typed};
use crate::Failure;
use crate::ask::json;
use crate::write::Trace;

/// The rules in force
#[utoipa::path(get, path = "/v1/streams/{stream}/rules",
    responses((status = 200, description = "The rules file, or null", body = Option<schema::Rules>)))]
pub async fn rules(asked: Asked) -> Result<Response, Failure> {
    let access = asked.access(Permit::Know)?;
    Ok(typed(JSON, asked.server.read(move || access.rules_json()).await?))
}

/// The calls that wait for approval
#[utoipa::path(get, path = "/v1/streams/{stream}/requests", params(schema::Proving),
    responses((status = 200, description = "Oldest first", body = Vec<schema::Request>)))]
pub async fn requests(mut asked: Asked) -> Result<Response, Failure> {
    let (access, proved) = (asked.access(Permit::SeeRequests)?, asked.one("proved")? == Some(true));
    let list = move || {
        let reader = access.stream.log.read()?;
        let all = reader.pending()?.into_iter().map(|it| reader.prove_request(it, proved));
        Ok(json(&all.collect::<Result<Vec<_>>>()?))
    };
    Ok(typed(JSON, asked.server.read(list).await?))
}

/// One call that waits for approval
#[utoipa::path(get, path = "/v1/streams/{stream}/requests/{request}", params(schema::Proving),
    responses((status = 200, description = "The call, exactly as it would run", body = schema::Request)))]
pub async fn request(mut asked: Asked) -> Result<Response, Failure> {
    let (access, name) = (asked.access(Permit::SeeRequests)?, asked.entry());
    let proved = asked.one("proved")? == Some(true);
    let show = move || {
        let reader = access.stream.log.read()?;
        Ok(json(&reader.prove_request(reader.request(&name)?, proved)?))
    };
    Ok(typed(JSON, asked.server.read(show).await?))
}

/// The text for an approver to sign
///
/// Sign it with `ssh-keygen -Y sign -n actum-approval`.
#[utoipa::path(get, path = "/v1/streams/{stream}/requests/{request}/statement",
    params(("by" = String, Query, description = "The approver's name"),
        ("answer" = schema::Answer, Query, description = "What they say")),
    responses((status = 200, description = "The statement", body = String, content_type = "text/plain")))]
pub async fn statement(mut asked: Asked) -> Result<Response, Failure> {
    let (access, name) = (asked.access(Permit::Answer)?, asked.entry());
    let (by, answer): (String, Answer) = (asked.required("by")?, asked.required("answer")?);
    let make = move || Ok(access.stream.log.request(&name)?.statement(&by, answer));
    Ok(typed(TEXT, asked.server.read(make).await?))
}

/// Hand in an approver's signed approval
#[utoipa::path(post, path = "/v1/streams/{stream}/requests/{request}/approve", request_body = schema::Signed,
    responses((status = 200, description = "It is recorded", body = schema::Ack)))]
pub async fn approve(asked: Asked, body: Body) -> Result<Response, Failure> {
    answer(asked, body, Answer::Approved).await
}

/// Hand in an approver's signed denial
#[utoipa::path(post, path = "/v1/streams/{stream}/requests/{request}/deny", request_body = schema::Signed,
    responses((status = 200, description = "It is recorded", body = schema::Ack)))]
pub async fn deny(asked: Asked, body: Body) -> Result<Response, Failure> {
    answer(asked, body, Answer::Denied).await
}

async fn answer(asked: Asked, body: Body, answer: Answer) -> Result<Response, Failure> {
    let (access, request) = (asked.access(Permit::Answer)?, asked.entry());
    let (text, room) = text(&asked.server, &access, body).await?;
    let parse = move || {
        let schema::Signed { by, sig, reason } = object(&text)?;
        let (by, sig, reason) = (by.into(), sig.into(), reason.map(Into::into));
        Ok(vec![Ok(vec![What::Approval { request, by, answer, sig, reason }.into()])])
    };
    let mut results = asked.server.append(access, Trace::NONE, room, parse).await?;
    Ok(typed(JSON, json(&results.remove(0).one()?)))
}
