//! Waiting and retrying, for stores that are reached over a network.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long one request may take, and how long connecting may.
pub const TIMEOUT: Duration = Duration::from_secs(30);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long retrying may go on: a request that timed out gets one more try.
const RETRYING: Duration = Duration::from_secs(45);
const TRIES: u32 = 7;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Runs `future` on this thread; nothing if it is left waiting for longer than [`TIMEOUT`]. Unlike
/// a runtime's `block_on`, this may be called from inside a runtime.
pub fn wait<T>(future: impl Future<Output = T>) -> Option<T> {
    // Inside a task, Tokio would otherwise make it yield to the scheduler that this thread is.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let (waker, began) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return Some(result),
            Poll::Pending => thread::park_timeout(TIMEOUT.checked_sub(began.elapsed())?),
        }
    }
}

/// Tries `request` until it works, fails in a way that is not `passing`, or has had its chances.
/// It is told whether it has failed before. The pauses grow, and are random so that writers spread out.
pub fn retry<T, E>(
    passing: impl Fn(&E) -> bool,
    mut request: impl FnMut(bool) -> Result<T, E>,
) -> Result<T, E> {
    let (began, mut tries) = (Instant::now(), 0);
    loop {
        match request(tries > 0) {
            Err(error) if passing(&error) && tries + 1 < TRIES && began.elapsed() < RETRYING => {}
            result => return result,
        }
        // A first failure is usually an idle connection that the server has closed.
        if tries > 0 {
            thread::sleep(Duration::from_millis(rand::random_range(12..25) << tries));
        }
        tries += 1;
    }
}

/// Whether traffic to `host` stays on this machine, and so needs no TLS.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
}
