//! Walks all families, and asks again for the source of those that an older engine audited,
//! or whose samples still wait for it.

use alloy_primitives::{B256, Bytes};
use gaswise_bus::StageError;
use gaswise_store::RwTxn;

use crate::{
    fair_queue::RETRY_LANE,
    jobs::Jobs,
    lookups::{Lookups, Wanted},
    registry::Registry,
};

const FAMILIES_PER_STEP: usize = 256;
/// Between walks. An explorer may have lacked a source, or an older auditor may have taken a job.
const PAUSE_MS: u64 = 6 * 3_600_000;

/// Not stored: a restart walks from the first family.
#[derive(Default)]
pub struct Renewal {
    last_family: B256,
    paused_until_ms: u64,
}

impl Renewal {
    /// Goes on only while explorers and auditors have slack, so that new contracts never wait long.
    pub fn advance(
        &mut self,
        txn: &mut RwTxn,
        registry: &Registry,
        jobs: &Jobs,
        lookups: &Lookups,
        now_ms: u64,
    ) -> Result<(), StageError> {
        for _ in 0..FAMILIES_PER_STEP {
            if now_ms < self.paused_until_ms || !jobs.has_slack(txn)? || !lookups.has_slack(txn)? {
                break;
            }
            let Some(family) = registry.next_family(txn, self.last_family)? else {
                *self = Self { last_family: B256::ZERO, paused_until_ms: now_ms + PAUSE_MS };
                break;
            };
            self.last_family = family;
            if let Some(audit) = registry.audit(txn, family)?
                && registry.needs_source(txn, family, jobs)?
            {
                let wanted = Wanted::new(audit.source_address, family, RETRY_LANE, Bytes::new());
                lookups.want(txn, wanted, false)?;
            }
        }
        Ok(())
    }
}
