//! Three servers share a stream under load, while they and then the store are killed.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::services::{Postgres, free_port, until};
use super::site::{Store, decisions};
use crate::common::{ACTUM, Background};

const MACHINES: [&str; 3] = ["a", "b", "c"];

/// The acknowledgement of `draft`; nothing if the server, or its store, is away.
fn post(port: u16, token: &str, draft: &str) -> Option<Value> {
    let (mut server, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    let head = format!(
        "Host: localhost\r\nConnection: close\r\nAuthorization: Bearer {token}\r\nContent-Length: {}",
        draft.len()
    );
    server
        .write_all(
            format!("POST /v1/streams/default/entries HTTP/1.1\r\n{head}\r\n\r\n{draft}")
                .as_bytes(),
        )
        .ok()?;
    server.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    match &head[9..12] {
        "200" | "201" => serde_json::from_str(body).ok(),
        "503" => None,
        _ => panic!("{answer}"),
    }
}

/// Ends the callers however the test does.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn survives(mut store: Store) {
    let site = store.site("fleet");
    let token =
        site.actum("a", "token create --role writer --agent bot").ok().out.trim().to_owned();
    let ports = MACHINES.map(|_| free_port());
    let mut commands = MACHINES.map(|machine| site.command(machine, ACTUM));
    for (command, port) in commands.iter_mut().zip(ports) {
        command
            .args(["serve", "--listen", &format!("127.0.0.1:{port}")])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
    }
    let (readers, _home, _proxy) =
        (MACHINES.map(|machine| site.log(machine)), site.home, site.proxy);
    let mut start = |at: usize| Some(Background(commands[at].spawn().unwrap()));
    let mut servers = [0, 1, 2].map(&mut start);

    // Each id that was acknowledged, with its sequence number; and how many each server gave.
    let (acked, stopped) = (Mutex::new((BTreeMap::new(), [0; 3])), AtomicBool::new(false));
    let call = |caller: usize| {
        for n in 0.. {
            let id = format!("call-{caller}-{n}");
            let draft = json!({"kind": "intent", "id": id, "action": "ping", "subject": format!("c_{n}"), "args": {"id": id}});
            // A caller that hears nothing sends the same draft to the next server.
            for at in (caller..).map(|at| at % 3) {
                if stopped.load(SeqCst) {
                    return;
                } else if let Some(ack) = post(ports[at], &token, &draft.to_string()) {
                    let (ids, counts) = &mut *acked.lock().unwrap();
                    ids.insert(id, ack["seq"].as_u64().unwrap());
                    counts[at] += 1;
                    break;
                }
                thread::sleep(Duration::from_millis(10));
            }
        }
    };
    let progress = |running: &[usize]| {
        let before = acked.lock().unwrap().1;
        until("every server has recorded more", || {
            let now = acked.lock().unwrap().1;
            running.iter().all(|at| now[*at] >= before[*at] + 12)
        });
    };
    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        (0..9).for_each(|caller| drop(scope.spawn(move || call(caller))));
        for (at, server) in servers.iter_mut().enumerate() {
            progress(&[0, 1, 2]);
            *server = None;
            progress(&[(at + 1) % 3, (at + 2) % 3]);
            *server = start(at);
        }
        progress(&[0, 1, 2]);
        match &mut store {
            Store::Bucket(minio, _) => minio.kill(),
            Store::Database(postgres) => postgres.kill(),
            Store::Folder => unreachable!(),
        }
        for port in ports {
            assert_eq!(post(port, &token, r#"{"kind":"intent","action":"while_away"}"#), None);
        }
        match &mut store {
            Store::Bucket(minio, _) => minio.start(),
            Store::Database(postgres) => postgres.start(),
            Store::Folder => unreachable!(),
        }
        progress(&[0, 1, 2]);
    });
    drop(servers);

    assert!(readers.iter().all(|log| log.verify().unwrap().is_verified()));
    let mut recorded = BTreeMap::new();
    for decision in serde_json::to_value(decisions(&readers[1])).unwrap().as_array().unwrap() {
        assert_eq!(decision["args"]["id"], decision["id"]);
        let earlier = recorded
            .insert(decision["id"].as_str().unwrap().to_owned(), decision["seq"].as_u64().unwrap());
        assert_eq!(earlier, None, "{decision}");
    }
    for (id, seq) in &acked.into_inner().unwrap().0 {
        assert_eq!(recorded.get(id), Some(seq), "{id}");
    }
}

#[test]
fn three_servers_on_a_bucket() {
    survives(Store::bucket());
}

#[test]
fn three_servers_on_a_database() {
    survives(Store::Database(Postgres::new()));
}
