//! Appending through a server. Callers who arrive during one request share the next.

use std::sync::Arc;
use std::time::Duration;

use super::unrecorded::Fallback;
use super::wire::{GroupResult, MAX_GROUPS, MAX_REQUEST};
use super::{Client, garbled};
use crate::draft::What;
use crate::writer::{Job, MAX_OWED, Sink};
use crate::{Appended, Code, Draft, Error, Options, Result};

/// A request takes no more drafts once it is this long.
const FULL: usize = 512 << 10;

/// A draft as it is sent. Sending it twice records it once.
#[derive(Clone)]
pub struct Outgoing {
    json: Vec<u8>,
    /// Whether its id was made up here, so that nobody else can have sent it before.
    minted: bool,
    retry: bool,
    /// The draft itself, if it may go ahead unrecorded.
    optional: Option<Box<Draft>>,
}

/// One process's hold on a stream behind a server.
pub struct Sender {
    options: Arc<Options>,
    client: Option<Client>,
    /// Drafts that could not be written and must be, before anything else is.
    owed: Vec<Outgoing>,
    fallback: Fallback,
}

impl Outgoing {
    pub fn new(mut draft: Draft, options: &Options) -> Result<Self> {
        let (own, outer) = (&mut draft.handling, &options.handling);
        own.omit.extend_from_slice(&outer.omit);
        own.digest.extend_from_slice(&outer.digest);
        own.keep.extend_from_slice(&outer.keep);
        own.abridge |= outer.abridge;
        let (retry, optional) = (own.retry, own.run_unrecorded.or(outer.run_unrecorded));
        // An intent has one outcome, so that needs no id; and its agent is the intent's.
        let is_outcome = matches!(draft.what, What::Outcome(_));
        let minted = !is_outcome && draft.id.as_ref().is_none_or(|id| id.is_empty());
        if minted {
            let mut random = [0; 12];
            getrandom::fill(&mut random).expect("the system has randomness");
            draft.id = Some(hex::encode(random).into());
        }
        if !is_outcome {
            draft.scope.agent.get_or_insert_with(|| options.agent.clone());
        }
        let json = draft.spelt_within(MAX_REQUEST - 2 * FULL)?;
        Ok(Self {
            json,
            minted,
            retry,
            optional: (optional == Some(true)).then(|| Box::new(draft)),
        })
    }
}

impl Sink for Sender {
    type Draft = Outgoing;

    fn new(options: Arc<Options>, _: crate::store::Store) -> Self {
        Self { fallback: Fallback::new(options.clone()), options, client: None, owed: Vec::new() }
    }

    fn owes(&self) -> bool {
        !self.owed.is_empty()
    }

    fn append(&mut self, jobs: &[Job<Outgoing>]) -> Vec<Appended> {
        let owed = std::mem::take(&mut self.owed);
        let groups: Vec<&[Outgoing]> =
            owed.chunks(1).chain(jobs.iter().map(|job| &*job.drafts)).collect();
        let mut results = vec![Appended::default(); groups.len()];
        let sent = self.send(&groups, &mut results);
        if let Some(client) = &mut self.client {
            // Once the server is known to be down, each caller gets one try and no long wait.
            let down = sent.as_ref().is_err_and(|error| error.code.is_outage());
            client.patience = if down { Duration::ZERO } else { self.options.connection.patience };
        }
        let mut behind = None;
        for (number, (group, result)) in groups.iter().zip(&mut results).enumerate() {
            let left = &group[result.acks.len()..];
            // What stopped a whole request says nothing against any one draft in it.
            let unanswered = result.error.is_none() && !left.is_empty();
            if let (Err(error), true) = (&sent, unanswered) {
                result.error = Some(error.clone());
            }
            match result.error.take() {
                Some(error) if unanswered || error.code.is_outage() => {
                    let before = self.owed.len();
                    match number < owed.len() {
                        true => self.owed.extend_from_slice(left),
                        false => result.error = Some(self.kept_out(left, error.clone())),
                    }
                    if self.owed.len() > before {
                        behind = Some(error);
                    }
                }
                // A flush fails for as long as anything is owed.
                None if group.is_empty() => result.error.clone_from(&behind),
                other => result.error = other,
            }
        }
        results.split_off(owed.len())
    }
}

