//! Times, numbers and statuses as people read them.

use crate::{Hidden, Status, Time};

/// A time in UTC, to the second.
pub fn time(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A length of time given in milliseconds.
pub fn duration(ms: f64) -> String {
    match ms {
        ..0.1 => "< 0.1 ms".into(),
        ..10.0 => format!("{ms:.1} ms"),
        ..1e3 => format!("{ms:.0} ms"),
        ..6e4 => format!("{:.1} s", ms / 1e3),
        ..3.6e6 => format!("{:.1} min", ms / 6e4),
        _ => format!("{:.1} h", ms / 3.6e6),
    }
}

/// A number with its thousands apart.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A number and the noun that fits it.
pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// The start of `text`, marked if there is more.
pub fn clip(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text.into(),
    }
}

/// The relative address of one of the viewer's pages.
pub fn link(page: &str, parameters: &[(&str, &str)]) -> String {
    let mut address = String::from(page);
    for (index, (name, value)) in parameters.iter().enumerate() {
        let Ok(value) = askama::filters::urlencode_strict(value);
        address += &format!("{}{name}={value}", if index == 0 { '?' } else { '&' });
    }
    address
}

/// What a status means.
pub fn meaning(status: Status) -> &'static str {
    match status {
        Status::Ok => "The tool returned.",
        Status::Refused => "A rule, a person or the tool itself declined.",
        Status::Failed => "The tool raised or reported an error.",
        Status::Unknown => "It was cancelled or interrupted, and may have acted.",
        Status::Paused => "A framework suspended it.",
        Status::Open => "No outcome is recorded: it is still running, or its process died.",
    }
}

/// Why values are not shown.
pub fn why_hidden(hidden: Hidden) -> &'static str {
    match hidden {
        Hidden::Erased => "Values were erased: their keys have been destroyed.",
        Hidden::NoKey => "Values are encrypted, and their key is not on this machine.",
        Hidden::Withheld => "Values are withheld: this reader may not see them.",
    }
}

pub(super) fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
