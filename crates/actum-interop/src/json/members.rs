//! Reads an object against a closed schema. Errors name the member at fault.

use super::Value;

#[derive(Clone, Copy)]
pub(crate) struct Members<'v, 'a> {
    object: &'v Value<'a>,
    name: &'static str,
}

impl<'v, 'a> Members<'v, 'a> {
    /// Requires an object with no member outside `known`. Messages call it `name`.
    pub fn of(object: &'v Value<'a>, name: &'static str, known: &[&str]) -> Result<Self, String> {
        let Value::Object(members) = object else { return Err(format!("{name} is not an object")) };
        match members.iter().find(|(key, _)| !known.iter().any(|k| *k.as_bytes() == **key)) {
            Some((key, _)) => {
                let shown = String::from_utf8_lossy(&key[..key.len().min(64)]);
                Err(format!("{name} has the unknown member {shown:?}"))
            }
            None => Ok(Self { object, name }),
        }
    }

    pub fn value(self, member: &str) -> Result<&'v Value<'a>, String> {
        self.object.get(member).ok_or_else(|| format!("{} lacks `{member}`", self.name))
    }

    pub fn object(self, member: &'static str, known: &[&str]) -> Result<Self, String> {
        Self::of(self.value(member)?, member, known)
    }

    pub fn array(self, member: &str) -> Result<&'v [Value<'a>], String> {
        match self.value(member)? {
            Value::Array(items) => Ok(items),
            _ => Err(self.expected(member, "an array")),
        }
    }

    pub fn integer(self, member: &str) -> Result<u64, String> {
        self.value(member)?.as_u64().ok_or_else(|| self.expected(member, "a non-negative integer"))
    }

    pub fn text(self, member: &str) -> Result<&'v str, String> {
        self.parsed(member, "a non-empty string", |text| (!text.is_empty()).then_some(text))
    }

    pub fn one_of(self, member: &str, choices: &[&'static str]) -> Result<&'static str, String> {
        let text = self.value(member)?.as_str();
        let choice = choices.iter().copied().find(|choice| Some(*choice) == text);
        choice.ok_or_else(|| self.expected(member, &choices.join(" or ")))
    }

    /// A string that `parse` accepts; `what` describes such strings.
    pub fn parsed<T>(
        self,
        member: &str,
        what: &str,
        parse: impl FnOnce(&'v str) -> Option<T>,
    ) -> Result<T, String> {
        self.value(member)?.as_str().and_then(parse).ok_or_else(|| self.expected(member, what))
    }

    /// Whether the member is there and not null.
    pub fn has(self, member: &str) -> bool {
        self.object.get(member).is_some_and(|value| *value != Value::Null)
    }

    /// Applies `read` unless the member is absent or null.
    pub fn optional<T>(
        self,
        member: &'static str,
        read: impl FnOnce(Self, &'static str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.has(member).then(|| read(self, member)).transpose()
    }

    fn expected(self, member: &str, what: &str) -> String {
        format!("{}.{member} must be {what}", self.name)
    }
}

/// Whether `text` is `pattern` with any digit in place of each `0`.
pub(crate) fn has_shape(text: &str, pattern: &str) -> bool {
    let fits = |(byte, want): (u8, u8)| byte == want || (want == b'0' && byte.is_ascii_digit());
    text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(fits)
}