impl Sender {
    /// Sends every group, in order and in as few requests as they fit in, each up to its first
    /// failure. An error is one that stopped a whole request.
    fn send(&mut self, groups: &[&[Outgoing]], results: &mut [Appended]) -> Result<()> {
        if groups.iter().all(|group| group.is_empty()) {
            return Ok(());
        }
        let client = match &mut self.client {
            Some(client) => client,
            empty => empty.insert(Client::new(&self.options, Duration::from_secs(30))?),
        };
        self.fallback.report_gap(client)?;
        if groups.iter().copied().flatten().any(|draft| draft.optional.is_some()) {
            self.fallback.learn_rules(client)?;
        }
        let (mut first, mut most) = (0, usize::MAX);
        loop {
            let (body, parts) = request(groups, results, first, most);
            let Some((last, _)) = parts.last() else { return Ok(()) };
            let count: usize = parts.iter().map(|(_, drafts)| drafts.len()).sum();
            let answers: Vec<GroupResult> = match client.json("POST", "/batches", &body) {
                // Only a draft that is too large by itself is refused for its size.
                Err(error) if error.code == Code::TooLarge && count > 1 => {
                    most = count / 2;
                    continue;
                }
                Err(error) if error.code == Code::TooLarge => {
                    vec![GroupResult { acks: Vec::new(), error: Some(error) }]
                }
                answers => answers?,
            };
            (first, most) = (*last, most.saturating_mul(2));
            let fits =
                |((_, drafts), answer): (&(usize, &[Outgoing]), &GroupResult)| match answer.error {
                    Some(_) => answer.acks.len() < drafts.len(),
                    None => answer.acks.len() == drafts.len(),
                };
            if answers.len() != parts.len() || !parts.iter().zip(&answers).all(fits) {
                return Err(garbled("it does not answer each draft"));
            }
            for ((number, drafts), GroupResult { mut acks, error }) in
                parts.into_iter().zip(answers)
            {
                // Only an earlier try of this very call can have used an id that was made up for it.
                acks.iter_mut().zip(drafts).for_each(|(ack, draft)| ack.duplicate &= !draft.minted);
                results[number].acks.append(&mut acks);
                results[number].error = error;
            }
        }
    }

    /// Deals with drafts that `error` kept out of the stream, and words it for their caller.
    fn kept_out(&mut self, drafts: &[Outgoing], error: Error) -> Error {
        let reworded = |code, prefix| Error::new(code, format!("{prefix}: {error}"));
        match drafts {
            [draft] if draft.retry && self.owed.len() < MAX_OWED => {
                self.owed.push(draft.clone());
                reworded(error.code, "not recorded yet, and being retried")
            }
            [Outgoing { optional: Some(draft), .. }] if error.code.is_outage() => {
                match self.fallback.allow(draft) {
                    Ok(()) => reworded(Code::Unrecorded, "going ahead unrecorded"),
                    Err(why) => reworded(error.code, why),
                }
            }
            _ => error,
        }
    }
}

/// The next request, from the group `first` on, and the drafts of each group that are in it:
/// `most` at most, in all.
fn request<'a>(
    groups: &[&'a [Outgoing]],
    results: &[Appended],
    first: usize,
    mut most: usize,
) -> (Vec<u8>, Vec<(usize, &'a [Outgoing])>) {
    let (mut body, mut parts) = (vec![b'['], Vec::new());
    for (number, (group, result)) in groups.iter().zip(results).enumerate().skip(first) {
        let left = &group[result.acks.len()..];
        if body.len() >= FULL || parts.len() == MAX_GROUPS || most == 0 {
            break;
        } else if left.is_empty() || result.error.is_some() {
            continue;
        }
        body.extend_from_slice(if parts.is_empty() { b"[" } else { b",[" });
        let mut count = 0;
        while count == 0 || (count < left.len().min(most) && body.len() < FULL) {
            body.extend((count > 0).then_some(b','));
            body.extend_from_slice(&left[count].json);
            count += 1;
        }
        body.push(b']');
        most -= count;
        parts.push((number, &left[..count]));
    }
    body.push(b']');
    (body, parts)
}
