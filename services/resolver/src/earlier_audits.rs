//! The audits that the topics hold already, so that a rebuilt store withdraws no report.

use std::collections::HashSet;

use alloy_primitives::Address;
use gaswise_bus::{Context, Positions, Record, StageError};
use gaswise_schemas::{
    Topic,
    contract::{Contract, Deployment, Sighting},
    job::{JobOutcome, ReportEvent},
};
use gaswise_store::{Database, Json, RoTxn, Store, heed::types::Bytes};

use crate::registry::Audit;

/// Audits by the contract that they cover.
pub struct EarlierAudits(Database<Bytes, Json<Audit>>);

fn key(deployment: &Deployment, implementation: Option<Address>) -> Vec<u8> {
    let Deployment { address, code_hash, .. } = deployment;
    [address.as_slice(), code_hash.as_slice(), implementation.unwrap_or_default().as_slice()]
        .concat()
}

impl EarlierAudits {
    pub fn open(store: &Store) -> Result<Self, StageError> {
        Ok(Self(store.table("earlier-audits")?))
    }

    /// Takes only audits that are done: any other job may have been lost with the old store.
    pub fn read(&self, context: &Context, store: &Store, chain_id: u64) -> Result<(), StageError> {
        let mut done = HashSet::new();
        context.read_to_end(Topic::Reports, &mut Positions::default(), |record| {
            if let Ok(ReportEvent { job_id, outcome: JobOutcome::Done { .. } }) = record.decode() {
                done.insert(job_id);
            }
        })?;
        let audited = |record: &Record| {
            let contract = record.decode::<Contract>().ok();
            let Contract { deployment, implementation, job_id, name, source_address, .. } =
                contract.filter(|contract| contract.deployment.chain_id == chain_id)?;
            let job_id = job_id.filter(|id| done.contains(id))?;
            let audit = Audit { job_id, name, source_address: source_address? };
            Some((key(&deployment, implementation), audit))
        };
        let (mut txn, mut stored) = (store.write()?, Ok(()));
        context.read_to_end(Topic::Contracts, &mut Positions::default(), |record| {
            if let Some((key, audit)) = audited(&record).filter(|_| stored.is_ok()) {
                stored = self.0.put(&mut txn, &key, &audit);
            }
        })?;
        stored?;
        Ok(txn.commit()?)
    }

    pub fn audit_of(&self, txn: &RoTxn, sighting: &Sighting) -> Result<Option<Audit>, StageError> {
        Ok(self.0.get(txn, &key(&sighting.deployment, sighting.implementation))?)
    }
}
