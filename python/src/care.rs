//! Approvers, keys, holds and erasure. Each gives, as JSON, the entry that records it.

use std::path::PathBuf;
use std::sync::Arc;

use actum::Time;
use actum_binding::look_up;
use pyo3::prelude::*;

use crate::convert::{Name, Which, text, to_json};
use crate::stream::{Handle, Run, Stream};

#[pyclass(frozen, module = "actum._actum")]
pub struct Care(Arc<Handle>);

#[pymethods]
impl Care {
    #[new]
    fn new(stream: &Stream) -> Self {
        Self(stream.0.clone())
    }

    fn add_approver(&self, py: Python<'_>, name: &str, key: &str) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.add_approver(name, key)?))
    }

    fn import_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        trust: Vec<String>,
        checkpoints: Vec<PathBuf>,
        continues: Option<PathBuf>,
        allow_broken: bool,
    ) -> PyResult<String> {
        let checks = actum::interop::Options { checkpoints, continues, ..Default::default() };
        let how = actum::Import { trust, checks, allow_broken };
        self.0.run(py, |log| to_json(&log.import(path, &how)?))
    }

    fn remove_approver(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.remove_approver(name)?))
    }

    fn answer(
        &self,
        py: Python<'_>,
        request: Which,
        approve: bool,
        key: PathBuf,
        passphrase: Option<String>,
        reason: Option<&str>,
    ) -> PyResult<String> {
        let request = request.into();
        self.0.run(py, |log| look_up::answer(log, &request, approve, &key, passphrase, reason))
    }

    fn erase(&self, py: Python<'_>, subject: Name) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.erase(&subject.0)?))
    }

    fn erase_before(&self, py: Python<'_>, micros: i64) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.erase_before(Time::from_micros(micros))?.0))
    }

    fn hold(
        &self,
        py: Python<'_>,
        subject: Option<Name>,
        reason: Option<&str>,
    ) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.hold(text(subject).as_deref(), reason)?))
    }

    fn release(&self, py: Python<'_>, hold: Which) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.release(&hold.into())?))
    }

    fn rotate_signing_key(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.rotate_signing_key()?))
    }

    fn rotate_root_key(&self, py: Python<'_>, file: Option<PathBuf>) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.rotate_root_key(file.as_deref())?))
    }

    fn revoke_signing_key(&self, py: Python<'_>, since: u64) -> PyResult<String> {
        self.0.run(py, |log| to_json(&log.revoke_signing_key(since)?.0))
    }
}
