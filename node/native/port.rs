//! Telling an event loop that commits are done: one wake for each batch of results.

// The loop must be kept alive only at times, for which napi-rs has nothing newer.
#![allow(deprecated)]

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use actum::Error;
use actum_binding::lock;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Status};

/// What JavaScript calls a write, or a call.
pub type Ticket = i64;

type Bell = ThreadsafeFunction<(), (), (), Status, false>;

/// One event loop's end.
#[derive(Default)]
pub struct Port {
    mailbox: Arc<Mailbox>,
    /// The loop is kept alive while there are any.
    in_flight: Cell<usize>,
}

#[derive(Default)]
struct Mailbox {
    results: Mutex<Vec<(Ticket, Option<Error>)>>,
    bell: Mutex<Option<Bell>>,
}

impl Port {
    /// Has `wake` called when there are results to take.
    pub fn connect(&self, env: &Env, wake: &Function<'_, (), ()>) -> napi::Result<()> {
        let mut bell: Bell = wake.build_threadsafe_function::<()>().build()?;
        bell.unref(env)?;
        *lock(&self.mailbox.bell) = Some(bell);
        Ok(())
    }

    /// From now on nothing is woken, so the loop's thread may end.
    pub fn disconnect(&self) {
        lock(&self.mailbox.bell).take();
    }

    /// A function that any thread may call, once, with the result for `ticket`.
    pub fn expect(
        &self,
        env: &Env,
        ticket: Ticket,
    ) -> napi::Result<impl FnOnce(Option<Error>) + Send + use<>> {
        if self.in_flight.replace(self.in_flight.get() + 1) == 0 {
            lock(&self.mailbox.bell).iter_mut().try_for_each(|bell| bell.refer(env))?;
        }
        let mailbox = self.mailbox.clone();
        Ok(move |error| {
            let mut results = lock(&mailbox.results);
            results.push((ticket, error));
            if results.len() == 1 {
                drop(results);
                if let Some(bell) = &*lock(&mailbox.bell) {
                    bell.call((), ThreadsafeFunctionCallMode::NonBlocking);
                }
            }
        })
    }

    /// Takes the error of a draft that was just turned away, before it was queued.
    pub fn rejection(&self, ticket: Ticket) -> Option<Error> {
        let mut results = lock(&self.mailbox.results);
        let (_, error) = results.iter_mut().rfind(|(own, _)| *own == ticket)?;
        error.take_if(|error| !error.code.is_outage())
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight.get() > 0
    }

    /// The results that have come.
    pub fn take(&self, env: &Env) -> napi::Result<Vec<(Ticket, Option<Error>)>> {
        let results = std::mem::take(&mut *lock(&self.mailbox.results));
        self.in_flight.set(self.in_flight.get() - results.len());
        if self.in_flight.get() == 0 {
            lock(&self.mailbox.bell).iter_mut().try_for_each(|bell| bell.unref(env))?;
        }
        Ok(results)
    }
}
