//! Errors, names and results, on their way into and out of Python.

use actum::draft::Reported;
use actum::{Error, Ref, Text};
pub use actum_binding::to_json;
use pyo3::prelude::*;
use pyo3::types::PyString;

/// The exception, from `actum._errors`, that stands for `error`.
pub fn exception(py: Python<'_>, error: Error) -> PyResult<Bound<'_, PyAny>> {
    let (seq, id) = error.entry.map(|ack| (ack.seq, String::from(ack.id))).unzip();
    let details = (error.code.to_string(), error.message, error.rule, seq, id);
    py.import("actum._errors")?.call_method1("from_code", details)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| Err(PyErr::from_value(exception(py, error.into())?)))
    }
}

/// A name. People also give numbers and UUIDs for these.
pub struct Name(pub Text);

impl<'py> FromPyObject<'_, 'py> for Name {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(match object.cast::<PyString>() {
            Ok(text) => text.to_string_lossy().into(),
            Err(_) => object.str()?.to_string_lossy().into(),
        }))
    }
}

pub fn text(name: Option<Name>) -> Option<Text> {
    name.map(|name| name.0)
}

pub fn texts(names: Vec<Name>) -> Vec<Text> {
    names.into_iter().map(|name| name.0).collect()
}

/// An entry: an `int` is its sequence number, and a `str` its id.
#[derive(FromPyObject)]
pub enum Which {
    Seq(u64),
    Id(String),
}

impl From<Which> for Ref {
    fn from(which: Which) -> Self {
        match which {
            Which::Seq(seq) => Self::Seq(seq),
            Which::Id(id) => Self::Id(id.into()),
        }
    }
}

pub fn reported(py: Python<'_>, answers: Vec<(Name, String)>) -> PyResult<Vec<Reported>> {
    let one = |(by, answer): (Name, String)| {
        Ok(Reported { by: by.0, answer: answer.parse().or_raise(py)? })
    };
    answers.into_iter().map(one).collect()
}
