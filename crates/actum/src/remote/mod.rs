//! A stream behind `actum serve`. The client holds a token and no keys.
//!
//! `send` appends, `read` and `ask` read, and all go through `http`. Whatever can be checked against a
//! fingerprint is checked here, and the server's word for its own fingerprint is never trusted.

pub(crate) mod ask;
#[cfg(feature = "remote")]
mod http;
#[cfg(not(feature = "remote"))]
#[path = "absent.rs"]
mod http;
mod read;
mod send;
mod unrecorded;
pub mod wire;

use std::env;
use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

pub(crate) use http::post;
pub(crate) use send::{Outgoing, Sender};

use crate::tokens::Token;
use crate::{Code, Error, Log, Options, Result};

/// How to reach a server. The default follows the `ACTUM_*` variables.
#[derive(Debug, Clone)]
pub struct Connection {
    /// The bearer token: `ACTUM_TOKEN`.
    pub token: Option<Token>,
    /// A PEM file of the authorities to trust instead of the system's: `ACTUM_CA_FILE`.
    pub ca_file: Option<PathBuf>,
    /// Whether the token may go over plain HTTP beyond loopback: `ACTUM_ALLOW_HTTP=1`.
    pub allow_http: bool,
    /// How long to keep trying a server that is down or busy: `ACTUM_RETRY_SECONDS`, or five.
    pub patience: Duration,
}

impl Default for Connection {
    fn default() -> Self {
        let set = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let seconds = set("ACTUM_RETRY_SECONDS").and_then(|it| it.trim().parse().ok());
        Self {
            token: set("ACTUM_TOKEN").map(|token| token.as_str().into()),
            ca_file: set("ACTUM_CA_FILE").map(PathBuf::from),
            allow_http: set("ACTUM_ALLOW_HTTP").is_some_and(|it| matches!(it.trim(), "1" | "true")),
            patience: Duration::try_from_secs_f64(seconds.unwrap_or(5.0)).unwrap_or_default(),
        }
    }
}

/// One process's connections to one stream of a server.
pub(crate) struct Client {
    http: http::Http,
    patience: Duration,
}

/// An answer that has begun to arrive.
pub(crate) struct Reply {
    pub status: u16,
    pub length: Option<u64>,
    pub body: Box<dyn Read + Send + Sync>,
}

/// Why one attempt failed.
enum Failed {
    /// The same request may work in a moment.
    Passing(Error),
    Lasting(Error),
}

impl Log {
    /// A client for one read, if this stream is behind a server. Reads share no connection, so
    /// neither a long one nor a fork gets in another's way.
    pub(crate) fn server(&self) -> Result<Option<Client>> {
        // The first query of a long stream waits for the server to index it.
        let client = |_| Client::new(self.options(), Duration::from_secs(600));
        self.options().url().inspect(|_| self.await_submitted()).map(client).transpose()
    }
}

impl Client {
    /// `silence` is how long the server may say nothing.
    pub fn new(options: &Options, silence: Duration) -> Result<Self> {
        let url = options.url().expect("only a stream behind a server has a client");
        let http = http::Http::new(url, &options.connection, silence)?;
        Ok(Self { http, patience: options.connection.patience })
    }

    /// Fails if the URL cannot name a stream, or would give the token away.
    pub fn check(url: &str, connection: &Connection) -> Result<()> {
        http::Address::parse(url, connection).map(drop)
    }

    /// Makes a request that is safe to repeat, and repeats it while its failure may pass. `take`
    /// reads a good answer. `route` follows the stream's URL.
    fn call<T>(
        &self,
        (method, route, body): (&str, &str, &[u8]),
        take: impl Fn(Reply) -> std::io::Result<T>,
    ) -> Result<T> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            let attempt =
                self.http.send(method, route, body).and_then(|reply| match reply.status {
                    200..300 => take(reply).map_err(|cause| Failed::Passing(cut_short(&cause))),
                    _ => Err(refusal(reply)),
                });
            match attempt {
                Ok(answer) => return Ok(answer),
                Err(Failed::Passing(_)) if began.elapsed() < self.patience => {}
                Err(Failed::Passing(error) | Failed::Lasting(error)) => return Err(error),
            }
            // Spread out, so that clients do not all return to a restarted server at once.
            let spread = getrandom::u32().map_or(1.0, |it| 0.5 + f64::from(it % 1000) / 1000.0);
            std::thread::sleep(pause.mul_f64(spread));
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    /// The whole of an answer.
    fn bytes(&self, method: &str, route: &str, body: &[u8]) -> Result<Vec<u8>> {
        self.call((method, route, body), |reply| {
            let mut bytes = Vec::new();
            reply.body.take(wire::MAX_ANSWER).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    fn json<T: DeserializeOwned>(&self, method: &str, route: &str, body: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.bytes(method, route, body)?).map_err(garbled)
    }

    /// An answer that is read as it arrives.
    fn stream(&self, route: &str) -> Result<Reply> {
        self.call(("GET", route, &[]), Ok)
    }
}

fn refusal(reply: Reply) -> Failed {
    let status = reply.status;
    let error =
        serde_json::from_reader::<_, Error>(std::io::BufReader::new(reply.body.take(1 << 20)));
    match (status, error) {
        (408 | 429, Ok(error)) => Failed::Passing(error),
        (_, Ok(error)) => Failed::Lasting(error),
        (408 | 429 | 500.., Err(_)) => {
            let message = format!("a proxy answered {status}; check that the server is running");
            Failed::Passing(Error::new(Code::Unavailable, message))
        }
        (_, Err(_)) => Failed::Lasting(Error::new(
            if status == 413 { Code::TooLarge } else { Code::BadInput },
            format!(
                "the answer, {status}, is not from an Actum server; check the stream's URL, and any proxy"
            ),
        )),
    }
}

fn cut_short(cause: &std::io::Error) -> Error {
    Error::new(Code::Unavailable, format!("the server's answer was cut short: {cause}; try again"))
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    let advice = "check the stream's URL, and that the server is not a later release";
    Error::new(Code::Unavailable, format!("the server's answer cannot be read ({cause}); {advice}"))
}

/// `text` as one segment of a path, or one value of a query.
fn escaped(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    text.bytes()
        .map(|it| if plain(it) { char::from(it).into() } else { format!("%{it:02X}") })
        .collect()
}
