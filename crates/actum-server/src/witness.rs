//! The HTTP of `actum witness` (`c2sp.org/tlog-witness`). It takes no token: only the stream's own
//! signature gets a checkpoint cosigned.

use std::sync::Arc;
use std::time::Duration;

use actum::witness::{Refusal, Witness};
use actum::{Code, Error, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::observe::log;

/// How long a connection, which carries one request, may last.
const PATIENCE: Duration = Duration::from_secs(10);

/// Answers on `socket` until the process ends. Nothing is lost if it is killed.
pub fn serve_witness(witness: Witness, socket: std::net::TcpListener) -> Result<()> {
    let router = Router::new()
        .route("/add-checkpoint", post(add_checkpoint))
        .route("/{origin}/checkpoint", get(latest))
        .layer(DefaultBodyLimit::max(128 << 10))
        .with_state(Arc::new(witness));
    let serve = async {
        socket.set_nonblocking(true)?;
        let (socket, room) =
            (tokio::net::TcpListener::from_std(socket)?, Arc::new(Semaphore::new(512)));
        while let Ok(permit) = room.clone().acquire_owned().await {
            let Ok((stream, _)) = socket.accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let service = TowerToHyperService::new(router.clone());
            tokio::spawn(async move {
                let mut builder = Builder::new(TokioExecutor::new());
                builder.http1().keep_alive(false);
                let connection = builder.serve_connection(TokioIo::new(stream), service);
                drop((tokio::time::timeout(PATIENCE, connection).await, permit));
            });
        }
        Ok(())
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(8).enable_all().build();
    runtime
        .and_then(|it| it.block_on(serve))
        .map_err(|cause| Error::new(Code::Unavailable, format!("cannot serve: {cause}")))
}

async fn add_checkpoint(State(witness): State<Arc<Witness>>, body: Bytes) -> Response {
    let answer = spawn_blocking(move || witness.cosign(&body)).await;
    answer.expect("cosigning does not panic").map_or_else(refuse, IntoResponse::into_response)
}

async fn latest(State(witness): State<Arc<Witness>>, Path(origin): Path<String>) -> Response {
    match spawn_blocking(move || witness.latest(&origin)).await.expect("reading does not panic") {
        Ok(Some(note)) => note.into_response(),
        Ok(None) => {
            (StatusCode::NOT_FOUND, "nothing was cosigned for that origin\n").into_response()
        }
        Err(error) => refuse(error.into()),
    }
}

fn refuse(refusal: Refusal) -> Response {
    match refusal {
        Refusal::Malformed => (StatusCode::BAD_REQUEST, "that is not an add-checkpoint request\n"),
        Refusal::Unknown => (StatusCode::NOT_FOUND, "this witness does not follow that stream\n"),
        Refusal::Unsigned => (StatusCode::FORBIDDEN, "the stream's known key did not sign that\n"),
        Refusal::Stale(size) => {
            let kind = [(header::CONTENT_TYPE, "text/x.tlog.size")];
            return (StatusCode::CONFLICT, kind, format!("{size}\n")).into_response();
        }
        Refusal::Inconsistent => {
            log(
                "error",
                "refused an inconsistent checkpoint",
                json!({ "see": "streams/*.refused" }),
            );
            (StatusCode::UNPROCESSABLE_ENTITY, "that does not extend what was cosigned\n")
        }
        Refusal::Failed(error) => {
            log("error", "cannot witness", json!({ "error": error }));
            (StatusCode::SERVICE_UNAVAILABLE, "the witness's log says what failed\n")
        }
    }
    .into_response()
}
