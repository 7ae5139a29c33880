//! Feeding a [`Verifier`] from all cores. Scheduling only: no check is made here.
//!
//! The threads live for one call, because a pool would not survive a `fork`.

use std::io::{self, Read};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::block::Block;
use super::{Blocks, Sealed, Verifier};

impl Verifier {
    /// Verifies the rest of `blocks`.
    pub fn check_all(&mut self, blocks: &mut Blocks<impl Read + Send>) -> io::Result<()> {
        self.check(blocks, usize::MAX, drop).map(drop)
    }

    /// Verifies about `budget` more bytes, and hands the entries that pass to `each`, a block at a
    /// time and on any thread. The results are in order; there are none once the stream has ended
    /// or a problem has been found.
    pub fn check<T: Send>(
        &mut self,
        blocks: &mut Blocks<impl Read + Send>,
        budget: usize,
        each: impl Fn(Sealed) -> T + Sync,
    ) -> io::Result<Vec<T>> {
        if self.problem.is_some() {
            return Ok(Vec::new());
        }
        // The blocks, how many have been handed out, and how many more bytes may be.
        let source = Mutex::new((blocks, 0, budget));
        let turn = Turn { state: Mutex::new((self, 0)), passed: Condvar::new() };
        let step = |results: &mut Vec<(usize, T)>| -> io::Result<bool> {
            let mut guard = source.lock().unwrap_or_else(PoisonError::into_inner);
            let (blocks, count, left) = &mut *guard;
            // A failed read leaves nothing in the budget, so that nobody reads on past the hole.
            let allowed = std::mem::take(left);
            let Some(bytes) = (if allowed > 0 { blocks.next_block()? } else { None }) else {
                return Ok(false);
            };
            *left = allowed.saturating_sub(bytes.len());
            let number = std::mem::replace(count, *count + 1);
            drop(guard);
            let ticket = Ticket { turn: &turn, number };
            let block = Block::read(bytes);
            let (sealed, sound) = ticket.take(|it| (it.absorb(block), it.problem.is_none()));
            results.push((number, each(sealed)));
            Ok(sound)
        };
        let work = || {
            let mut results = Vec::new();
            while step(&mut results)? {}
            Ok::<_, io::Error>(results)
        };
        // A writer catching up on a commit or two should not pay for threads.
        let mut results = Vec::new();
        if step(&mut results)? && step(&mut results)? {
            thread::scope(|scope| {
                let cores = thread::available_parallelism().map_or(1, usize::from);
                let others: Vec<_> = (1..cores).map(|_| scope.spawn(work)).collect();
                results.extend(work()?);
                for other in others {
                    results
                        .extend(other.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?);
                }
                Ok::<_, io::Error>(())
            })?;
        }
        results.sort_unstable_by_key(|(number, _)| *number);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// The verifier, and the number of the block whose turn it is.
struct Turn<'a> {
    state: Mutex<(&'a mut Verifier, usize)>,
    passed: Condvar,
}

/// One block's turn. Dropping it passes the turn on, so that a panic cannot strand other threads.
struct Ticket<'t, 'a> {
    turn: &'t Turn<'a>,
    number: usize,
}

impl Ticket<'_, '_> {
    fn take<T>(self, work: impl FnOnce(&mut Verifier) -> T) -> T {
        let state = self.turn.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.turn.passed.wait_while(state, |(_, next)| *next < self.number);
        work(waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}

impl Drop for Ticket<'_, '_> {
    fn drop(&mut self) {
        self.turn.state.lock().unwrap_or_else(PoisonError::into_inner).1 += 1;
        self.turn.passed.notify_all();
    }
}
