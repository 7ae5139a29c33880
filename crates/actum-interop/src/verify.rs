//! The one entry point for checking any of the formats.

use std::path::{Path, PathBuf};

use crate::toolprint::{Plaintext, Window};
use crate::{Error, Format, Report, Trust, occ, recognise, tenbri, toolprint, verityledger};

/// Further evidence and checks. One that does not apply to the file's format is an error, so that
/// nobody believes it was checked.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Earlier states that the file must still contain: Tenbri checkpoint notes, or copies of
    /// OCC's `signer-state.json`, of which only `publicKey` and `prevHash` are used.
    pub checkpoints: Vec<PathBuf>,
    /// The OCC proof file that this one continues. Only its last proof is checked.
    pub continues: Option<PathBuf>,
    /// When toolprint receipts must have been made. Archives are old, so the default is any time.
    pub window: Option<Window>,
    /// The values that a single toolprint envelope must hash.
    pub plaintext: Plaintext,
}

/// Recognises and checks the file or folder at `path`.
///
/// An OCC file or a Tenbri stream must be signed by one of the keys in `trust`, if there are any.
/// Each toolprint envelope must be signed by the key if there is one, and by two of them if there
/// are several. Damage is a [`Report`]; an [`Error`] means that no conclusion was reached.
pub fn verify(path: &Path, trust: &Trust, options: &Options) -> Result<Report, Error> {
    let format = recognise(path)?.ok_or_else(|| Error::Unrecognised(path.to_owned()))?;
    options.apply_to(format)?;
    // The global pool would have no threads in a forked child.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(8 << 20).build();
    pool.map_err(|error| Error::System(format!("threads ({error})")))?.install(|| match format {
        Format::VerityLedger => verityledger::verify_log(path, trust),
        Format::VerityLedgerReport => verityledger::verify_report(path, trust),
        Format::Occ => occ::verify(path, trust, options),
        Format::Toolprint => toolprint::file::verify(path, trust, options),
        Format::Tenbri => tenbri::verify(path, trust, &options.checkpoints),
    })
}

impl Options {
    fn apply_to(&self, format: Format) -> Result<(), Error> {
        let uses: [(&str, bool, &[Format]); 4] = [
            ("a checkpoint", !self.checkpoints.is_empty(), &[Format::Occ, Format::Tenbri]),
            ("an earlier file", self.continues.is_some(), &[Format::Occ]),
            ("a time window", self.window.is_some(), &[Format::Toolprint]),
            ("plaintext", self.plaintext != Plaintext::default(), &[Format::Toolprint]),
        ];
        match uses.iter().find(|(_, given, formats)| *given && !formats.contains(&format)) {
            Some((what, ..)) => Err(Error::Usage(format!(
                "this {format} cannot be checked against {what}; leave it out"
            ))),
            None => Ok(()),
        }
    }
}
