//! The REST interface.

mod append;
mod health;

use actum::{Code, Error};
use axum::Router;
use axum::routing::{get, post};

use crate::{Failure, Server};

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/healthz", get(health::healthz))
        .route("/readyz", get(health::readyz))
        .route("/metrics", get(health::metrics))
        .route("/v1/streams/{stream}/entries", post(append::entries))
        .route("/v1/streams/{stream}/batches", post(append::batches))
}

pub async fn no_route() -> Failure {
    Error::new(Code::NotFound, "there is no such route; /openapi.json lists them").into()
}
