//! Copying Python values, in time that grows with the objects that exist and not with the number of
//! paths through them. The exact built-in types are read here; `actum._values` describes the rest.

use std::collections::HashMap;

use actum::core::fields::MAX_BODY;
use actum::core::value::{MAX_DEPTH, Number, Tag};
use actum::draft::Named;
use actum::{Text, Value};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use sha2::{Digest, Sha256};

/// What visiting a part costs, beside the length of its text.
const PART: usize = 16;

/// Shared parts are looked for only after this much, which spares ordinary calls the search.
const SMALL: usize = 64 << 10;

/// How many objects that make up their parts on demand are followed. They need never end.
const MAX_DESCRIBED: usize = 1 << 22;

type Object<'py> = Bound<'py, PyAny>;

enum Shape<'py> {
    Leaf(Value),
    Parts(Kind, Vec<Object<'py>>),
}

#[derive(Clone, Copy)]
enum Kind {
    List,
    Set,
    /// Keys and values, in turn.
    Mapping,
    /// One part, which stands for the whole.
    Same,
    /// One part, which is the tag's content.
    Tagged(Tag),
}

/// Copies `object`. The only error is a `KeyboardInterrupt` that arrives meanwhile.
pub fn capture(object: &Object<'_>) -> PyResult<Value> {
    match Walk::default().copy(object, false)? {
        Some(value) => Ok(value),
        None => Walk::default().abridge(object),
    }
}

pub fn optional(object: Option<Object<'_>>) -> PyResult<Option<Value>> {
    object.as_ref().map(capture).transpose()
}

/// The name of a keyword argument.
pub fn name_of(key: &Object<'_>) -> PyResult<Text> {
    Ok(match capture(key)? {
        Value::String(name) => name,
        other => other.to_string().into(),
    })
}

pub fn named(values: &Bound<'_, PyDict>) -> PyResult<Named> {
    values.copy()?.iter().map(|(key, value)| Ok((name_of(&key)?, capture(&value)?))).collect()
}

#[derive(Default)]
struct Walk<'py> {
    /// The enclosing objects.
    path: Vec<usize>,
    /// Objects met before, kept alive so that no other takes their address.
    seen: HashMap<usize, (usize, Object<'py>)>,
    cost: usize,
    repeated_cost: usize,
    described: usize,
}

impl<'py> Walk<'py> {
    /// The order in which `object` was first met, if it has been.
    fn met(&mut self, object: &Object<'py>) -> Option<usize> {
        let next = self.seen.len();
        let first = self.seen.entry(object.as_ptr() as usize).or_insert((next, object.clone())).0;
        (first != next).then_some(first)
    }

    /// Nothing if it is too deep, or repeats more than a body could hold.
    fn copy(&mut self, object: &Object<'py>, repeat: bool) -> PyResult<Option<Value>> {
        let address = object.as_ptr() as usize;
        if let Some(up) = self.path.iter().rev().position(|outer| *outer == address) {
            self.repeated_cost += if repeat { PART } else { 0 };
            return Ok(Some(Value::tagged(Tag::Cycle, up + 1)));
        }
        let shape = self.shape(object)?;
        let (cost, worth_noting) = match &shape {
            Shape::Leaf(value) => (PART + length(value), length(value) > 256),
            Shape::Parts(_, parts) => (PART, !parts.is_empty()),
        };
        self.cost += cost;
        let repeat = repeat || (worth_noting && self.cost > SMALL && self.met(object).is_some());
        self.repeated_cost += if repeat { cost } else { 0 };
        if self.repeated_cost > MAX_BODY || self.described > MAX_DESCRIBED {
            return Ok(None);
        }
        let (kind, parts) = match shape {
            Shape::Leaf(value) => return Ok(Some(value)),
            Shape::Parts(..) if self.path.len() > MAX_DEPTH => return Ok(None),
            Shape::Parts(kind, parts) => (kind, parts),
        };
        self.path.push(address);
        let mut values = Vec::with_capacity(parts.len());
        for part in &parts {
            let Some(value) = self.copy(part, repeat)? else { return Ok(None) };
            values.push(value);
        }
        self.path.pop();
        Ok(Some(match kind {
            Kind::List => Value::Array(values),
            Kind::Set => Value::set(values),
            Kind::Mapping => {
                let mut values = values.into_iter();
                Value::mapping(std::iter::from_fn(|| values.next().zip(values.next())).collect())
            }
            Kind::Same => values.pop().unwrap_or_default(),
            Kind::Tagged(tag) => Value::tagged(tag, values.pop()),
        }))
    }

