//! The formats of an export, and their names.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What an export is written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Format {
    /// An audit report: entries, values and proofs, which `actum verify` checks again.
    Json,
    /// An incident report, to read and print.
    Html,
    /// A table in which no value is a formula.
    Csv,
    /// A decision to a line.
    Jsonl,
    /// A table with typed columns.
    Parquet,
    /// OpenTelemetry traces, in JSON.
    Otlp,
    /// A log that VerityLedger reads and verifies.
    VerityLedger,
    /// A chain of OCC proofs.
    Occ,
    /// The envelopes of the decisions that a tool countersigned, one to a line.
    Toolprint,
}

impl Format {
    /// The format that a file's name implies.
    pub fn of_path(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".otlp.json") || name.ends_with(".otlp.jsonl") {
            return Ok(Self::Otlp);
        }
        name.rsplit_once('.').and_then(|(_, end)| end.parse().ok()).ok_or_else(|| {
            Error::bad_input(format!(
                "{name:?} does not say which format to write; give one, or end it in .json, .html, \
                 .csv, .jsonl, .parquet or .otlp.json"
            ))
        })
    }

    /// How the name of a file in this format ends, without the first dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Html => "html",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
            Self::Otlp => "otlp.json",
            Self::VerityLedger => "verityledger.jsonl",
            Self::Occ => "occ.jsonl",
            Self::Toolprint => "toolprint.jsonl",
        }
    }

    /// Its media type.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Html => "text/html; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::VerityLedger | Self::Occ | Self::Toolprint => "application/x-ndjson",
            Self::Jsonl | Self::Otlp => "application/x-ndjson",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }
}

impl FromStr for Format {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().to_lowercase().as_str() {
            "json" => Self::Json,
            "html" | "htm" => Self::Html,
            "csv" => Self::Csv,
            "jsonl" | "ndjson" => Self::Jsonl,
            "parquet" => Self::Parquet,
            "otlp" => Self::Otlp,
            "verityledger" => Self::VerityLedger,
            "occ" => Self::Occ,
            "toolprint" => Self::Toolprint,
            _ => {
                return Err(Error::bad_input(format!(
                    "{text:.40?} is not one of json, html, csv, jsonl, parquet, otlp, \
                     verityledger, occ, toolprint"
                )));
            }
        })
    }
}

impl TryFrom<String> for Format {
    type Error = Error;
    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
