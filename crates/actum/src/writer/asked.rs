//! A digest of each live request's values, so that finding one does not decrypt them all.

use actum_core::Hash;
use actum_core::approvals::Approvals;
use foldhash::HashMap;

#[derive(Default)]
pub struct Asked {
    /// By the request's sequence number. A match is only a reason to decrypt it and compare.
    pub digests: HashMap<u64, Hash>,
    /// How many digests and live requests there were when last compared, and the newest request.
    compared: (usize, usize, Option<u64>),
}

impl Asked {
    /// Forgets the requests that have lapsed or been used. If none has changed, it costs nothing.
    pub fn keep_live(&mut self, approvals: &Approvals) {
        let live = approvals.requests();
        let newest = live.keys().next_back().copied();
        if self.compared != (self.digests.len(), live.len(), newest) {
            self.digests.retain(|seq, _| live.contains_key(seq));
            self.compared = (self.digests.len(), live.len(), newest);
        }
    }
}
