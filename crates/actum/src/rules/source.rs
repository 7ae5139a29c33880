//! Following the rules file as it changes.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

use super::Rules;
use crate::{Result, RulesSource};

/// The rules as last read, and the time and length of each file that they were read from.
#[derive(Default)]
pub struct Watched(Option<(Arc<Rules>, Vec<Stamp>)>);

type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &std::path::Path) -> Stamp {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// Whether a second change could still come with the same time, on a disk with a coarse clock.
fn is_fresh(stamp: &Stamp) -> bool {
    stamp.is_some_and(|(modified, _)| modified.elapsed().is_ok_and(|age| age.as_millis() < 20))
}

impl Watched {
    /// The rules in force. A file that breaks or vanishes is an error, never an end to the rules.
    pub fn current(&mut self, source: &RulesSource) -> Result<Option<Arc<Rules>>> {
        let path = match source {
            RulesSource::None => return Ok(None),
            RulesSource::IfPresent(path)
                if self.0.is_none() && fs::exists(path).is_ok_and(|it| !it) =>
            {
                return Ok(None);
            }
            RulesSource::IfPresent(path) | RulesSource::File(path) => path,
        };
        let stamps = |rules: &Rules| -> Vec<Stamp> {
            let documents =
                rules.entry().documents.iter().map(|it| stamp(&path.with_file_name(&*it.path)));
            [stamp(path)].into_iter().chain(documents).collect()
        };
        if let Some((rules, _)) = self.0.as_ref().filter(|(rules, seen)| *seen == stamps(rules)) {
            return Ok(Some(rules.clone()));
        }
        let before = stamp(path);
        let rules = Arc::new(Rules::load(path)?);
        let mut seen = stamps(&rules);
        if seen[0] != before || seen.iter().any(is_fresh) {
            seen.clear();
        }
        self.0 = Some((rules.clone(), seen));
        Ok(Some(rules))
    }
}
