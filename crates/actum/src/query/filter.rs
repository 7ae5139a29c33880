//! What a caller asks for, and the patterns in it.

use serde::{Deserialize, Serialize};

use crate::{Status, Text};

/// Which decisions to find. Every condition that is given must hold, and empty text is not one.
///
/// In a name, `*` stands for any text and `\*` for a star. Case matters.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// The action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Text>,
    /// The agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Text>,
    /// The target, whether it is stored in the clear or encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    /// The subject's name or handle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Text>,
    /// The policy: `name` for any version, or `name@version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Text>,
    /// The status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The session's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Text>,
    /// The trace's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Text>,
    /// Someone who approved or denied it, whether they signed or were reported to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<Text>,
    /// A pinned input: `name` for any version, or `name@version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Text>,
    /// The intent was recorded at or after this: a date, an RFC 3339 time, or a while ago (`2h`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Text>,
    /// The intent was recorded before this time, or by the end of this date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Text>,
    /// A condition in CEL, over [`super::VARIABLES`].
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<Text>,
    /// At most this many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// Start from the newest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub newest_first: bool,
    /// Carry on from the [`super::Summary::next`] of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<u64>,
    /// Answer from a verified scan of the stream, without the index.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
}

impl Filter {
    /// The pattern that matches `name` alone, whatever stars it has.
    pub fn exactly(name: &str) -> Text {
        name.replace('*', "\\*").into()
    }

    /// The entries that lie beyond the cursor, in a stream of this size.
    pub(super) fn range(&self, size: u64) -> std::ops::Range<u64> {
        match self.cursor {
            Some(cursor) if self.newest_first => 0..cursor.min(size),
            cursor => cursor.map_or(0, |it| it.saturating_add(1))..size,
        }
    }
}

/// The pieces of text between a pattern's stars.
#[derive(Debug, Clone)]
pub(crate) struct Pattern(Vec<String>);

impl Pattern {
    pub fn new(text: &Option<Text>) -> Option<Self> {
        let mut pieces: Vec<String> = Vec::new();
        for piece in text.as_ref().filter(|it| !it.is_empty())?.split('*') {
            match pieces.last_mut().filter(|last| last.ends_with('\\')) {
                Some(last) => last.replace_range(last.len() - 1.., &format!("*{piece}")),
                None => pieces.push(piece.into()),
            }
        }
        Some(Self(pieces))
    }

    /// The one name that it matches, if it has no star.
    pub fn exact(&self) -> Option<&str> {
        (self.0.len() == 1).then(|| self.0[0].as_str())
    }

    pub fn matches(&self, name: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0[0] == name };
        let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let after = |rest: Option<&'_ str>, piece: &String| {
            rest.and_then(|rest| rest.find(piece)).map(|at| at + piece.len())
        };
        middle.iter().fold(inner, |rest, piece| rest?.get(after(rest, piece)?..)).is_some()
    }

    /// Whether it matches `name@version` as a whole, or the name alone.
    pub fn matches_versioned(&self, both: &str) -> bool {
        self.matches(both) || both.rsplit_once('@').is_some_and(|(name, _)| self.matches(name))
    }
}

/// Whether `name` passes a condition that may not have been given.
pub(crate) fn passes(pattern: &Option<Pattern>, name: Option<&str>) -> bool {
    pattern.as_ref().is_none_or(|pattern| name.is_some_and(|name| pattern.matches(name)))
}
