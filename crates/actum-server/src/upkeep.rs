//! What the server does unasked: noticing that a stream is writable again, and retention.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::task::spawn_blocking;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::Server;
use crate::observe::log;

impl Server {
    /// Whether every stream takes writes.
    pub(crate) fn is_ready(&self) -> bool {
        let sound = |it: &std::sync::Arc<crate::Stream>| {
            !it.failing.load(Relaxed) && it.writer.rules().is_ok()
        };
        !*self.0.stopping.borrow() && self.streams().all(sound)
    }

    pub(crate) async fn keep_up(self, health: HealthReporter) {
        let mut retention_due = Instant::now();
        loop {
            let status =
                if self.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
            for service in ["", crate::grpc::SERVICE] {
                health.set_service_status(service, status).await;
            }
            if *self.0.stopping.borrow() {
                return;
            }
            let (server, retain) = (self.clone(), Instant::now() >= retention_due);
            if retain {
                retention_due = Instant::now() + Duration::from_hours(1);
            }
            let _ = spawn_blocking(move || server.tend(retain)).await;
            let _ = tokio::time::timeout(Duration::from_secs(1), self.stopping()).await;
        }
    }

    fn tend(&self, retain: bool) {
        for stream in self.streams() {
            // A balancer sends no drafts to a server that is not ready, so none would show this.
            if stream.failing.load(Relaxed) && stream.writer.init().is_ok() {
                stream.failing.store(false, Relaxed);
            }
            // Each intent applies it too, but a quiet stream has none.
            if retain && let Err(error) = stream.writer.apply_retention() {
                log("error", "retention failed", json!({ "stream": stream.name, "error": error }));
            }
        }
    }
}
