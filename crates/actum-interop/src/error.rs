//! Why a file could not be checked, read or written. Damage is not an error: it is a verdict.

use std::io;
use std::path::{Path, PathBuf};

/// A failure that says nothing about whether the evidence is intact. The command exits with 2.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {}: {source}; check the path and its permissions", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// An export or a temporary file could not be written.
    #[error("cannot write: {0}; check the free space and permissions")]
    Write(#[source] io::Error),
    /// The path holds none of the formats this crate knows.
    #[error(
        "{} is not a VerityLedger log or report, an OCC proof file, a toolprint envelope or a \
         Tenbri stream; for Tenbri, name the folder that holds HEAD",
        .0.display()
    )]
    Unrecognised(PathBuf),
    /// The input is past a limit, or in a version of its format that is not known here.
    #[error("{0}")]
    Unsupported(String),
    /// An argument is malformed, or does not apply to this format.
    #[error("{0}")]
    Usage(String),
    /// The system refused threads or randomness.
    #[error("the system could not provide {0}; try again, or raise this process's limits")]
    System(String),
}

impl Error {
    /// A stable name for the kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Read { .. } | Self::Write(_) | Self::System(_) => "unavailable",
            Self::Unrecognised(_) => "unrecognised",
            Self::Unsupported(_) => "unsupported",
            Self::Usage(_) => "usage",
        }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }
}
