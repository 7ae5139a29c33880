//! Connections to PostgreSQL, behind a synchronous interface.
//!
//! One thread in each process drives the sockets. Callers wait for their own answers, so it does not
//! matter whether they are inside a runtime.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::{self, Handle};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::Address;
use crate::store::network::{CONNECT_TIMEOUT, is_loopback, retry, wait};
use crate::store::process::PerProcess;
use crate::{Code, Error, Result};

/// How many idle connections are kept.
const IDLE: usize = 4;

/// A commit must be durable when it returns, and each statement must see all that came before it.
const SESSION: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Database {
    runtime: Handle,
    config: Config,
    /// Made at first use, since loading the system's certificates takes a while.
    tls: Mutex<Option<MakeRustlsConnect>>,
    root_file: Option<String>,
    shown: String,
    idle: Mutex<Vec<Connection>>,
}

pub struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
}

pub struct Failure {
    state: Option<SqlState>,
    text: String,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Failure {
    fn new(text: impl ToString) -> Self {
        Self { state: None, text: text.to_string() }
    }

    /// Whether the connection broke, or the server is short of something, stopping or starting.
    fn may_pass(&self) -> bool {
        let classes = ["08", "25P03", "40", "53", "57"];
        self.state
            .as_ref()
            .is_none_or(|it| classes.iter().any(|class| it.code().starts_with(class)))
    }

    fn lacks_table(&self) -> bool {
        self.state == Some(SqlState::UNDEFINED_TABLE)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let text = match (error.as_db_error(), std::error::Error::source(&error)) {
            // Its own words would name the user.
            (Some(it), _) if it.code().code().starts_with("28") => {
                "it refused the user or password".into()
            }
            (Some(it), _) => it.message().into(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        Self { state: error.code().cloned(), text }
    }
}

fn answer<T>(
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    Ok(wait(request).ok_or_else(|| Failure::new("it did not answer in time"))??)
}

impl Connection {
    pub fn query(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let statement = self.prepared(sql)?;
        answer(self.client.query(&statement, parameters))
    }

    /// As [`Connection::query`], and commits the open transaction in the same round trip.
    pub fn query_and_commit(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let statement = self.prepared(sql)?;
        let (rows, commit) =
            (self.client.query(&statement, parameters), self.client.batch_execute("COMMIT"));
        // Each is sent when it is first polled, which is in this order.
        answer(async { tokio::try_join!(biased; rows, commit).map(|(rows, ())| rows) })
    }

    fn prepared(&mut self, sql: &'static str) -> Result<Statement, Failure> {
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, answer(self.client.prepare(sql))?);
        }
        Ok(self.statements[sql].clone())
    }

    pub fn run(&self, sql: &str) -> Result<(), Failure> {
        answer(self.client.batch_execute(sql))
    }

    /// As [`Connection::query`], first creating the tables in `schema` if they are missing.
    pub fn write(
        &mut self,
        schema: &str,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        match self.query(sql, parameters) {
            Err(failure) if failure.lacks_table() => {
                // `IF NOT EXISTS` alone fails when two sessions race.
                self.run(&format!(
                    "SELECT pg_advisory_xact_lock(hashtext('actum schema')); {schema}"
                ))?;
                self.query(sql, parameters)
            }
            other => other,
        }
    }
}

/// The client's settings. TLS always checks the certificate, and is on unless the host is this one.
fn configure(address: &Address) -> Result<Config> {
    let bad = |cause: &str| Error::bad_input(format!("cannot use {address}: {cause}"));
    let ours = ["stream", "sslmode", "sslrootcert"];
    let settings = address.settings().filter(|(name, _)| !ours.contains(name));
    let settings: Vec<_> = settings.map(|(name, value)| format!("{name}={value}")).collect();
    let user = address.login().map(|it| it.0).or_else(|| std::env::var("PGUSER").ok());
    let user = user.map(|it| format!("{}@", utf8_percent_encode(&it, NON_ALPHANUMERIC)));
    let url =
        format!("postgres://{}{}?{}", user.unwrap_or_default(), address.place, settings.join("&"));
    let mut config: Config =
        url.parse().map_err(|_| bad("one of its settings is unknown, or has a bad value"))?;
    let password = address.login().and_then(|it| it.1).or_else(|| address.setting("password"));
    password.or_else(|| std::env::var("PGPASSWORD").ok()).map(|it| config.password(it));
    if config.get_hosts().is_empty() {
        return Err(bad("name its host, or for a socket add ?host=FOLDER"));
    }
    let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if !is_loopback(name));
    let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
    config.ssl_mode(match address.setting("sslmode").as_deref() {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if is_local => SslMode::Disable,
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
            SslMode::Require
        }
        Some(_) => return Err(bad("its sslmode must be disable or verify-full")),
    });
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    Ok(config)
}

