//! Times as entries spell them: UTC, to the microsecond, in 27 characters.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Text;
use crate::canonical::{Member, unquote};

const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
const SHAPE: &[u8; 27] = b"0000-00-00T00:00:00.000000Z";

/// An instant between 1970 and 9999. Order in a stream is by sequence number, never by time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Time(i64);

impl Time {
    /// The instant this many microseconds after the Unix epoch, or the nearest in range.
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Timestamp::MAX.as_second() * 1_000_000))
    }

    /// Microseconds since the Unix epoch.
    pub fn micros(self) -> i64 {
        self.0
    }

    /// The same instant, for calendar arithmetic.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).expect("a Time is always in range")
    }

    /// The UTC month, counted as twelve times the year plus the months before it.
    pub fn month(self) -> u32 {
        let date = jiff::tz::Offset::UTC.to_datetime(self.timestamp());
        date.year() as u32 * 12 + date.month() as u32 - 1
    }

    fn parse(text: &str) -> Option<Self> {
        let text: &[u8; 27] = text.as_bytes().try_into().ok()?;
        let fits = |(byte, shape): (&u8, &u8)| match shape {
            b'0' => byte.is_ascii_digit(),
            _ => byte == shape,
        };
        if !text.iter().zip(SHAPE).all(fits) {
            return None;
        }
        let number = |from: usize, to: usize| {
            text[from..to].iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))
        };
        let [month, day, hour, minute, second] =
            [5, 8, 11, 14, 17].map(|at| number(at, at + 2) as i8);
        let (year, nanos) = (number(0, 4) as i16, number(20, 26) * 1000);
        let civil =
            jiff::civil::DateTime::new(year, month, day, hour, minute, second, nanos).ok()?;
        let micros = jiff::tz::Offset::UTC.to_timestamp(civil).ok()?.as_microsecond();
        Some(Self::from_micros(micros)).filter(|time| time.0 == micros)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_micros(timestamp.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&PRINTER.timestamp_to_string(&self.timestamp()))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Member for Time {
    fn read(raw: &str) -> Option<Self> {
        Self::parse(unquote(raw)?)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        PRINTER.print_timestamp(&self.timestamp(), &mut *out).expect("a Vec accepts every write");
        out.push(b'"');
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Text::deserialize(deserializer)?;
        text.parse::<Timestamp>().map(Self::from).map_err(serde::de::Error::custom)
    }
}
