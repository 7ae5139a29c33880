//! Accepts what Python's `json.loads` accepts, borrowing from the input wherever it can.

use super::{MAX_DEPTH, Text, Value};

/// Python refuses to convert longer integers.
const MAX_DIGITS: usize = 4300;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ParseError {
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    /// Everything so far is valid, as after an interrupted write.
    #[error("the JSON is cut short")]
    CutShort,
    #[error("the JSON is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Value<'_>, ParseError> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let valid = error.valid_up_to();
        match (error.error_len(), parse(&bytes[..valid])) {
            (None, Err(ParseError::CutShort)) => ParseError::CutShort,
            _ => ParseError::Syntax(valid),
        }
    })?;
    let mut parser = Parser { text, at: 0 };
    let value = parser.value(0)?;
    parser.skip_space();
    if parser.at < text.len() { Err(parser.unexpected()) } else { Ok(value) }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value<'a>, ParseError> {
        self.skip_space();
        match self.rest() {
            [b'{' | b'[', ..] if depth == MAX_DEPTH => Err(ParseError::TooDeep),
            [b'{', ..] => self.object(depth + 1),
            [b'[', ..] => self.array(depth + 1),
            [b'"', ..] => self.string().map(Value::Str),
            _ => self.scalar(),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value<'a>, ParseError> {
        let mut members = Vec::new();
        while self.has_item(members.is_empty(), b'}')? {
            self.skip_space();
            let key = self.string()?;
            self.skip_space();
            self.expect(b":")?;
            members.push((key, self.value(depth)?));
        }
        Ok(Value::Object(members))
    }

    fn array(&mut self, depth: usize) -> Result<Value<'a>, ParseError> {
        let mut items = Vec::new();
        while self.has_item(items.is_empty(), b']')? {
            items.push(self.value(depth)?);
        }
        Ok(Value::Array(items))
    }

    /// Steps over the opening bracket or a comma, or else the closing bracket.
    fn has_item(&mut self, first: bool, close: u8) -> Result<bool, ParseError> {
        self.at += usize::from(first);
        self.skip_space();
        if self.eat(close) {
            return Ok(false);
        }
        if first || self.eat(b',') { Ok(true) } else { Err(self.unexpected()) }
    }

    fn scalar(&mut self) -> Result<Value<'a>, ParseError> {
        let (word, value) = match self.rest() {
            [b'n', ..] => ("null", Value::Null),
            [b't', ..] => ("true", Value::Bool(true)),
            [b'f', ..] => ("false", Value::Bool(false)),
            [b'N', ..] => ("NaN", Value::Float(f64::NAN)),
            [b'I', ..] => ("Infinity", Value::Float(f64::INFINITY)),
            [b'-', b'I', ..] => ("-Infinity", Value::Float(f64::NEG_INFINITY)),
            _ => return self.number(),
        };
        self.expect(word.as_bytes()).map(|()| value)
    }

    fn number(&mut self) -> Result<Value<'a>, ParseError> {
        let start = self.at;
        self.eat(b'-');
        let digits = if self.eat(b'0') { 1 } else { self.digits()? };
        let integer_end = self.at;
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _signed = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        let text = &self.text[start..self.at];
        if self.at > integer_end {
            text.parse().map(Value::Float).map_err(|_| ParseError::Syntax(start))
        } else if digits > MAX_DIGITS {
            Err(ParseError::Syntax(start))
        } else {
            Ok(Value::Int(if text == "-0" { "0" } else { text }))
        }
    }

    fn digits(&mut self) -> Result<usize, ParseError> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.unexpected()) } else { Ok(count) }
    }

    fn string(&mut self) -> Result<Text<'a>, ParseError> {
        self.expect(b"\"")?;
        let mut text = Text::Borrowed(self.plain_run());
        while !self.eat(b'"') {
            self.expect(b"\\")?;
            self.escape(text.to_mut())?;
            text.to_mut().extend_from_slice(self.plain_run());
        }
        Ok(text)
    }

    fn plain_run(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let mut run = &rest[..memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len())];
        // The fold has no early exit, so it is vectorised.
        if run.iter().fold(false, |found, &byte| found | (byte < b' ')) {
            run = &run[..run.iter().take_while(|&&byte| byte >= b' ').count()];
        }
        self.at += run.len();
        run
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Result<(), ParseError> {
        if !self.eat(b'u') {
            out.push(match self.rest().first() {
                Some(&byte @ (b'"' | b'\\' | b'/')) => byte,
                Some(b'b') => 8,
                Some(b'f') => 12,
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                Some(b't') => b'\t',
                _ => return Err(self.unexpected()),
            });
            self.at += 1;
            return Ok(());
        }
        let mut point = self.code_unit()?;
        if (0xd800..0xdc00).contains(&point) && self.rest().starts_with(b"\\u") {
            let second = self.at;
            self.at += 2;
            match self.code_unit()? {
                low @ 0xdc00..0xe000 => point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00),
                _ => self.at = second,
            }
        }
        match char::from_u32(point) {
            Some(scalar) => out.extend_from_slice(scalar.encode_utf8(&mut [0; 4]).as_bytes()),
            None => {
                out.extend([0xed, 0x80 | (point >> 6 & 0x3f) as u8, 0x80 | (point & 0x3f) as u8])
            }
        }
        Ok(())
    }

    fn code_unit(&mut self) -> Result<u32, ParseError> {
        (0..4).try_fold(0, |unit, _| {
            let digit = self.rest().first().and_then(|&byte| char::from(byte).to_digit(16));
            let digit = digit.ok_or_else(|| self.unexpected())?;
            self.at += 1;
            Ok(unit << 4 | digit)
        })
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.rest().first() == Some(&byte);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, bytes: &[u8]) -> Result<(), ParseError> {
        if bytes.iter().all(|&byte| self.eat(byte)) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn skip_space(&mut self) {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
    }

    fn unexpected(&self) -> ParseError {
        if self.rest().is_empty() { ParseError::CutShort } else { ParseError::Syntax(self.at) }
    }
}
