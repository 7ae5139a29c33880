//! The one URL that the HTTP proxy contacts. It follows no redirect, and sends nothing twice.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use actum::{Code, Error, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, crypto};

use super::conversation::lock;

/// How long a connection is reused for. Common servers close one after five idle seconds, and a
/// call that met that closing would end as `unknown`.
const REUSE: Duration = Duration::from_secs(4);

const CONNECT: Duration = Duration::from_secs(30);

type Cause = Box<dyn std::error::Error + Send + Sync>;
type Connection = SendRequest<Full<Bytes>>;

pub struct Upstream {
    /// The host and any port, as the URL gives them.
    pub authority: String,
    /// The path and any query.
    pub target: Uri,
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    /// Open connections, with when each was last used.
    pool: Mutex<Vec<(Connection, Instant)>>,
}

impl Upstream {
    pub fn new(url: &str) -> Result<Self> {
        // The URL is not quoted, since it may hold a key.
        let bad = || {
            Error::bad_input("--url must look like https://host/mcp, with no user name or password")
        };
        let url: Uri = url.parse().map_err(|_| bad())?;
        let authority = url.authority().filter(|it| !it.as_str().contains('@')).ok_or_else(bad)?;
        let (tls, port) = match url.scheme_str() {
            Some("http") => (None, 80),
            Some("https") => (Some(connector()?), 443),
            _ => return Err(bad()),
        };
        let has_port = authority.as_str() != authority.host();
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self {
            authority: authority.to_string(),
            target: format!("{}{query}", url.path()).parse().map_err(|_| bad())?,
            host: authority.host().trim_matches(['[', ']']).into(),
            port: if has_port { authority.port_u16().ok_or_else(bad)? } else { port },
            tls,
            pool: Mutex::default(),
        })
    }

    /// A connection that is ready for a request. If this fails, nothing was sent.
    pub async fn connect(&self) -> Result<Connection, Cause> {
        let idle = {
            let mut pool = lock(&self.pool);
            pool.retain(|(connection, used)| !connection.is_closed() && used.elapsed() < REUSE);
            pool.iter().rposition(|it| it.0.is_ready()).map(|at| pool.swap_remove(at).0)
        };
        match idle {
            Some(connection) => Ok(connection),
            None => tokio::time::timeout(CONNECT, self.dial()).await?,
        }
    }

    async fn dial(&self) -> Result<Connection, Cause> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return start(socket).await };
        start(tls.connect(ServerName::try_from(self.host.clone())?, socket).await?).await
    }

    /// Sends `request`. Dropping this, or the response's body, closes the connection, which is how
    /// a call is cancelled over HTTP.
    pub async fn send(
        &self,
        mut connection: Connection,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, Cause> {
        *request.uri_mut() = self.target.clone();
        request.headers_mut().insert(HOST, HeaderValue::from_str(&self.authority)?);
        let response = connection.send_request(request).await?;
        lock(&self.pool).push((connection, Instant::now()));
        Ok(response)
    }
}

async fn start(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<Connection, Cause> {
    let (mut connection, driver) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(driver);
    connection.ready().await?;
    Ok(connection)
}

fn connector() -> Result<TlsConnector> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|cause| {
            let message = format!("cannot load the system's certificate authorities: {cause}");
            Error::new(Code::Unavailable, message)
        })?;
    Ok(Arc::new(config.with_no_client_auth()).into())
}
