//! Connections: accepting them, TLS, limits on slow clients, and a shutdown that drains.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use actum::{Code, Error, Result};
use axum::Router;
use axum::http::{HeaderValue, Request, header};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::observe::{self, log};
use crate::{Config, Server, Tls};

/// How long a shutdown waits for the requests that are under way.
const DRAIN: Duration = Duration::from_secs(10);

/// A port that is bound, and ready to serve.
pub struct Listener {
    runtime: tokio::runtime::Runtime,
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    /// Binds the address in `config`. Beyond loopback that takes TLS, or a proxy that provides it.
    pub fn bind(config: &Config) -> Result<Self> {
        let listen = &config.listen;
        let address =
            std::net::ToSocketAddrs::to_socket_addrs(listen).ok().and_then(|mut it| it.next());
        let address = address.ok_or_else(|| {
            Error::bad_input(format!(
                "{listen:?} is not an address and port, such as 127.0.0.1:7411"
            ))
        })?;
        if !address.ip().is_loopback() && config.tls.is_none() && !config.behind_proxy {
            return Err(Error::bad_input(format!(
                "on {listen}, tokens and values would cross the network in the clear; give \
                 --tls-cert and --tls-key, or --behind-proxy if a proxy in front provides TLS"
            )));
        }
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let failed = |cause| {
            Error::new(
                Code::Unavailable,
                format!("cannot listen on {listen}: {cause}; choose another with --listen"),
            )
        };
        // The commit thread is as busy as the rest together, so a core is left for it.
        let workers =
            std::thread::available_parallelism().map_or(1, |it| (it.get() - 1).clamp(1, 8));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(workers)
            .max_blocking_threads(8)
            .enable_all()
            .build()
            .map_err(failed)?;
        let socket = runtime.block_on(TcpListener::bind(address)).map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, runtime, socket, tls })
    }

    /// Where it listens, such as `http://127.0.0.1:7411`.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until the process is interrupted or terminated, then finishes what is under way.
    pub fn serve(self, server: Server) -> Result<()> {
        let stop = {
            let _inside = self.runtime.enter();
            signalled().map_err(|cause| {
                Error::new(Code::Unavailable, format!("cannot watch for signals: {cause}"))
            })?
        };
        self.serve_until(server, stop)
    }

    /// Serves until `stop` ends, then finishes what is under way.
    pub fn serve_until(self, server: Server, stop: impl Future<Output = ()>) -> Result<()> {
        let streams: Vec<_> = server.streams().map(|it| &it.name).collect();
        log("info", "listening", json!({ "url": self.url(), "streams": streams }));
        let Self { runtime, socket, tls, .. } = self;
        runtime.block_on(async {
            let most = server.0.config.max_connections;
            let slots = Arc::new(Semaphore::new(most as usize));
            let accepting = tokio::spawn(accept(socket, tls, server.clone(), slots.clone()));
            stop.await;
            log("info", "draining", json!({}));
            accepting.abort();
            server.0.stopping.send_replace(true);
            let _ = timeout(DRAIN, slots.acquire_many(most)).await;
        });
        runtime.shutdown_background();
        let closed: Vec<_> = server.streams().map(|stream| stream.writer.close()).collect();
        log("info", "stopped", json!({}));
        observe::flush();
        closed.into_iter().collect()
    }
}

#[cfg(unix)]
fn signalled() -> std::io::Result<impl Future<Output = ()> + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = term.recv() => {}, _ = int.recv() => {} }
    })
}

#[cfg(windows)]
fn signalled() -> std::io::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

fn acceptor(Tls { cert, key }: &Tls) -> Result<TlsAcceptor> {
    let bad = |path: &std::path::Path, what: &str, cause: &dyn std::fmt::Display| {
        Error::bad_input(format!("cannot use {} as {what} in PEM: {cause}", path.display()))
    };
    let chain =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|cause| bad(cert, "a certificate", &cause))?;
    let private =
        PrivateKeyDer::from_pem_file(key).map_err(|cause| bad(key, "a private key", &cause))?;
    let mut config =
        ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, private))
            .map_err(|cause| bad(cert, "that key's certificate", &cause))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

async fn accept(
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    server: Server,
    slots: Arc<Semaphore>,
) {
    let router = crate::router(&server);
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, peer) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(cause) => {
                // Usually the process is out of files, until some connections end.
                log("error", "cannot accept", json!({ "cause": cause.to_string() }));
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        // The HTTP layer has no limit on a client that stops reading, so the kernel keeps one.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(server.longest_pause()));
        let (server, router, tls) = (server.clone(), router.clone(), tls.clone());
        tokio::spawn(async move {
            server.0.metrics.connections.fetch_add(1, Relaxed);
            match tls {
                None => converse(stream, peer, &server, router).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) =
                        timeout(server.client_timeout(), tls.accept(stream)).await
                    {
                        converse(stream, peer, &server, router).await;
                    }
                }
            }
            server.0.metrics.connections.fetch_sub(1, Relaxed);
            drop(slot);
        });
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    server: &Server,
    router: Router,
) {
    let (patience, used) = (server.client_timeout(), AtomicBool::new(false));
    // Whether a good token has been shown. Health and reflection need none, and may never end.
    let known = AtomicBool::new(false);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: Request<Incoming>| {
        used.store(true, Relaxed);
        if !known.load(Relaxed) && server.accessible(request.headers()).is_ok() {
            known.store(true, Relaxed);
        }
        let (server, began) = (server.clone(), Instant::now());
        let answer = router.call(request);
        async move {
            let Ok(mut response) = answer.await;
            let status = response.status().as_u16();
            server.0.metrics.count(status, began.elapsed());
            if let Some(code) = response.extensions().get::<Code>() {
                let level = if status >= 500 { "error" } else { "warn" };
                log(
                    level,
                    "request failed",
                    json!({ "peer": peer, "status": status, "code": code }),
                );
            }
            let headers = response.headers_mut();
            headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
            headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(patience);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(patience)
        .keep_alive_timeout(patience);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // This also ends a connection that never says which protocol it speaks.
    let idle = async {
        sleep(patience).await;
        while used.swap(false, Relaxed) && known.load(Relaxed) {
            sleep(patience).await;
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = idle => {}
        () = server.stopping() => {}
    }
    connection.as_mut().graceful_shutdown();
    if timeout(patience, connection.as_mut()).await.is_err() && known.load(Relaxed) {
        let _ = connection.await;
    }
}
