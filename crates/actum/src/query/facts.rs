//! What is in the clear about a decision: all that statistics need, and most that filters do.

use actum_core::entry::{Entry, Intent, Kind, Outcome, Recorded};
use actum_core::verify::Stored;

use crate::read::Run;
use crate::{Reader, Result, Status, Text, Time};

/// The names that many decisions share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub action: Text,
    pub agent: Text,
    pub policy: Option<Text>,
    pub status: Status,
    /// Sorted, each name once.
    pub approvers: Vec<Text>,
}

#[derive(Debug, Clone)]
pub(crate) struct Facts {
    pub shape: Shape,
    pub time: Time,
    /// The outcome's sequence number and time.
    pub outcome: Option<(u64, Time)>,
    /// Whether the time from its intent to its outcome means anything, as an import's does not.
    timed: bool,
}

/// `name@version`, or the name alone.
pub(crate) fn versioned(name: &Text, version: &Option<Text>) -> Text {
    version.iter().fold(name.clone(), |name, version| name + "@" + version)
}

pub(crate) fn policy_of(intent: &Intent) -> Option<Text> {
    intent.call.policy.as_ref().map(|name| versioned(name, &intent.call.policy_version))
}

/// `entry`, which the catalog says is the outcome of the intent `seq`.
pub(crate) fn as_outcome<'a>(reader: &Reader, seq: u64, entry: &'a Entry) -> Result<&'a Outcome> {
    match &entry.kind {
        Kind::Outcome(outcome) if outcome.intent == seq => Ok(outcome),
        _ => Err(reader.catalog.contradicted(seq)),
    }
}

impl Facts {
    /// The facts of the decision whose `intent` is in `stored`.
    pub fn of(reader: &Reader, run: &Run, stored: &Stored, intent: &Intent) -> Result<Self> {
        let header = &stored.entry.header;
        let mut shape = Shape {
            action: intent.call.action.clone(),
            agent: intent.call.context.agent.clone(),
            policy: policy_of(intent),
            status: Status::Open,
            approvers: intent.reported.iter().map(|it| it.by.clone()).collect(),
        };
        let mut ended = |stored: &Stored, _: &[u8]| {
            let outcome = as_outcome(reader, header.seq, &stored.entry)?;
            shape.status = outcome.status;
            shape.approvers.extend(outcome.reported.iter().map(|it| it.by.clone()));
            Ok((stored.entry.header.seq, stored.entry.header.time))
        };
        let outcome = reader.outcome_near(header.seq)?;
        let outcome = outcome.map(|seq| reader.near(run, seq, &mut ended)).transpose()?;
        if let Some(request) = intent.request {
            for seq in reader.catalog.answers_to(&reader.view, request)? {
                reader.near(run, seq, |stored, _| {
                    if let Kind::Approval(approval) = &stored.entry.kind {
                        shape.approvers.push(approval.by.clone());
                    }
                    Ok(())
                })?;
            }
        }
        shape.approvers.sort_unstable();
        shape.approvers.dedup();
        let timed = intent.call.context.recorded != Some(Recorded::Imported);
        let time = stored.entry.happened();
        let outcome = outcome.map(|(seq, ended)| (seq, if timed { ended } else { time }));
        Ok(Self { shape, time, outcome, timed })
    }

    /// Microseconds from the intent to the outcome.
    pub fn duration(&self) -> Option<u64> {
        self.outcome
            .filter(|_| self.timed)
            .map(|(_, ended)| (ended.micros() - self.time.micros()).max(0) as u64)
    }
}
