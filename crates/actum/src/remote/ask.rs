//! Questions for a server. The answers are its word, so no summary of them says `trusted`.

use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::read::segment;
use super::wire::{Ending, MAX_ANSWER, Polled};
use super::{Client, cut_short, escaped, garbled};
use crate::query::{By, Item, Stats, Summary, Timeline};
use crate::{Filter, Ref, Result};

/// The rows of a list, which has one on each line, read as they arrive.
pub struct Rows<T> {
    /// Nothing once it has ended.
    lines: Option<BufReader<Box<dyn Read + Send + Sync>>>,
    summary: Summary,
    row: PhantomData<fn() -> T>,
}

/// A tail that asks the server at each poll.
pub struct Polling {
    client: Client,
    filter: Filter,
    values: bool,
    last: Polled,
    /// Whether `last` has yet to be handed over.
    fresh: bool,
}

/// The query string for `filter`.
fn parameters(filter: &Filter, values: Option<bool>) -> String {
    let members = serde_json::json!(filter);
    let pair = |(name, value): (&String, &serde_json::Value)| match value.as_str() {
        Some(text) => format!("{name}={}", escaped(text)),
        None => format!("{name}={value}"),
    };
    let pairs = members.as_object().into_iter().flatten().map(pair);
    pairs.chain(values.map(|it| format!("values={it}"))).collect::<Vec<_>>().join("&")
}

/// Values are asked for by saying nothing, so that a role without them is still answered.
fn route(name: &str, filter: &Filter, values: bool) -> String {
    format!("/{name}?{}", parameters(filter, (!values).then_some(false)))
}

impl Client {
    pub fn rows<T>(&self, name: &str, filter: &Filter, values: bool) -> Result<Rows<T>> {
        let mut lines =
            BufReader::with_capacity(1 << 16, self.stream(&route(name, filter, values))?.body);
        if next_line(&mut lines)? != format!("{{\"{name}\":[\n").as_bytes() {
            return Err(garbled("it is not a list"));
        }
        Ok(Rows { lines: Some(lines), summary: Summary::default(), row: PhantomData })
    }

    pub fn stats(&self, filter: &Filter, by: &[By], values: bool) -> Result<Stats> {
        let by: String = by.iter().map(|by| format!("&by={by}")).collect();
        let mut stats: Stats = self.json("GET", &(route("stats", filter, values) + &by), &[])?;
        stats.summary.trusted = false;
        Ok(stats)
    }

    pub fn timeline(&self, filter: &Filter, values: bool) -> Result<Timeline> {
        let mut timeline: Timeline = self.json("GET", &route("timeline", filter, values), &[])?;
        timeline.summary.trusted = false;
        Ok(timeline)
    }

    pub fn item(&self, name: &Ref, values: bool) -> Result<Item> {
        self.json(
            "GET",
            &route(&format!("items/{}", segment(name)), &Filter::default(), values),
            &[],
        )
    }

    pub fn tail(self, filter: &Filter, values: bool) -> Result<Polling> {
        let last = self.poll(filter, values)?;
        Ok(Polling { client: self, filter: filter.clone(), values, last, fresh: true })
    }

    fn poll(&self, filter: &Filter, values: bool) -> Result<Polled> {
        let mut polled: Polled = self.json("GET", &route("items", filter, values), &[])?;
        polled.summary.trusted = false;
        Ok(polled)
    }

    /// Copies an export to `out`, and gives the summary that follows it.
    #[cfg(feature = "export")]
    pub fn export(
        &self,
        (filter, format, values): (&Filter, crate::export::Format, Option<bool>),
        mut out: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<crate::export::Exported> {
        /// No summary is longer than this.
        const HELD: usize = 1 << 20;
        let route = format!("/export?format={format}&summary=true&{}", parameters(filter, values));
        let (mut body, mut held) = (self.stream(&route)?.body, Vec::new());
        while (&mut body).take(HELD as u64).read_to_end(&mut held).map_err(|it| cut_short(&it))? > 0
        {
            out(held.drain(..held.len().saturating_sub(HELD)).as_slice())?;
        }
        let end = memchr::memrchr(b'\n', &held).ok_or_else(|| garbled("it has no summary"))?;
        let exported = serde_json::from_slice(&held[end..]).map_err(garbled)?;
        out(&held[..end]).map(|()| exported)
    }
}

fn next_line(lines: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    lines.take(MAX_ANSWER).read_until(b'\n', &mut line).map_err(|cause| cut_short(&cause))?;
    match line.last() {
        Some(b'\n') => Ok(line),
        _ => Err(cut_short(&std::io::ErrorKind::UnexpectedEof.into())),
    }
}

impl<T: DeserializeOwned> Rows<T> {
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn advance(&mut self) -> Result<Option<T>> {
        let Some(mut lines) = self.lines.take() else { return Ok(None) };
        let line = next_line(&mut lines)?;
        if let Some(rest) = line.strip_prefix(b"],") {
            let Ending { summary, error } =
                serde_json::from_slice(&[b"{", rest].concat()).map_err(garbled)?;
            self.summary = Summary { trusted: false, ..summary };
            return error.map_or(Ok(None), Err);
        }
        let row =
            serde_json::from_slice(line.strip_prefix(b",").unwrap_or(&line)).map_err(garbled)?;
        self.lines = Some(lines);
        Ok(Some(row))
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

impl Polling {
    pub fn poll(&mut self) -> Result<Vec<Item>> {
        if !std::mem::take(&mut self.fresh) {
            self.filter.cursor = self.last.cursor;
            let unjudged = self.last.summary.unjudged;
            self.last = self.client.poll(&self.filter, self.values)?;
            self.last.summary.unjudged += unjudged;
        }
        Ok(std::mem::take(&mut self.last.items))
    }

    pub fn is_caught_up(&self) -> bool {
        self.last.caught_up && self.last.items.is_empty()
    }

    pub fn cursor(&self) -> Option<u64> {
        self.last.items.first().map_or(self.last.cursor, |first| first.seq.checked_sub(1))
    }

    pub fn summary(&self) -> &Summary {
        &self.last.summary
    }
}
