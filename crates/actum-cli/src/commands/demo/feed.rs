//! Keeping the writer busy while the next drafts are made, in bounded memory.

use std::sync::mpsc::{self, Receiver, Sender};

use actum::{Appended, Code, Draft, Error, Log, Result};

/// How many drafts are handed over at a time.
const BATCH: usize = 2048;

/// How many may be waiting for the writer.
const WAITING: usize = 8 * BATCH;

/// A batch's size, whether the rules are meant to refuse its last draft, and what became of it.
type Answer = (usize, bool, Appended);

pub struct Feed<'a> {
    log: &'a Log,
    drafts: Vec<Draft>,
    waiting: usize,
    answers: (Sender<Answer>, Receiver<Answer>),
}

impl<'a> Feed<'a> {
    pub fn new(log: &'a Log) -> Self {
        Self { log, drafts: Vec::new(), waiting: 0, answers: mpsc::channel() }
    }

    pub fn push(&mut self, draft: impl Into<Draft>) {
        self.drafts.push(draft.into());
    }

    /// Adds a call that the rules will refuse. Nothing after a refusal is tried, so it ends a batch.
    pub fn push_refused(&mut self, draft: impl Into<Draft>) {
        self.push(draft);
        self.submit(true);
    }

    /// Hands over a batch if there is one, and waits if the writer has fallen behind.
    pub fn keep_up(&mut self) -> Result<()> {
        if self.drafts.len() >= BATCH {
            self.submit(false);
        }
        self.wait_for(WAITING)
    }

    /// Waits until everything is recorded.
    pub fn drain(&mut self) -> Result<()> {
        self.submit(false);
        self.wait_for(0)
    }

    fn submit(&mut self, refused: bool) {
        let (size, answers) = (self.drafts.len(), self.answers.0.clone());
        if size > 0 {
            self.waiting += size;
            self.log
                .submit(self.drafts.drain(..), move |it| drop(answers.send((size, refused, it))));
        }
    }

    fn wait_for(&mut self, most: usize) -> Result<()> {
        while self.waiting > most {
            let (size, refused, appended) = self.answers.1.recv().expect("this holds a sender");
            self.waiting -= size;
            match appended.error {
                Some(it)
                    if refused && it.code == Code::Refused && appended.acks.len() + 1 == size => {}
                Some(error) => return Err(error),
                None if refused => {
                    return Err(Error::new(Code::BadRules, "the demo's rules were changed"));
                }
                None => {}
            }
        }
        Ok(())
    }
}
