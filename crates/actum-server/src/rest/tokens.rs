//! The routes with which an admin manages tokens.

use actum::remote::wire::NewToken;
use actum::tokens::{Permit, Token};
use axum::body::Body;
use axum::response::Response;

use super::append::text;
use super::params::{Asked, object};
use super::{JSON, schema, typed};
use crate::Failure;
use crate::ask::json;

/// The stream's tokens, without their secrets
#[utoipa::path(get, path = "/v1/streams/{stream}/tokens",
    responses((status = 200, description = "Those in force, and those that have lapsed", body = Vec<schema::Grant>)))]
pub async fn list(asked: Asked) -> Result<Response, Failure> {
    let access = asked.access(Permit::Manage)?;
    Ok(typed(JSON, asked.server.read(move || Ok(json(&access.stream.log.tokens()?))).await?))
}

/// Create a token
#[utoipa::path(post, path = "/v1/streams/{stream}/tokens", request_body = schema::NewToken,
    responses((status = 200, description = "With `token`, if the server made it", body = schema::Grant)))]
pub async fn create(asked: Asked, body: Body) -> Result<Response, Failure> {
    let access = asked.access(Permit::Manage)?;
    let (text, room) = text(&asked.server, &access, body).await?;
    let create = move || {
        let (new, token): (NewToken, _) = (object(&text)?, Token::random());
        let (given, by) = (new.sha256, access.grant.holder());
        let grant =
            access.stream.writer.add_token_by(&by, given.unwrap_or(token.sha256()), new.terms())?;
        let mut shown = serde_json::json!(grant);
        if given.is_none() {
            shown["token"] = token.expose().into();
        }
        Ok(shown.to_string())
    };
    Ok(typed(JSON, room.run(create).await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/streams/{stream}/tokens/{token}",
    responses((status = 200, description = "It no longer works", body = schema::Grant)))]
pub async fn revoke(asked: Asked) -> Result<Response, Failure> {
    let (access, id) = (asked.access(Permit::Manage)?, asked.name().to_owned());
    // This takes no room, so that a flood of drafts cannot keep its own token alive.
    let revoke = move || access.stream.writer.revoke_token_by(&access.grant.holder(), &id);
    let revoked =
        tokio::task::spawn_blocking(revoke).await.map_err(|_| crate::pool::panicked())??;
    Ok(typed(JSON, json(&revoked)))
}
