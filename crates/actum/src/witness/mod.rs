//! Proof from outside: having checkpoints cosigned and timestamped, and being a witness.
//!
//! ```text
//! cosignatures/KEY.checkpoint                 the newest checkpoint that one witness cosigned
//! timestamps/STREAM-SIZE.checkpoint, .tsr     a checkpoint, and an authority's reply for it
//! ```

mod ask;
mod courier;
mod kept;
mod service;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use actum_core::outside::{Outside, Policy, Stamped, Vkey, Witnessed};

pub use ask::{Answered, Round};
pub(crate) use courier::Courier;
pub(crate) use kept::Carried;
pub use kept::Lag;
pub use service::{Refusal, Witness};

use crate::error::At;
use crate::rules::Lifetime;
use crate::{Code, Error, Result, Time};

/// Whom a writer tells of its checkpoints. By default, nobody.
#[derive(Clone)]
pub struct Witnessing {
    /// A C2SP tlog-policy, whose witnesses are asked at their URLs: `ACTUM_WITNESSES`.
    pub policy: Option<PathBuf>,
    /// The URL of an RFC 3161 timestamp authority: `ACTUM_TSA_URL`.
    pub authority: Option<String>,
    /// How often a writer looks for new entries: `ACTUM_WITNESS_EVERY`, or `10s`.
    pub every: String,
    /// Told of each new failure in the background. By default it goes to standard error.
    pub on_failure: fn(&Error),
}

impl Default for Witnessing {
    fn default() -> Self {
        let on_failure = |error: &Error| drop(writeln!(std::io::stderr(), "actum: {error}"));
        Self { policy: None, authority: None, every: "10s".into(), on_failure }
    }
}

impl Witnessing {
    pub(crate) fn from_environment() -> Self {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| set(name).map(|value| value.to_string_lossy().trim().to_owned());
        let default = Self::default();
        Self {
            policy: set("ACTUM_WITNESSES").map(PathBuf::from),
            authority: text("ACTUM_TSA_URL"),
            every: text("ACTUM_WITNESS_EVERY").unwrap_or(default.every),
            ..default
        }
    }

    /// The policy as its file now stands, if there is one.
    pub fn read_policy(&self) -> Result<Option<Policy>> {
        self.policy.as_deref().map(read_policy).transpose()
    }

    pub(crate) fn interval(&self) -> Result<Duration> {
        let every = Lifetime::try_from(self.every.clone());
        let every =
            every.map_err(|cause| Error::bad_input(format!("ACTUM_WITNESS_EVERY: {cause}")))?;
        Ok(Duration::from_micros(every.0 as u64))
    }
}

/// What a verifier requires: the quorum of the `policy` file, perhaps no older than `max_age`, and
/// timestamps under the `certificates` in a PEM file.
pub fn required(
    policy: Option<&Path>,
    max_age: Option<Duration>,
    certificates: Option<&Path>,
) -> Result<Outside> {
    let authority = |path: &Path| {
        let algorithms = webpki::ALL_VERIFICATION_ALGS;
        let authority = actum_core::outside::Authority::from_pem(&read_small(path)?, algorithms);
        authority.map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
    };
    let ago = |age: Duration| {
        let age = i64::try_from(age.as_micros()).unwrap_or(i64::MAX);
        Time::from_micros(crate::writer::now().micros().saturating_sub(age))
    };
    Ok(Outside {
        policy: policy.map(read_policy).transpose()?,
        since: max_age.map(ago),
        authority: certificates.map(authority).transpose()?,
    })
}

fn read_policy(path: &Path) -> Result<Policy> {
    let policy = read_small(path)?.parse();
    policy.map_err(|cause| Error::bad_input(format!("the policy {}: {cause}", path.display())))
}

fn read_small(path: &Path) -> Result<String> {
    const LIMIT: usize = 1 << 20;
    let (mut bytes, name) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|it| it.take(LIMIT as u64 + 1).read_to_end(&mut bytes));
    if read.at("read", path)? > LIMIT {
        return Err(Error::new(
            Code::TooLarge,
            format!("{name} is over 1 MiB; is it the right file?"),
        ));
    }
    String::from_utf8(bytes).map_err(|_| {
        Error::bad_input(format!(
            "{name} is not UTF-8 text; save it as UTF-8, or a certificate as PEM"
        ))
    })
}
