//! Running calls while the server is out of reach, for a caller who chose to.
//!
//! The server's rules still apply, as they were last seen. They and the times of such calls are
//! kept in the keys folder, so that both outlive the process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actum_core::entry;
use serde::{Deserialize, Serialize};

use super::Client;
use super::wire::{About, Unrecorded};
use crate::draft::What;
use crate::draft::prepare::prepare;
use crate::keys::Keyring;
use crate::rules::{Rules, Ruling};
use crate::store::Store;
use crate::tokens::{Grant, Role};
use crate::writer::{Memory, gap};
use crate::{Draft, Options, Result, Text, disk};

/// How long the rules are relied on before they are asked for again.
const FRESH: Duration = Duration::from_secs(10);

pub struct Fallback {
    options: Arc<Options>,
    place: Store,
    memory: Memory,
    /// Whether there may be calls to report.
    has_gap: bool,
    seen: Option<(Instant, Seen)>,
}

/// What the server would judge a call by.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Seen {
    role: Role,
    agent: Option<Text>,
    rules: Option<String>,
}

impl Fallback {
    pub fn new(options: Arc<Options>) -> Self {
        let place = Store::of(&options);
        Self { options, place, memory: Memory::default(), has_gap: true, seen: None }
    }

    /// Tells the server of any calls that ran unrecorded.
    pub fn report_gap(&mut self, client: &Client) -> Result<()> {
        let gathered = self.has_gap.then(|| gap::gather(&self.options, &self.place, &self.memory));
        if let Some((gap, file)) = gathered.flatten() {
            let count = gap.count.try_into().unwrap_or(u32::MAX);
            let calls = Unrecorded { count, since: gap.since, until: gap.until };
            match client.bytes("POST", "/gaps", &serde_json::to_vec(&calls).expect("plain data")) {
                Ok(_) => drop(file.map(|file| file.0.set_len(0))),
                // An approver on the same machine leaves it for a writer.
                Err(error) if error.code == crate::Code::Forbidden => {}
                Err(error) => return Err(error),
            }
            self.memory = Memory::default();
        }
        self.has_gap = false;
        Ok(())
    }

    pub fn learn_rules(&mut self, client: &Client) -> Result<()> {
        if self.seen.as_ref().is_some_and(|(when, _)| when.elapsed() < FRESH) {
            return Ok(());
        }
        let About { role, agent, .. } = client.json("GET", "", &[])?;
        let seen = Seen { role, agent, rules: client.rules_text()? };
        if let Some(path) = self.file().filter(|_| self.seen.as_ref().is_none_or(|it| it.1 != seen))
        {
            // Without the file, a later process only has to reach the server once itself.
            let _ = disk::create_folder(path.parent().expect("paths are absolute"), true).and_then(
                |()| {
                    disk::write_whole(&path, &serde_json::to_vec(&seen).expect("plain data"), true)
                },
            );
        }
        self.seen = Some((Instant::now(), seen));
        Ok(())
    }

    /// Counts `draft` as unrecorded if the rules allow it, and otherwise says why it may not run.
    pub fn allow(&mut self, draft: &Draft) -> Result<(), &'static str> {
        if matches!(draft.what, What::Intent(_)) {
            let saved = || serde_json::from_str(&disk::read_text(&self.file()?).ok()??).ok();
            let seen: Seen = (self.seen.as_ref().map(|it| it.1.clone()).or_else(saved))
                .ok_or("it cannot run unrecorded before the server's rules have been seen once")?;
            let mut draft = draft.clone();
            (draft.scope.agent, draft.handling.confined) =
                (seen.agent.or(draft.scope.agent), seen.role == Role::Writer);
            let load = |text: &str| Ok(Arc::new(Rules::from_entry(&entry::Rules::parse(text)?)?));
            let judged =
                prepare(draft, &self.options, || seen.rules.as_deref().map(load).transpose());
            if !judged.is_ok_and(|it| it.ruling == Ruling::Allow) {
                return Err("the server's rules do not let it run unrecorded");
            }
        }
        gap::note(&self.options, &self.place, &mut self.memory);
        self.has_gap = true;
        Ok(())
    }

    fn file(&self) -> Option<PathBuf> {
        let token = Grant::id_of(&self.options.connection.token.as_ref()?.sha256());
        let gap_file = Keyring::new(&self.options).ok()?.gap_file(&self.place);
        Some(gap_file.with_extension(format!("{token}.rules")))
    }
}
