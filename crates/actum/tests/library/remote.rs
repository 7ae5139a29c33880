//! The client, against a stand-in for a server behind a proxy that misbehaves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use actum::tokens::{Grant, Token};
use actum::{Code, Draft, Log, Options};
use serde_json::{Value, json};

use crate::common::fails;

#[derive(Default)]
struct State {
    /// The answer to every request, if it is not left to the server.
    status: Option<u16>,
    requests: Vec<String>,
    recorded: Vec<Value>,
}

/// It takes requests of up to 2,000 bytes.
fn stand_in(folder: &std::path::Path) -> (Log, Arc<Mutex<State>>) {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let location = format!("http://{}/default", socket.local_addr().unwrap()).into();
    let mut options = Options { location, ..Options::inside(folder) };
    options.connection.token = Some(Token::random());
    let state = Arc::new(Mutex::new(State::default()));
    let shared = state.clone();
    std::thread::spawn(move || {
        for client in socket.incoming() {
            let mut client = BufReader::new(client.unwrap());
            let lines = client.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|it| it.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
            client.read_exact(&mut body).unwrap();
            let mut state = shared.lock().unwrap();
            state.requests.push(head[0].clone());
            let status = state.status.unwrap_or(if body.len() > 2000 { 413 } else { 200 });
            let mut answers = Vec::new();
            if status == 200 {
                for group in serde_json::from_slice::<Vec<Vec<Value>>>(&body).unwrap() {
                    let ack = json!({ "seq": 1, "id": "a", "duplicate": false });
                    answers.push(json!({ "acks": vec![ack; group.len()] }));
                    state.recorded.extend(group);
                }
            }
            let answer = json!(answers);
            write!(client.get_mut(), "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{answer}")
                .unwrap();
        }
    });
    (options.open().unwrap(), state)
}

fn note(text: &str, retry: bool) -> Draft {
    let mut draft = Draft::from_json(&json!({ "kind": "note", "text": text }).to_string()).unwrap();
    draft.handling.retry = retry;
    draft
}

#[test]
fn what_is_owed_outlasts_failures_that_are_not_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let (log, state) = stand_in(folder.path());
    let texts = ["a".repeat(900), "b".repeat(900), "c".repeat(900)];
    for (status, text) in [404, 401, 404].into_iter().zip(&texts) {
        state.lock().unwrap().status = Some(status);
        fails(log.append(note(text, true)), Code::BadInput, "being retried");
        fails(log.flush(), Code::BadInput, &status.to_string());
    }
    state.lock().unwrap().status = None;
    fails(log.append(note(&"x".repeat(3000), true)), Code::TooLarge, "413");
    log.flush().unwrap();
    let recorded = state.lock().unwrap().recorded.clone();
    assert_eq!(recorded.iter().map(|it| it["text"].as_str().unwrap()).collect::<Vec<_>>(), texts);
}

#[test]
fn a_token_is_revoked_by_its_id_even_when_it_is_pasted() {
    let folder = tempfile::tempdir().unwrap();
    let ((log, state), token) = (stand_in(folder.path()), Token::random());
    state.lock().unwrap().status = Some(404);
    fails(log.revoke_token(token.expose()), Code::BadInput, "404");
    let id = Grant::id_of(&token.sha256());
    let sent = state.lock().unwrap().requests.clone();
    assert_eq!(sent, [format!("DELETE /v1/streams/default/tokens/{id} HTTP/1.1")]);
}
