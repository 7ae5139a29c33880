//! The pieces of HTML that the incident report and the viewer share.
//!
//! Each displays as markup in which recorded text is only ever text. A piece that is `linked`
//! refers to the viewer's pages by relative addresses.

mod decision;
mod step;
mod words;

use std::fmt::{self, Write};

use askama::Template;
use askama::filters::{Escaper, Html};

pub use decision::Panels;
pub use step::Step;
pub use words::{clip, count, counted, duration, link, meaning, time, why_hidden};

use crate::{Report, Value, Verdict};

/// The style sheet of these pieces, light and dark.
pub const STYLE: &str = include_str!("../templates/parts.css");

/// Escapes HTML, and spells out the characters that would hide in text or reorder it.
#[derive(Debug, Clone, Copy)]
pub struct Inert;

fn hides(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\r' | '\t'))
        || matches!(character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

impl Escaper for Inert {
    fn write_escaped_str<W: Write>(&self, mut to: W, text: &str) -> fmt::Result {
        let mut from = 0;
        for (at, found) in text.match_indices(hides) {
            Html.write_escaped_str(&mut to, &text[from..at])?;
            write!(to, "{}", found.escape_unicode())?;
            from = at + found.len();
        }
        Html.write_escaped_str(to, &text[from..])
    }
}

/// A list of labelled facts.
#[derive(Debug, Default, Template)]
#[template(path = "facts.html")]
pub struct Facts {
    facts: Vec<Fact>,
    linked: bool,
}

#[derive(Debug)]
struct Fact {
    label: String,
    text: String,
    class: &'static str,
    href: Option<String>,
}

impl Facts {
    /// An empty list.
    pub fn new(linked: bool) -> Self {
        Self { facts: Vec::new(), linked }
    }

    /// Whether there is nothing to show.
    pub fn is_empty(&self) -> bool {
        self.facts.is_empty()
    }

    fn push(&mut self, label: &str, text: String, class: &'static str, href: Option<String>) {
        self.facts.push(Fact { label: label.into(), text, class, href });
    }

    /// Adds `text`, if there is any.
    pub fn text(&mut self, label: &str, text: Option<impl ToString>) {
        text.into_iter().for_each(|text| self.push(label, text.to_string(), "plain", None));
    }

    /// Adds an id, a key or the like.
    pub fn code(&mut self, label: &str, text: Option<impl ToString>) {
        text.into_iter().for_each(|text| self.push(label, text.to_string(), "code", None));
    }

    /// Adds `text`, which leads to the viewer's `page` with itself as the parameter `name`.
    pub fn link(&mut self, label: &str, text: Option<impl ToString>, page: &str, name: &str) {
        if let Some(text) = text.map(|text| text.to_string()) {
            let href = self.linked.then(|| link(page, &[(name, &text)]));
            self.push(label, text, "plain", href);
        }
    }

    /// Adds a recorded value in full. A string looks unlike the number or list that it might spell.
    pub fn value(&mut self, label: &str, value: &Value) {
        match value.as_str() {
            Some(text) => self.push(label, text.into(), "value string", None),
            None => self.push(label, pretty(value), "value code", None),
        }
    }
}

/// A value's exact JSON, indented unless it is short, or so deep that indentation would swamp it.
pub fn pretty(value: &Value) -> String {
    match value.to_string() {
        flat if flat.len() <= 48 || value.depth() > 12 => flat,
        _ => serde_json::to_string_pretty(value).expect("a value is JSON"),
    }
}

/// A verdict, in its own words.
#[derive(Debug, Template)]
#[template(path = "verdict.html")]
pub struct Banner {
    /// `good`, `warn` or `bad`.
    pub tone: &'static str,
    /// The verdict in a word or two.
    pub title: &'static str,
    sentences: Vec<String>,
}

impl Banner {
    /// The banner for `report`.
    pub fn new(report: &Report) -> Self {
        let (tone, title) = match report.verdict {
            Verdict::Verified => ("good", "Verified"),
            Verdict::Unfinished => ("warn", "Unfinished write"),
            Verdict::Untrusted => ("warn", "Not trusted"),
            Verdict::InDoubt => ("warn", "In doubt"),
            Verdict::Unchecked => ("warn", "Not checked"),
            Verdict::Tampered => ("bad", "Tampered"),
        };
        let words = report.to_string();
        let words = words.strip_prefix(&format!("{title}: ")).unwrap_or(&words);
        Self { tone, title, sentences: words.lines().map(words::sentence).collect() }
    }
}
