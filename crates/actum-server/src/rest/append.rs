//! The routes that write.

use actum::tokens::Permit;
use actum::{Ack, Appended, Code, Draft, Error};
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_stream::StreamExt;

use crate::write::{Room, Trace};
use crate::{Failure, Server};

/// What became of one group of a batch.
#[derive(Serialize)]
pub struct GroupResult {
    acks: Vec<Ack>,
    error: Option<Error>,
}

/// Reads a request's text, within the limits on size, memory and time.
pub async fn text(server: &Server, body: Body) -> Result<(String, Room), Failure> {
    let mut room = server.room(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let read = async {
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Error::bad_input("the request was cut short"))?;
            server.grow(&mut room, bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok::<_, Failure>(())
    };
    tokio::time::timeout(server.client_timeout(), read).await.map_err(|_| {
        let message = "the request took too long to arrive; send it again";
        Failure::new(StatusCode::REQUEST_TIMEOUT, Code::Unavailable, message)
    })??;
    let mut text =
        String::from_utf8(bytes).map_err(|_| Error::bad_input("the request is not UTF-8"))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok((text, room))
}

pub async fn entries(
    State(server): State<Server>,
    Path(stream): Path<String>,
    request: Request,
) -> Result<Response, Failure> {
    let access = server.authorize(request.headers(), &stream, Permit::Write)?;
    let trace = Trace::of(request.headers());
    let (json, room) = text(&server, request.into_body()).await?;
    let many = json.trim_start().starts_with('[');
    let parse = move || Ok(vec![Draft::many_from_json(&json)]);
    match server.append(access, trace, room, parse).await?.remove(0) {
        Appended { acks, error: Some(error) } => Err(Failure { acks, ..error.into() }),
        Appended { acks, .. } if many => Ok(Json(acks).into_response()),
        appended => Ok(Json(appended.one()?).into_response()),
    }
}

pub async fn batches(
    State(server): State<Server>,
    Path(stream): Path<String>,
    request: Request,
) -> Result<Json<Vec<GroupResult>>, Failure> {
    let access = server.authorize(request.headers(), &stream, Permit::Know)?;
    // An approver's answers come this way too. Each draft is checked against the role.
    access.grant.require(Permit::Answer).or_else(|_| access.grant.require(Permit::Write))?;
    let trace = Trace::of(request.headers());
    let (json, room) = text(&server, request.into_body()).await?;
    let parse = move || {
        let groups: Vec<&RawValue> = serde_json::from_str(&json).map_err(|_| {
            Error::bad_input("a batch must be a JSON array, of drafts or of arrays of them")
        })?;
        if groups.len() > 10_000 {
            return Err(Error::new(Code::TooLarge, "a batch has at most 10,000 groups"));
        }
        Ok(groups.iter().map(|group| Draft::many_from_json(group.get())).collect())
    };
    let results = server.append(access, trace, room, parse).await?;
    Ok(Json(
        results.into_iter().map(|Appended { acks, error }| GroupResult { acks, error }).collect(),
    ))
}