impl Database {
    /// This process's connections to the database at `address`.
    pub fn at(address: &Address) -> Result<Arc<Self>> {
        type Databases = Mutex<HashMap<Address, Arc<Database>>>;
        static ALL: PerProcess<(Handle, Databases)> = PerProcess::new();
        let start = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let thread = std::thread::Builder::new().name("actum-postgres".into());
            thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok((handle, Databases::default()))
        };
        let (runtime, all) = ALL.get_or_make(start).map_err(|cause: std::io::Error| {
            Error::new(Code::Unavailable, format!("cannot start a thread: {cause}"))
        })?;
        let mut all = lock(all);
        if let Some(known) = all.get(address) {
            return Ok(known.clone());
        }
        let database = Self {
            runtime: runtime.clone(),
            config: configure(address)?,
            tls: Mutex::default(),
            root_file: address.setting("sslrootcert").filter(|it| it != "system"),
            shown: address.to_string(),
            idle: Mutex::default(),
        };
        Ok(all.entry(address.clone()).or_insert(Arc::new(database)).clone())
    }

    fn tls(&self) -> Result<MakeRustlsConnect, Failure> {
        let mut tls = lock(&self.tls);
        if let Some(tls) = &*tls {
            return Ok(tls.clone());
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(Failure::new)?;
        let mut roots = rustls::RootCertStore::empty();
        if let Some(path) = &self.root_file {
            let unread =
                |cause| Failure::new(format!("cannot read the certificates in {path}: {cause}"));
            roots.add_parsable_certificates(
                CertificateDer::pem_file_iter(path).map_err(unread)?.flatten(),
            );
        }
        let builder = if self.root_file.is_some() || self.config.get_ssl_mode() == SslMode::Disable
        {
            builder.with_root_certificates(roots)
        } else {
            builder.with_platform_verifier().map_err(Failure::new)?
        };
        Ok(tls.insert(MakeRustlsConnect::new(builder.with_no_client_auth())).clone())
    }

    /// An idle connection, or a new one.
    pub fn take(&self) -> Result<Connection, Failure> {
        if let Some(idle) =
            std::iter::from_fn(|| lock(&self.idle).pop()).find(|it| !it.client.is_closed())
        {
            return Ok(idle);
        }
        let (config, tls) = (self.config.clone(), self.tls()?);
        let connecting = self.runtime.spawn(async move {
            let (client, socket) = config.connect(tls).await?;
            tokio::spawn(socket);
            Ok(client)
        });
        let client = answer(async { connecting.await.expect("connecting does not panic") })?;
        let connection = Connection { client, statements: HashMap::new() };
        connection.run(SESSION).map(|()| connection)
    }

    /// Keeps a connection that is sound, and is in no transaction.
    pub fn put_back(&self, connection: Connection) {
        let mut idle = lock(&self.idle);
        if idle.len() < IDLE {
            idle.push(connection);
        }
    }

    /// Tries `request` while its failure may pass. It is told whether it has failed before.
    pub fn retry<T>(&self, request: impl FnMut(bool) -> Result<T, Failure>) -> Result<T> {
        retry(Failure::may_pass, request).map_err(|Failure { text, .. }| {
            let advice = "check the server, the URL and the user's privileges";
            Error::new(Code::Unavailable, format!("cannot use {}: {text}; {advice}", self.shown))
        })
    }

    /// As [`Database::retry`], with a connection, which is closed if the request fails.
    pub fn with<T>(
        &self,
        mut request: impl FnMut(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        self.retry(|_| {
            let mut connection = self.take()?;
            request(&mut connection).inspect(|_| self.put_back(connection))
        })
    }

    /// The rows of a statement that can be repeated. A table that is yet to be created has none.
    pub fn query(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.with(|connection| match connection.query(sql, parameters) {
            Err(failure) if failure.lacks_table() => Ok(Vec::new()),
            other => other,
        })
    }
}
