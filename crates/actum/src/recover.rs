//! Carrying on after real damage, without hiding it.

use std::path::PathBuf;

use serde::Serialize;

use crate::keys::Keyring;
use crate::verify::verify_view;
use crate::writer::{create, predecessor};
use crate::{Code, Fingerprint, Log, Report, Result, Trust, Verdict};

/// What [`Log::recover`] did.
#[derive(Debug, Clone, Serialize)]
pub struct Recovered {
    /// The verdict on the old stream.
    pub report: Report,
    /// Where its files now are, untouched.
    pub moved_to: PathBuf,
    /// The fingerprint of its successor, which auditors will need.
    pub fingerprint: Fingerprint,
}

impl Log {
    /// If the stream is damaged, rolled back or has lost its keys, moves it into a subfolder and
    /// starts a successor whose first entry names it and says why. A sound stream stays, with any
    /// unfinished write set aside, and the result is nothing.
    pub fn recover(&self) -> Result<Option<Recovered>> {
        let (folder, keyring) = (self.folder(), Keyring::new(self.options())?);
        let refusal = match self.transact(false, |_| Ok(())) {
            Err(error) if matches!(error.code, Code::Damaged | Code::RolledBack | Code::NoKey) => {
                Some(error)
            }
            Err(error) if error.code == Code::NotFound && keyring.pinned_at(&folder)?.is_some() => {
                Some(error)
            }
            other => other.map(|()| None)?,
        };
        let mut turn = folder.take_turn()?;
        let view = turn.view()?;
        let trust = self.complete(Trust::default(), &folder, &view)?;
        let old = trust.fingerprint;
        let report = verify_view(&folder, &view, trust, |_, _| {})?;
        let reason = match (&report.problem, refusal) {
            // The entries hold, and moving one stray file out is all that it takes.
            (Some(problem), None) if problem.entry.is_none() && !view.strays.is_empty() => {
                return Err(crate::Error::bad_input(problem.message.clone()));
            }
            (Some(problem), _) if report.verdict == Verdict::Tampered => problem.message.clone(),
            (_, Some(refusal)) if refusal.code == Code::NoKey => "its signing key was lost".into(),
            (_, Some(refusal)) if refusal.code == Code::Damaged => "its end was damaged".into(),
            _ => return Ok(None),
        };
        let old = old.or(report.fingerprint);
        let moved_to = turn
            .retire(&old.map_or("damaged".into(), |it| format!("damaged-{:.8}", it.to_string())))?;
        let fingerprint =
            create(&keyring, &folder, &mut turn, Some(predecessor(&keyring, old, &reason)))?;
        Ok(Some(Recovered { report, moved_to, fingerprint }))
    }
}
