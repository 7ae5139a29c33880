//! The serialisations that the formats hash, sign and store.

use std::cmp::Ordering;

use super::{Member, Value, number, parse};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// `json.dumps(sort_keys=True, separators=(",", ":"))`: what VerityLedger hashes.
    PythonAscii,
    /// The same with `ensure_ascii=False`: what OCC signs.
    PythonUtf8,
    /// `PythonAscii` with members in their given order: a line of either product's file.
    Stored,
    /// RFC 8785: what toolprint and Tenbri sign.
    Canonical,
    /// Strict JSON for any parser: non-finite numbers become strings, lone surrogates U+FFFD.
    Portable,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unwritable {
    #[error("a string holds a lone surrogate, which has no UTF-8 form")]
    LoneSurrogate,
    #[error("a number is NaN or infinite, which has no canonical form")]
    NotFinite,
}

impl Value<'_> {
    pub fn write(&self, style: Style) -> Result<Vec<u8>, Unwritable> {
        Writer::run(self, style, NumericKeys::Chosen(0)).map(|writer| writer.out)
    }

    /// For the two ASCII styles, which can spell every value.
    pub fn to_ascii(&self, style: Style) -> Vec<u8> {
        self.write(style).expect("ASCII JSON spells every value")
    }

    pub fn to_portable(&self) -> String {
        let bytes = self.write(Style::Portable).expect("portable JSON spells every value");
        String::from_utf8(bytes).expect("portable JSON is UTF-8")
    }
}

/// Up to this many ambiguous objects in one record, every combination of orders is tried.
const MAX_AMBIGUOUS: u32 = 6;

/// Finds the serialisation of `value` that `accept` takes, and returns its answer.
///
/// Python sorts a dictionary's numeric keys as numbers and then writes them as strings, so
/// `{"2":…,"10":…}` may have been hashed in either order. Only the order varies between attempts,
/// so no change to a value can pass this way. The flag says that numeric order was needed.
pub(crate) fn with_recovered_key_order<T>(
    value: &Value,
    style: Style,
    mut accept: impl FnMut(&[u8], NumericKeys) -> Option<T>,
) -> Option<(T, bool)> {
    let plain = NumericKeys::Chosen(0);
    if let Some(answer) = accept(&Writer::run(value, style, plain).ok()?.out, plain) {
        return Some((answer, false));
    }
    let ambiguous = Writer::run(value, style, NumericKeys::All).ok()?.ambiguous;
    let mixtures = if ambiguous <= MAX_AMBIGUOUS { (1u32 << ambiguous) - 1 } else { 0 };
    let all = (ambiguous > 0).then_some(NumericKeys::All);
    let mut orders = all.into_iter().chain((1..mixtures).map(NumericKeys::Chosen));
    let answer = orders.find_map(|order| accept(&order.write(value, style).ok()?, order))?;
    Some((answer, true))
}

/// Which of the objects whose keys sort differently as numbers are to be sorted that way.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NumericKeys {
    All,
    /// One bit for each such object, in the order they are met.
    Chosen(u32),
}

impl NumericKeys {
    pub fn write(self, value: &Value, style: Style) -> Result<Vec<u8>, Unwritable> {
        Writer::run(value, style, self).map(|writer| writer.out)
    }
}

struct Writer {
    out: Vec<u8>,
    style: Style,
    numeric: NumericKeys,
    ambiguous: u32,
}

impl Writer {
    fn run(value: &Value, style: Style, numeric: NumericKeys) -> Result<Self, Unwritable> {
        let mut writer = Self { out: Vec::with_capacity(768), style, numeric, ambiguous: 0 };
        writer.value(value)?;
        Ok(writer)
    }

    fn value(&mut self, value: &Value) -> Result<(), Unwritable> {
        match value {
            Value::Null => self.put("null"),
            Value::Bool(truth) => self.put(if *truth { "true" } else { "false" }),
            // Fifteen digits always survive the trip through a double.
            Value::Int(digits) if self.style == Style::Canonical && digits.len() > 15 => {
                self.float(digits.parse().expect("digits are a float"))?;
            }
            Value::Int(digits) => self.put(digits),
            Value::Float(number) => self.float(*number)?,
            Value::Str(text) => self.string(text)?,
            Value::Array(items) => {
                self.put("[");
                for (index, item) in items.iter().enumerate() {
                    self.put(if index == 0 { "" } else { "," });
                    self.value(item)?;
                }
                self.put("]");
            }
            Value::Object(members) => {
                self.put("{");
                for (index, (key, item)) in self.order(members).into_iter().enumerate() {
                    self.put(if index == 0 { "" } else { "," });
                    self.string(key)?;
                    self.put(":");
                    self.value(item)?;
                }
                self.put("}");
            }
        }
        Ok(())
    }

