//! `actum serve`.

use std::path::PathBuf;

use actum_server::{Config, Listener, Server, Tls};
use serde_json::json;

use crate::output::{self, BOLD, say};
use crate::{Context, Result};

/// Serve streams over REST and gRPC, so that agents hold tokens and no keys
#[derive(clap::Args)]
pub struct Args {
    /// The address and port [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// A TOML file with more streams and settings
    #[arg(long, value_name = "FILE", env = "ACTUM_SERVER_CONFIG")]
    config: Option<PathBuf>,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, because a proxy in front provides TLS
    #[arg(long)]
    behind_proxy: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut config = args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    config.listen = args.listen.unwrap_or(config.listen);
    config.tls =
        args.tls_cert.zip(args.tls_key).map(|(cert, key)| Tls { cert, key }).or(config.tls);
    config.behind_proxy |= args.behind_proxy;

    let listener = Listener::bind(&config)?;
    let (url, server) = (listener.url(), Server::new(config, &context.options())?);
    let names: Vec<&String> = server.streams().map(|stream| &stream.name).collect();
    if context.json {
        output::json(&json!({ "url": url, "streams": names }))?;
    } else {
        names.iter().try_for_each(|name| say!("Serving {BOLD}{url}/{name}{BOLD:#}"))?;
        say!("Give each agent a token: actum token create --role writer --agent NAME")?;
    }
    listener.serve(server)?;
    Ok(0)
}
