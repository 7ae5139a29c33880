//! A loopback proxy in front of a test's own store, which counts requests and makes some go wrong.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::services::until;

/// What becomes of some bytes from the client.
#[derive(Clone)]
pub enum Fault {
    /// The connection breaks before the store has them.
    Before,
    /// The store acts on them, and its reply is lost.
    After,
    /// The store never has them, and the client gets this HTTP status and body.
    Answer(u16, String),
    /// They wait until this is set.
    Hold(Arc<AtomicBool>),
}

type Rule = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    /// The first line of each HTTP request.
    requests: Vec<String>,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

/// Whether these bytes carry the end of a commit.
pub fn is_commit(text: &str) -> bool {
    text.contains(r#"{"kind":"seal""#)
}

impl Proxy {
    pub fn to(store: u16) -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    relay(&client, &TcpStream::connect(("127.0.0.1", store))?, &state)
                });
            }
        });
        proxy
    }

    /// From now on, `rule` judges whatever a client sends.
    pub fn rule(&self, rule: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Makes `faults` befall the next things sent that `match`, one each. The result says when all have.
    pub fn befall(&self, matches: fn(&str) -> bool, faults: &[Fault]) -> impl Fn() -> bool + use<> {
        let left = Arc::new(Mutex::new(faults.iter().rev().cloned().collect::<Vec<_>>()));
        let seen = left.clone();
        self.rule(move |text| matches(text).then(|| left.lock().unwrap().pop()).flatten());
        move || seen.lock().unwrap().is_empty()
    }

    /// The HTTP requests since this was last called.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

/// MinIO closes a connection after a 412, unannounced. A fault aimed at the next request on it would
/// befall one that was never going to arrive.
fn announcing_close(reply: &[u8]) -> Vec<u8> {
    const REFUSED: &[u8] = b"HTTP/1.1 412 Precondition Failed\r\n";
    let announced = |rest| [REFUSED, b"Connection: close\r\n", rest].concat();
    reply.strip_prefix(REFUSED).map_or_else(|| reply.into(), announced)
}

fn relay(
    mut client: &TcpStream,
    mut store: &TcpStream,
    state: &Mutex<State>,
) -> std::io::Result<()> {
    client.set_nodelay(true).and(store.set_nodelay(true))?;
    let lose_reply = AtomicBool::new(false);
    thread::scope(|scope| {
        let lose_reply = &lose_reply;
        scope.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = store.read(&mut buffer)
                && !lose_reply.load(SeqCst)
                && client.write_all(&announcing_close(&buffer[..length])).is_ok()
            {}
            client.shutdown(Shutdown::Both)
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let (text, mut state) =
                (String::from_utf8_lossy(&buffer[..length]), state.lock().unwrap());
            state.requests.extend(text.split_once(" HTTP/1.1\r\n").map(|it| it.0.into()));
            let fault = state.rule.as_mut().and_then(|rule| rule(&text));
            drop(state);
            match fault {
                Some(Fault::Before) => break,
                Some(Fault::After) => lose_reply.store(true, SeqCst),
                Some(Fault::Hold(released)) => until("it is released", || released.load(SeqCst)),
                Some(Fault::Answer(status, body)) => {
                    let head = format!(
                        "ETag: \"0\"\r\nConnection: close\r\nContent-Length: {}",
                        body.len()
                    );
                    let _ = write!(client, "HTTP/1.1 {status} Injected\r\n{head}\r\n\r\n{body}");
                    let _ = std::io::copy(&mut client, &mut std::io::sink());
                    break;
                }
                None => {}
            }
            if store.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        store.shutdown(Shutdown::Both)
    })
}
