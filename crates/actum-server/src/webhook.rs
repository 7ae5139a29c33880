//! Telling people that a call waits for them. The notice holds no value, target or subject.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actum::Result;
use actum::remote::wire::post_webhook;
use serde_json::json;

use crate::observe::log;
use crate::{Server, Stream};

/// The pause before each try.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];

impl Server {
    /// Queues a notice of request `seq`. A webhook that fails or hangs never holds up a writer.
    pub(crate) fn announce(&self, stream: &std::sync::Arc<Stream>, seq: u64) {
        let Some((url, pool)) = &self.0.webhook else { return };
        let (server, url, stream) = (self.clone(), url.clone(), stream.clone());
        let queued = pool.start(move || {
            let delivered = notice(&stream, seq).and_then(|notice| {
                let mut tries = PAUSES.iter().map(|pause| {
                    std::thread::sleep(*pause);
                    post_webhook(&url, &notice)
                });
                let first = tries.next().expect("there is a first try");
                first.or_else(|error| tries.find(Result::is_ok).unwrap_or(Err(error)))
            });
            delivered.unwrap_or_else(|error| server.undelivered(seq, &error.message));
        });
        queued.unwrap_or_else(|_| self.undelivered(seq, "too many notices are waiting"));
    }

    fn undelivered(&self, seq: u64, cause: &str) {
        self.0.metrics.webhook_failures.fetch_add(1, Relaxed);
        log("error", "notice not delivered", json!({ "request": seq, "cause": cause }));
    }
}

fn notice(stream: &Stream, seq: u64) -> Result<String> {
    let pending = stream.log.read()?.without_values().request(&seq.into())?;
    let (name, id) = (&stream.name, &pending.call.id);
    let notice = json!({
        "event": "approval_required", "stream": name, "request": id, "seq": seq,
        "agent": pending.call.agent, "action": pending.call.action,
        "approvers": pending.approvers, "quorum": pending.quorum, "expires": pending.expires,
        // Chat tools render this member as markup, so nothing that an agent chose is in it.
        "text": format!("A call on the stream {name} waits for approval: `actum approve {id}`"),
    });
    Ok(notice.to_string())
}
