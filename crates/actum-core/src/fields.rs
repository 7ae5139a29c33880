//! An entry's values, and its field-by-field commitment to them.
//!
//! Each field has a salt derived from a seed that is kept only inside the encrypted body. Giving
//! away one salt reveals one field; without its salt, a guess at a field cannot be confirmed.

use std::ops::Range;

use crate::{Hash, Malformed, Text, Value};

/// The most that an entry's fields may hold, names and values together.
pub const MAX_BODY: usize = 16 << 20;

/// What the salts of one body are derived from.
pub type Seed = [u8; 16];

/// Named values, sorted by name, as the plaintext of a body holds them after its seed: for each, a
/// line with the name as a JSON string and a line with the value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fields(String);

impl Fields {
    /// Spells `fields`, whose names must differ.
    pub fn new<'a>(fields: impl IntoIterator<Item = (Text, &'a Value)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut out = Vec::with_capacity(if fields.is_empty() { 0 } else { 256 });
        for (name, value) in fields {
            crate::canonical::write_string(&name, &mut out);
            out.push(b'\n');
            value.write_json(&mut out);
            out.push(b'\n');
        }
        Self(String::from_utf8(out).expect("values are written as UTF-8"))
    }

    /// Adds a field whose name sorts after all the others.
    pub fn push(&mut self, name: &str, value: &Value) {
        self.0 += &Self::new([(name.into(), value)]).0;
    }

    /// Takes decrypted text, which counts for nothing until its commitment has been compared.
    pub fn from_plaintext(bytes: Vec<u8>) -> Result<Self, Malformed> {
        String::from_utf8(bytes).map(Self).map_err(|_| "the body is not UTF-8".into())
    }

    /// The text that is encrypted.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Whether there are no fields, and so no body.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each field's name and value, as JSON.
    pub fn spellings(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut ends = memchr::memchr_iter(b'\n', self.as_bytes());
        let mut start = 0;
        let mut line = move || -> Option<Range<usize>> {
            let end = ends.next()?;
            Some(std::mem::replace(&mut start, end + 1)..end)
        };
        std::iter::from_fn(move || Some((&self.0[line()?], &self.0[line()?])))
    }

    /// Each field's name and value.
    pub fn parse(&self) -> Result<Vec<(Text, Value)>, Malformed> {
        let field = |(name, value)| {
            let name = crate::canonical::Member::read(name).ok_or("a field's name is not text")?;
            Ok((name, Value::parse(value)?))
        };
        self.spellings().map(field).collect()
    }

    /// The entry's `values` member.
    pub fn commit(&self, seed: &Seed) -> Hash {
        commitment(self.spellings().map(|(name, value)| digest(&salt(seed, name), name, value)))
    }
}

/// The salt of the field whose name is spelt `name`.
pub fn salt(seed: &Seed, name: &str) -> Hash {
    Hash::of(&[&[2], seed, name.as_bytes()])
}

/// The digest of one field, from the spellings of its name and value.
pub fn digest(salt: &Hash, name: &str, value: &str) -> Hash {
    Hash::of(&[&[3], &salt.0, name.as_bytes(), b"\n", value.as_bytes()])
}

/// The commitment to fields with these digests, in order.
pub fn commitment(digests: impl Iterator<Item = Hash>) -> Hash {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new_with_prefix([4]);
    digests.for_each(|digest| hasher.update(digest.0));
    Hash(hasher.finalize().into())
}
