//! Each question, asked of the stream here or of the server that it is behind.

use super::{By, Filter, Item, Search, SessionInfo, Stats, Summary, Timeline};
use super::{decisions, sessions, tail};
use crate::remote::ask::{Polling, Rows};
use crate::{Code, Decision, Ref, Result};

enum Place<H, S> {
    Here(H),
    Server(S),
}

/// Does the same with either kind.
macro_rules! either {
    ($place:expr, $it:ident => $what:expr) => {
        match $place {
            Place::Here($it) => $what,
            Place::Server($it) => $what,
        }
    };
}

/// The decisions that match a filter, read as they are asked for. It ends with its first error.
pub struct Decisions(Place<decisions::Decisions, Rows<Decision>>);

/// The sessions that match a filter, in the order that they began.
pub struct Sessions(Place<sessions::Sessions, Rows<SessionInfo>>);

/// Follows a stream. Every entry is checked against a signed checkpoint, and every checkpoint
/// against the one before, so a stream that is rewritten or cut short meanwhile is an error.
/// Behind a server it is the server that checks.
pub struct Tail(Place<tail::Tail, Polling>);

impl Search {
    /// Finds decisions. On a damaged stream, those that still verify are followed by an error.
    pub fn query(&self, filter: &Filter) -> Result<Decisions> {
        Ok(Decisions(match self.log.server()? {
            Some(server) => Place::Server(server.rows("decisions", filter, self.values)?),
            None => Place::Here(self.query_here(filter)?),
        }))
    }

    /// Lists sessions. `agent` and `session` are matched with each session's own, `since` and
    /// `until` with the time that it spans, and any other condition with its decisions.
    pub fn sessions(&self, filter: &Filter) -> Result<Sessions> {
        Ok(Sessions(match self.log.server()? {
            Some(server) => Place::Server(server.rows("sessions", filter, self.values)?),
            None => Place::Here(self.sessions_here(filter)?),
        }))
    }

    /// Follows the entries after the filter's `cursor`. Without one it starts `limit` entries
    /// before the end, or at the end. A decision that matches is given at its intent and again at
    /// its outcome; other entries are given unless the filter is about decisions alone.
    pub fn tail(&self, filter: &Filter) -> Result<Tail> {
        Ok(Tail(match self.log.server()? {
            Some(server) => Place::Server(server.tail(filter, self.values)?),
            None => Place::Here(self.tail_here(filter)?),
        }))
    }

    /// Counts the decisions that match, in all and in each of the groupings `by`.
    pub fn stats(&self, filter: &Filter, by: &[By]) -> Result<Stats> {
        match self.log.server()? {
            Some(server) => server.stats(filter, by, self.values),
            None => self.stats_here(filter, by),
        }
    }

    /// The timeline of the filter's `session` or `trace`, a page at a time. Its `agent`, `subject`
    /// and times apply to every item, and its other conditions to decisions.
    pub fn timeline(&self, filter: &Filter) -> Result<Timeline> {
        match self.log.server()? {
            Some(server) => server.timeline(filter, self.values),
            None => self.timeline_here(filter),
        }
    }

    /// The entry of any kind that `name` names, if there is one. Digits are an id only if no entry
    /// has them as its sequence number.
    pub fn item(&self, name: &Ref) -> Result<Option<(Item, Summary)>> {
        if let Some(server) = self.log.server()? {
            return match server.item(name, self.values) {
                Err(error) if error.code == Code::NotFound => Ok(None),
                found => Ok(Some((found?, Summary::default()))),
            };
        }
        let reader = self.reader()?;
        let seq = match name {
            Ref::Seq(seq) if *seq < reader.size() => Some(*seq),
            Ref::Seq(digits) => reader.find_id(&digits.to_string())?,
            Ref::Id(id) => reader.find_id(id)?,
        };
        let summary = Summary::about(&reader);
        seq.map(|seq| Ok((reader.item(seq)?, summary))).transpose()
    }
}

impl Decisions {
    /// What there is to say about the decisions so far.
    pub fn summary(&self) -> &Summary {
        either!(&self.0, it => it.summary())
    }
}

impl Iterator for Decisions {
    type Item = Result<Decision>;

    fn next(&mut self) -> Option<Self::Item> {
        either!(&mut self.0, it => it.next())
    }
}

impl Sessions {
    /// What there is to say about the sessions so far.
    pub fn summary(&self) -> &Summary {
        either!(&self.0, it => it.summary())
    }
}

impl Iterator for Sessions {
    type Item = Result<SessionInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        either!(&mut self.0, it => it.next())
    }
}

impl Tail {
    /// Some more entries, without waiting. If there are none and it [is caught
    /// up](Self::is_caught_up), pause before polling again. An error leaves it where it was.
    pub fn poll(&mut self) -> Result<Vec<Item>> {
        either!(&mut self.0, it => it.poll())
    }

    /// Whether it has given all that the stream held when it last looked.
    pub fn is_caught_up(&self) -> bool {
        either!(&self.0, it => it.is_caught_up())
    }

    /// The `cursor` from which another tail would carry on. An item's `seq` is one too.
    pub fn cursor(&self) -> Option<u64> {
        either!(&self.0, it => it.cursor())
    }

    /// What there is to say about the entries so far.
    pub fn summary(&self) -> &Summary {
        either!(&self.0, it => it.summary())
    }
}