    fn order<'m, 'a>(&mut self, members: &'m [Member<'a>]) -> Vec<&'m Member<'a>> {
        let mut sorted: Vec<_> = members.iter().collect();
        match self.style {
            Style::Canonical => sorted.sort_by(|a, b| utf16_order(&a.0, &b.0)),
            _ => sorted.sort_by(|a, b| a.0.cmp(&b.0)),
        }
        sorted.dedup_by(|later, kept| {
            let repeated = later.0 == kept.0;
            if repeated {
                *kept = later;
            }
            repeated
        });
        if matches!(self.style, Style::Stored | Style::Portable) {
            // Addresses within one slice give back the written order.
            sorted.sort_by_key(|member| std::ptr::from_ref(*member));
        } else if self.numeric != NumericKeys::Chosen(0)
            && let Some(by_number) = numeric_order(&sorted)
        {
            self.ambiguous += 1;
            match self.numeric {
                NumericKeys::Chosen(bits) if bits >> (self.ambiguous - 1) & 1 == 0 => {}
                _ => return by_number,
            }
        }
        sorted
    }

    fn float(&mut self, value: f64) -> Result<(), Unwritable> {
        match (value.is_finite(), self.style) {
            (true, Style::Canonical) => self.put(&number::ecmascript(value)),
            (true, _) => self.put(&number::python(value)),
            (false, Style::Canonical) => return Err(Unwritable::NotFinite),
            (false, style) => {
                let infinity = if value > 0.0 { "Infinity" } else { "-Infinity" };
                let word = if value.is_nan() { "NaN" } else { infinity };
                if style == Style::Portable {
                    self.string(word.as_bytes())?
                } else {
                    self.put(word)
                }
            }
        }
        Ok(())
    }

    fn string(&mut self, mut text: &[u8]) -> Result<(), Unwritable> {
        let special = |byte: u8| !(b' '..0x7f).contains(&byte) | (byte == b'"') | (byte == b'\\');
        self.put("\"");
        // The fold has no early exit, so it is vectorised.
        if text.iter().fold(false, |found, &byte| found | special(byte)) {
            while let Some(at) = text.iter().position(|&byte| special(byte)) {
                let width = (text[at].leading_ones() as usize).max(1);
                self.out.extend_from_slice(&text[..at]);
                self.character(&text[at..at + width])?;
                text = &text[at + width..];
            }
        }
        self.out.extend_from_slice(text);
        self.put("\"");
        Ok(())
    }

    fn character(&mut self, bytes: &[u8]) -> Result<(), Unwritable> {
        let lead = u32::from(bytes[0] & (0x7f >> bytes[0].leading_ones()));
        let point = bytes[1..].iter().fold(lead, |high, byte| high << 6 | u32::from(byte & 0x3f));
        let ascii = matches!(self.style, Style::PythonAscii | Style::Stored);
        match char::from_u32(point) {
            Some('"') => self.put("\\\""),
            Some('\\') => self.put("\\\\"),
            Some('\u{8}') => self.put("\\b"),
            Some('\u{c}') => self.put("\\f"),
            Some('\n') => self.put("\\n"),
            Some('\r') => self.put("\\r"),
            Some('\t') => self.put("\\t"),
            Some(scalar) if ascii || scalar < ' ' => {
                scalar.encode_utf16(&mut [0; 2]).iter().for_each(|&unit| self.code_unit(unit));
            }
            Some(_) => self.out.extend_from_slice(bytes),
            None if ascii => self.code_unit(point as u16),
            None if self.style == Style::Portable => self.put("\u{fffd}"),
            None => return Err(Unwritable::LoneSurrogate),
        }
        Ok(())
    }

    fn code_unit(&mut self, unit: u16) {
        self.put("\\u");
        self.out.extend([12, 8, 4, 0].map(|at| b"0123456789abcdef"[usize::from(unit >> at & 15)]));
    }

    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// UTF-16 differs from code point order only in putting U+E000 to U+FFFF, whose first bytes are
/// 0xEE and 0xEF, after the astral planes.
fn utf16_order(a: &[u8], b: &[u8]) -> Ordering {
    let rank = |byte: &u8| if matches!(byte, 0xee | 0xef) { byte + 0x10 } else { *byte };
    a.iter().map(rank).cmp(b.iter().map(rank))
}

/// The members sorted as Python sorts numeric keys, if all are numeric and that changes the order.
fn numeric_order<'m, 'a>(by_text: &[&'m Member<'a>]) -> Option<Vec<&'m Member<'a>>> {
    let number = |key: &[u8]| match parse(key).ok()? {
        Value::Int(digits) => digits.parse::<f64>().ok(),
        Value::Float(number) => Some(number),
        Value::Bool(truth) => Some(u8::from(truth).into()),
        _ => None,
    };
    let mut keyed: Vec<_> =
        by_text.iter().map(|m| Some((number(&m.0)?, *m))).collect::<Option<_>>()?;
    keyed.sort_by(|(x, (a, _)), (y, (b, _))| {
        // Large integers that round to one double are told apart by their digits.
        let magnitude = (a.len(), a).cmp(&(b.len(), b));
        x.total_cmp(y).then(if *x < 0.0 { magnitude.reverse() } else { magnitude })
    });
    let by_number: Vec<_> = keyed.into_iter().map(|(_, member)| member).collect();
    by_number.iter().zip(by_text).any(|(a, b)| a.0 != b.0).then_some(by_number)
}
