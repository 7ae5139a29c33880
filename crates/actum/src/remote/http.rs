//! One HTTP request, and where a token may be sent.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderValue, Request, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::{Connection, Failed, Reply};
use crate::error::At;
use crate::{Code, Error, Result};

/// Where a stream's routes are.
pub struct Address {
    /// The scheme, host and port.
    origin: String,
    routes: String,
    is_loopback: bool,
}

pub struct Http {
    agent: ureq::Agent,
    address: Address,
    authorization: HeaderValue,
}

impl Address {
    /// Reads `https://host/NAME`. Anything before the name is a proxy's prefix. No error repeats
    /// the URL, which might have a token in it.
    pub fn parse(url: &str, connection: &Connection) -> Result<Self> {
        let bad = || {
            Error::bad_input(
                "a stream behind a server is https://HOST/NAME, and its token goes in ACTUM_TOKEN",
            )
        };
        let uri: Uri =
            url.parse().ok().filter(|_| !url.contains(['@', '?', '#'])).ok_or_else(bad)?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(bad)?;
        let host = authority.host().trim_matches(['[', ']']);
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        if scheme != "https" && !is_loopback && !connection.allow_http {
            return Err(Error::bad_input(format!(
                "the token would go to {host} in the clear; use https://, or set ACTUM_ALLOW_HTTP=1 \
                 if the network between is private"
            )));
        }
        let (prefix, name) =
            uri.path().trim_end_matches('/').rsplit_once('/').unwrap_or(("", "default"));
        let origin = format!("{scheme}://{authority}");
        let routes =
            format!("{origin}{}/v1/streams/{name}", prefix.trim_end_matches("/v1/streams"));
        Ok(Self { origin, routes, is_loopback })
    }
}

/// An agent that follows no redirect, since that could take a secret elsewhere.
pub fn agent(roots: RootCerts, direct: bool, silence: Duration) -> ureq::Agent {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("actum/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(5)))
        .timeout_per_read(Some(silence))
        .timeout_per_write(Some(silence));
    // A proxy named in the environment would take a request for loopback off the machine.
    if direct { config.proxy(None) } else { config }.build().new_agent()
}

impl Http {
    pub fn new(url: &str, connection: &Connection, silence: Duration) -> Result<Self> {
        let address = Address::parse(url, connection)?;
        let bearer =
            |token: &crate::tokens::Token| format!("Bearer {}", token.expose()).parse().ok();
        let mut authorization: HeaderValue =
            connection.token.as_ref().and_then(bearer).ok_or_else(|| {
                let message =
                    "a server needs a token: set ACTUM_TOKEN to one from `actum token create`";
                Error::new(Code::Unauthenticated, message)
            })?;
        authorization.set_sensitive(true);
        let roots =
            connection.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), authorities)?;
        Ok(Self { agent: agent(roots, address.is_loopback, silence), address, authorization })
    }

    pub(super) fn send(&self, method: &str, route: &str, body: &[u8]) -> Result<Reply, Failed> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.address.routes))
            .header(header::AUTHORIZATION, &self.authorization);
        let sent = match body {
            [] => request.body(()).map(|it| self.agent.run(it)),
            _ => request
                .header(header::CONTENT_TYPE, "application/json")
                .body(body)
                .map(|it| self.agent.run(it)),
        };
        let too_long =
            |_| Failed::Lasting(Error::new(Code::TooLarge, "that is too long for a URL"));
        let (head, body) =
            sent.map_err(too_long)?.map_err(|cause| self.unreachable(&cause))?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            length: body.content_length(),
            body: Box::new(body.into_reader()),
        })
    }

    fn unreachable(&self, cause: &ureq::Error) -> Failed {
        let error = |advice| {
            Error::new(
                Code::Unavailable,
                format!("cannot reach {}: {cause}; {advice}", self.address.origin),
            )
        };
        let is_tls = match cause {
            ureq::Error::Io(cause) => cause.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
            other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
        };
        match is_tls {
            true => Failed::Lasting(error(
                "if its certificate is from your own authority, set ACTUM_CA_FILE",
            )),
            false => Failed::Passing(error("check that `actum serve` is running there")),
        }
    }
}

fn authorities(path: &std::path::Path) -> Result<RootCerts> {
    let pem = std::fs::read(path).at("read", path)?;
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let certificates: Vec<_> = ureq::tls::parse_pem(pem).filter_map(certificate).collect();
    match certificates.is_empty() {
        true => Err(Error::bad_input(format!("{} holds no certificate in PEM", path.display()))),
        false => Ok(certificates.into()),
    }
}

/// Posts `json` to `url`, which is not repeated in the error: a webhook's is its secret.
pub fn post_webhook(url: &str, json: &str) -> Result<()> {
    let host = url
        .parse::<Uri>()
        .ok()
        .and_then(|uri| Some(uri.host()?.trim_matches(['[', ']']).to_owned()));
    let direct = host.is_some_and(|it| {
        it == "localhost" || it.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    });
    let agent = agent(RootCerts::PlatformVerifier, direct, Duration::from_secs(10));
    let cause = match agent.post(url).content_type("application/json").send(json) {
        Ok(answer) if answer.status().is_success() => return Ok(()),
        Ok(answer) => format!("it answered {}", answer.status()),
        Err(ureq::Error::Io(cause)) => cause.to_string(),
        Err(_) => "it could not be reached".into(),
    };
    Err(Error::new(Code::Unavailable, format!("the webhook failed: {cause}")))
}

/// Posts to a witness or a timestamp authority, and gives the status and up to 1 MiB of answer.
/// The error is only the cause, without the URL, which may have a password in it.
pub fn post(url: &str, kind: &str, body: &[u8]) -> Result<(u16, Vec<u8>), String> {
    let uri =
        url.parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
    let host =
        uri.as_ref().and_then(Uri::host).ok_or("its URL must begin with https:// or http://")?;
    let host = host.trim_matches(['[', ']']);
    let direct = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
    let patience = Duration::from_secs(10);
    let request = agent(RootCerts::PlatformVerifier, direct, patience).post(url).content_type(kind);
    let answered =
        request.config().timeout_global(Some(patience)).build().send(body).and_then(|mut it| {
            Ok((it.status().as_u16(), it.body_mut().with_config().limit(1 << 20).read_to_vec()?))
        });
    answered.map_err(|cause| format!("it cannot be reached at {host}: {cause}"))
}
