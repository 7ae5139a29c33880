//! JSON as Python reads and writes it.
//!
//! These formats hash re-serialised values, so a verifier must keep what `serde_json` refuses or
//! rounds: `NaN`, lone surrogates, integers of any size, and the difference between `42` and `42.0`.

mod members;
mod number;
mod parse;
mod write;

use std::borrow::Cow;

pub(crate) use members::{Members, has_shape};
pub(crate) use parse::{ParseError, parse};
pub(crate) use write::{Style, with_recovered_key_order};

/// The deepest nesting of arrays and objects that is read.
pub const MAX_DEPTH: usize = 512;

/// UTF-8, extended so that a lone surrogate takes three bytes. Byte order is code point order.
pub(crate) type Text<'a> = Cow<'a, [u8]>;

pub(crate) type Member<'a> = (Text<'a>, Value<'a>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    /// The digits as written.
    Int(&'a str),
    Float(f64),
    Str(Text<'a>),
    Array(Vec<Value<'a>>),
    /// In written order. Where a name repeats, the last one counts.
    Object(Vec<Member<'a>>),
}

impl<'a> Value<'a> {
    /// Builds an object, leaving out the members that are `None`.
    pub fn object(members: impl IntoIterator<Item = (&'a str, Option<Self>)>) -> Self {
        let present =
            |(name, value): (&'a str, Option<Self>)| Some((name.as_bytes().into(), value?));
        Self::Object(members.into_iter().filter_map(present).collect())
    }

    pub fn members(&self) -> &[Member<'a>] {
        match self {
            Self::Object(members) => members,
            _ => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().rfind(|(key, _)| **key == *name.as_bytes()).map(|(_, value)| value)
    }

    /// Adds a last member to an object.
    pub fn push(&mut self, name: &'a str, value: Self) {
        if let Self::Object(members) = self {
            members.push((name.as_bytes().into(), value));
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        members.extract_if(.., |(key, _)| **key == *name.as_bytes()).last().map(|(_, value)| value)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Int(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    pub fn str(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// A member for people to read: a string as it is, any other value but null as JSON.
    pub fn label(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Self::Null => None,
            Self::Str(text) => Some(String::from_utf8_lossy(text).into_owned()),
            other => Some(other.to_portable()),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Str(text.as_bytes().into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Str(text.into_bytes().into())
    }
}
