//! Reading, proving and verifying. Results are JSON.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use actum::export::Format;
use actum::query::{By, Decisions, Sessions};
use actum::rules::Rules;
use actum::{Decision, Error, Fingerprint, Report, SignedCheckpoint, Trust, receipt};
use pyo3::prelude::*;

use crate::convert::{OrRaise, Which, from_json, to_json};
use crate::stream::{Handle, Stream, lock};

/// How much JSON is handed to Python at a time.
const BATCH: usize = 256 << 10;

#[pyclass(frozen, module = "actum._actum")]
pub struct Reading(Arc<Handle>);

/// A report as JSON and in words.
type Verdict = (String, String);

fn verdict(report: &Report) -> actum::Result<Verdict> {
    Ok((to_json(report)?, report.to_string()))
}

fn fingerprint(typed: Option<&str>) -> actum::Result<Option<Fingerprint>> {
    Ok(typed.map(Fingerprint::from_typed).transpose()?)
}

#[pymethods]
impl Reading {
    #[new]
    fn new(stream: &Stream) -> Self {
        Self(stream.0.clone())
    }

    /// Creates the stream if there is none. One that exists need not be writable.
    fn fingerprint(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, |log| match log.fingerprint() {
            Err(error) if error.code == actum::Code::NotFound => Ok(log.init()?.to_string()),
            found => Ok(found?.to_string()),
        })
    }

    fn verify(
        &self,
        py: Python<'_>,
        trust: Option<&str>,
        checkpoints: Vec<String>,
    ) -> PyResult<Verdict> {
        self.0.run(py, |log| {
            let checkpoints = checkpoints.iter().map(|note| SignedCheckpoint::from_saved(note));
            let checkpoints = checkpoints.collect::<Result<_, _>>()?;
            let trust = Trust { fingerprint: fingerprint(trust)?, checkpoints };
            verdict(&log.verify_with(trust, |_, _| {})?)
        })
    }

    /// Also gives the decision that the receipt proves.
    fn verify_receipt(
        &self,
        py: Python<'_>,
        bytes: &[u8],
        trust: Option<&str>,
    ) -> PyResult<(Verdict, Option<String>)> {
        self.0.run(py, |log| {
            if !receipt::looks_like(bytes) {
                let message = "that is not a receipt; give a stream's folder, or a receipt's file \
                               or text. `actum verify` reads other kinds of file";
                return Err(Error::bad_input(message));
            }
            let (mut report, mut checked) = receipt::verify(bytes, fingerprint(trust)?);
            if let (None, Some(found)) = (trust, report.fingerprint)
                && log.trusts(&found)?
            {
                (report, checked) = receipt::verify(bytes, Some(found));
            }
            let decision = checked.map(|it| to_json(&Decision::from_receipt(&it))).transpose()?;
            Ok((verdict(&report)?, decision))
        })
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, |log| Ok(log.checkpoint()?.to_string()))
    }

    fn receipt(
        &self,
        py: Python<'_>,
        decision: Which,
        reveal: Vec<String>,
        tlog_proof: bool,
    ) -> PyResult<String> {
        self.0.run(py, |log| {
            let receipt = log.receipt(&decision.into(), &reveal)?;
            let text = if tlog_proof { receipt.to_tlog_proof() } else { Some(receipt.to_string()) };
            text.ok_or_else(|| Error::bad_input("that decision has no intent to prove"))
        })
    }

    fn decision(&self, py: Python<'_>, decision: Which) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.decision(&decision.into())?))
    }

    fn pending(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.pending()?))
    }

    fn approvers(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.approvers()?))
    }

    /// The tally and the findings, by the rules of each decision's time or else by `rules`.
    fn check(&self, py: Python<'_>, rules: Option<PathBuf>) -> PyResult<(String, String)> {
        self.0.run(py, |log| {
            let (other, mut findings) =
                (rules.as_deref().map(Rules::load).transpose()?, Vec::new());
            if other.is_none() {
                log.rules()?;
            }
            let tally = log.read()?.check(other.as_ref(), |finding| findings.push(finding))?;
            Ok((to_json(&tally)?, to_json(&findings)?))
        })
    }

    fn query(&self, py: Python<'_>, filter: &str) -> PyResult<Matches> {
        let found = self.0.run(py, |log| log.query(&from_json(filter)?))?;
        Ok(Matches::of(Found::Decisions(found.into())))
    }

    fn sessions(&self, py: Python<'_>, filter: &str) -> PyResult<Matches> {
        let found = self.0.run(py, |log| log.sessions(&from_json(filter)?))?;
        Ok(Matches::of(Found::Sessions(found.into())))
    }

    fn timeline(&self, py: Python<'_>, filter: &str) -> PyResult<(String, String)> {
        self.0.run(py, |log| {
            let timeline = log.timeline(&from_json(filter)?)?;
            Ok((to_json(&timeline.items)?, to_json(&timeline.summary)?))
        })
    }

    fn stats(&self, py: Python<'_>, filter: &str, by: Vec<String>) -> PyResult<String> {
        self.0.run(py, |log| {
            let by = by.iter().map(|name| name.parse()).collect::<Result<Vec<By>, _>>()?;
            to_json(&log.stats(&from_json(filter)?, &by)?)
        })
    }

    fn export(
        &self,
        py: Python<'_>,
        filter: &str,
        path: PathBuf,
        format: Option<&str>,
        values: Option<bool>,
        trust: Option<&str>,
    ) -> PyResult<String> {
        self.0.run(py, |log| {
            let format = format.map(str::parse::<Format>).transpose()?;
            let exporter = log.exporter().trust(fingerprint(trust)?).values(values);
            to_json(&exporter.save(&from_json(filter)?, format, path)?)
        })
    }
}

enum Found {
    Decisions(Box<Decisions>),
    Sessions(Box<Sessions>),
}

impl Found {
    fn next(&mut self) -> Option<actum::Result<String>> {
        match self {
            Self::Decisions(found) => found.next().map(|it| to_json(&it?)),
            Self::Sessions(found) => found.next().map(|it| to_json(&it?)),
        }
    }
}

/// The matches, and an error that is held back until those before it have been handed over.
#[pyclass(frozen, module = "actum._actum")]
pub struct Matches(Mutex<(Found, Option<Error>)>);

impl Matches {
    fn of(found: Found) -> Self {
        Self(Mutex::new((found, None)))
    }
}

#[pymethods]
impl Matches {
    /// The next few, or none at the end.
    fn batch(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let read = || {
            let (found, error) = &mut *lock(&self.0);
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while error.is_none() && bytes < BATCH {
                match found.next() {
                    Some(Ok(json)) => {
                        bytes += json.len();
                        batch.push(json);
                    }
                    Some(Err(cause)) => *error = Some(cause),
                    None => break,
                }
            }
            error.clone().filter(|_| batch.is_empty()).map_or(Ok(batch), Err)
        };
        py.detach(read).or_raise(py)
    }

    fn summary(&self, py: Python<'_>) -> PyResult<String> {
        let summary = || match &lock(&self.0).0 {
            Found::Decisions(found) => to_json(found.summary()),
            Found::Sessions(found) => to_json(found.summary()),
        };
        py.detach(summary).or_raise(py)
    }
}