    /// Digests an outline of `root` in which each shared part appears once, so that an approval of
    /// one such value still covers no other.
    fn abridge(&mut self, root: &Object<'py>) -> PyResult<Value> {
        let (mut hash, mut total, mut start) = (Sha256::new(), 0, String::new());
        let (mut stack, mut past_text) = (vec![root.clone()], false);
        while let Some(object) = stack.pop() {
            if self.described > MAX_DESCRIBED {
                return Ok(Value::tagged(Tag::Omitted, "it has no end"));
            }
            let token = match self.seen.get(&(object.as_ptr() as usize)) {
                Some((first, _)) => format!("#{first} "),
                None => match self.shape(&object)? {
                    Shape::Leaf(value) => {
                        // Names are hidden only in values that are whole, so no text is shown.
                        past_text |= !matches!(value, Value::Number(_) | Value::Null);
                        if length(&value) > 256 {
                            self.met(&object);
                        }
                        format!("{value} ")
                    }
                    Shape::Parts(kind, parts) => {
                        self.met(&object);
                        let token = format!("{}({}) ", kind.name(), parts.len());
                        stack.extend(parts.into_iter().rev());
                        token
                    }
                },
            };
            hash.update(&token);
            total += token.len();
            if !past_text && total <= 1024 {
                start.push_str(&token);
            }
        }
        let digest = hex::encode(hash.finalize());
        let members =
            [("sha256", digest.into()), ("length", total.into()), ("start", start.into())];
        Ok(Value::tagged(Tag::Abridged, Value::object(members)))
    }

    fn shape(&mut self, object: &Object<'py>) -> PyResult<Shape<'py>> {
        let described = built_in(object).unwrap_or_else(|| {
            self.described += 1;
            describe(object)
        });
        match described {
            Err(error) if !error.is_instance_of::<PyKeyboardInterrupt>(object.py()) => {
                let name = object.get_type().name().map(|it| it.to_string_lossy().into_owned());
                let about = Value::object([("type", name.unwrap_or_default().into())]);
                Ok(Shape::Leaf(Value::tagged(Tag::Object, about)))
            }
            shape => shape,
        }
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Set => "set",
            Self::Mapping => "mapping",
            Self::Same => "same",
            Self::Tagged(tag) => tag.as_str(),
        }
    }
}

/// The length of the text in a leaf.
fn length(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Number(number) => number.as_str().len().saturating_sub(PART),
        Value::Array(items) => items.iter().map(|item| PART + length(item)).sum(),
        _ => value.members().iter().map(|(_, member)| length(member)).sum(),
    }
}

fn built_in<'py>(object: &Object<'py>) -> Option<PyResult<Shape<'py>>> {
    let leaf = |value: Value| Some(Ok(Shape::Leaf(value)));
    let parts = |kind, parts| Some(Ok(Shape::Parts(kind, parts)));
    if let Ok(text) = object.cast_exact::<PyString>() {
        Some(string(text).map(Shape::Leaf))
    } else if object.is_exact_instance_of::<PyInt>() {
        leaf(object.extract::<i64>().ok()?.into())
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        leaf(float.value().into())
    } else if object.is_none() {
        leaf(Value::Null)
    } else if let Ok(flag) = object.cast_exact::<PyBool>() {
        leaf(flag.is_true().into())
    } else if let Ok(dict) = object.cast_exact::<PyDict>() {
        // No Python code runs while these are listed, so nothing can change them meanwhile.
        parts(Kind::Mapping, dict.iter().flat_map(|(key, value)| [key, value]).collect())
    } else if let Ok(list) = object.cast_exact::<PyList>() {
        parts(Kind::List, list.iter().collect())
    } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
        parts(Kind::List, tuple.iter().collect())
    } else {
        leaf(Value::bytes(object.cast_exact::<PyBytes>().ok()?.as_bytes()))
    }
}

fn string(text: &Bound<'_, PyString>) -> PyResult<Value> {
    if let Ok(text) = text.to_str() {
        return Ok(text.into());
    }
    let encoded = text.call_method1("encode", ("utf-16-le", "surrogatepass"))?;
    let units = encoded.cast::<PyBytes>()?.as_bytes().as_chunks::<2>().0;
    Ok(Value::utf16(units.iter().copied().map(u16::from_le_bytes)))
}

fn describe<'py>(object: &Object<'py>) -> PyResult<Shape<'py>> {
    static DESCRIBE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let describe = DESCRIBE.import(object.py(), "actum._values", "describe")?;
    let (kind, content): (String, Object<'py>) = describe.call1((object,))?.extract()?;
    let number = || {
        let number = Number::parse(content.cast::<PyString>()?.to_str()?);
        number.map(Value::Number).ok_or_else(|| PyValueError::new_err("not a number"))
    };
    let listed = |kind| Ok(Shape::Parts(kind, content.cast::<PyList>()?.iter().collect()));
    match kind.as_str() {
        "list" => listed(Kind::List),
        "set" => listed(Kind::Set),
        "mapping" => listed(Kind::Mapping),
        "number" => number().map(Shape::Leaf),
        "$duration" => Ok(Shape::Leaf(Value::tagged(Tag::Duration, number()?))),
        "same" => built_in(&content).unwrap_or(Ok(Shape::Parts(Kind::Same, vec![content]))),
        tag => {
            let tag = tag.parse().map_err(|_| PyValueError::new_err("not a tag"))?;
            Ok(Shape::Parts(Kind::Tagged(tag), vec![content]))
        }
    }
}
