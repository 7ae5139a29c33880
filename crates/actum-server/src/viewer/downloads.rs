//! Receipts and exports, as files to save.

use actum::Result;
use actum::export::Format;
use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::entry::reference;
use super::frame::Visit;
use crate::ask::Piece;
use crate::pool::panicked;
use crate::{Failure, Server};

fn file(name: &str, kind: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &disposition)], body).into_response()
}

pub fn receipt(visit: &Visit) -> Result<Response> {
    let reveal = visit.address.0.iter().filter(|it| it.0 == "reveal").map(|it| &it.1);
    let (name, reveal) = (reference(visit.address.require("seq")?), reveal.collect::<Vec<_>>());
    let (_, made) = visit.attempt(|standing| {
        let reader = standing.reader.clone()?;
        Ok((reader.find(&name, "intent")?, reader.receipt(&name, &reveal)?))
    });
    let (seq, receipt) = made?;
    Ok(file(&format!("receipt-{seq}.json"), "application/json", receipt.to_string().into()))
}

/// The export of a broken stream is given too: it says what it is, as the page around it does.
pub async fn export(server: &Server, visit: Visit) -> Result<Response, Failure> {
    let format: Format = visit.address.require("format")?.parse()?;
    let filter = visit.address.without("format").filter()?;
    let mut pieces = server.export(&visit.access, filter, format, None)?;
    let first = pieces.recv().await.ok_or_else(panicked)??;
    let all = tokio_stream::once(Ok(first)).chain(ReceiverStream::new(pieces));
    let bytes = all.map(|piece| match piece {
        Ok(Piece::Bytes(bytes)) => Ok(bytes),
        Ok(Piece::End(_)) => Ok(Vec::new()),
        Err(failure) => Err(failure.error),
    });
    let name = format!("actum-export.{}", format.extension());
    Ok(file(&name, format.media_type(), Body::from_stream(bytes)))
}
