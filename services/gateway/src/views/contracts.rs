//! Contracts, joined to the reports of their jobs.

use std::ops::Bound;

use alloy_primitives::{Address, hex};
use gaswise_bus::StageError;
use gaswise_schemas::{
    api::{AuditState, ContractOrder, ContractPage, ContractQuery, ContractStatus},
    contract::{Contract, ContractState},
    job::is_job_id,
};
use gaswise_store::{
    Database, Json, RoTxn, RwTxn, Store,
    heed::types::{Bytes, Unit},
};

use super::{
    AuditView,
    audits::JobSummary,
    savings::{Rank, ranked_key},
};

/// A filtered page ends after looking at this many contracts, so that no request runs long.
const MAX_INSPECTED: usize = 20_000;

/// The chain, the block counted down from the largest, and the address: so newest first.
pub type Place = [u8; 36];

/// The last contract that a page looked at.
pub enum Cursor {
    Rank(Rank),
    Place(Place),
}

impl Cursor {
    pub fn parse(text: &str, order: Option<ContractOrder>) -> Option<Self> {
        let rank = hex::decode_to_array(text).ok().filter(|_| order == Some(ContractOrder::Saving));
        rank.map(Self::Rank).or_else(|| hex::decode_to_array(text).ok().map(Self::Place))
    }
}

#[derive(Clone)]
pub(super) struct ContractTables {
    by_place: Database<Bytes, Json<Contract>>,
    /// A contract's chain and address to its place in the list.
    places: Database<Bytes, Bytes>,
    /// The chain and address of every contract that a proxy has ever led to.
    delegated_to: Database<Bytes, Unit>,
}

pub(super) fn key(chain_id: u64, address: Address) -> Vec<u8> {
    [&chain_id.to_be_bytes(), address.as_slice()].concat()
}

impl ContractTables {
    pub fn open(store: &Store) -> Result<Self, StageError> {
        Ok(Self {
            by_place: store.table("contracts")?,
            places: store.table("places")?,
            delegated_to: store.table("delegated-to")?,
        })
    }

    pub fn put(&self, txn: &mut RwTxn, contract: &Contract) -> Result<(), StageError> {
        if !contract.job_id.as_deref().is_none_or(is_job_id) {
            return Err(StageError::BadInput("its job_id is not a job's id".into()));
        }
        let (chain_id, address) = (contract.deployment.chain_id, contract.deployment.address);
        let place = [
            &chain_id.to_be_bytes(),
            &(!contract.deployment.block).to_be_bytes(),
            address.as_slice(),
        ]
        .concat();
        if let Some(older) = self.places.get(txn, &key(chain_id, address))?.map(<[u8]>::to_vec) {
            self.by_place.delete(txn, &older)?;
        }
        for implementation in contract.implementation.iter().chain(&contract.facets) {
            self.delegated_to.put(txn, &key(chain_id, *implementation), &())?;
        }
        self.places.put(txn, &key(chain_id, address), &place)?;
        Ok(self.by_place.put(txn, &place, contract)?)
    }

    pub fn get(&self, txn: &RoTxn, key: &[u8]) -> Result<Option<Contract>, StageError> {
        let Some(place) = self.places.get(txn, key)? else { return Ok(None) };
        Ok(self.by_place.get(txn, place)?)
    }

    /// Whether the contract's code runs on a proxy's storage, which must then never move.
    pub fn is_proxied(&self, txn: &RoTxn, contract: &Contract) -> Result<bool, StageError> {
        let key = key(contract.deployment.chain_id, contract.deployment.address);
        Ok(contract.implementation.is_some() || self.delegated_to.get(txn, &key)?.is_some())
    }
}

impl AuditView {
    pub fn contract(
        &self,
        chain_id: u64,
        address: Address,
    ) -> Result<Option<ContractStatus>, StageError> {
        let txn = self.store.read()?;
        let Some(contract) = self.contracts.get(&txn, &key(chain_id, address))? else {
            return Ok(None);
        };
        let proxied = self.contracts.is_proxied(&txn, &contract)?;
        let mut status = self.status(&txn, contract)?;
        if let Some(id) = status.sample_job_id.as_ref().or(status.job_id.as_ref()) {
            status.report = self
                .reports
                .get(&txn, id)?
                .map(|report| if proxied { report.behind_proxy() } else { report });
        }
        if let (Some(report), Some(saving)) = (&mut status.report, &status.saving) {
            report.set_saving(saving.clone());
        }
        Ok(Some(status))
    }

    /// By saving, the ranked contracts come first, and then the others in their usual order.
    pub fn page(
        &self,
        query: &ContractQuery,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<ContractPage, StageError> {
        let txn = self.store.read()?;
        let by_saving = query.sort == Some(ContractOrder::Saving);
        let chain = query.chain_id.unwrap_or(0).to_be_bytes();
        let (first_rank, first_place) = match &after {
            None => (by_saving.then_some(Bound::Unbounded), Bound::Included(&chain[..])),
            Some(Cursor::Rank(rank)) => {
                (Some(Bound::Excluded(&rank[..])), Bound::Included(&chain[..]))
            }
            Some(Cursor::Place(place)) => (None, Bound::Excluded(&place[..])),
        };
        let ranks =
            first_rank.map(|first| self.savings.ranking.range(&txn, &(first, Bound::Unbounded)));
        let ranked = ranks.transpose()?.into_iter().flatten().map(|entry| {
            let (rank, _) = entry?;
            Ok::<_, StageError>((rank, self.contracts.get(&txn, ranked_key(rank))?, true))
        });
        let places = self.contracts.by_place.range(&txn, &(first_place, Bound::Unbounded))?;
        let placed = places.map(|entry| {
            let (place, contract) = entry?;
            Ok((place, Some(contract), false))
        });

        let mut page = ContractPage { contracts: Vec::new(), next: None };
        let mut last: &[u8] = &[];
        for (inspected, entry) in ranked.chain(placed).enumerate() {
            let (cursor, contract, in_ranking) = entry?;
            let contract = contract
                .filter(|one| query.chain_id.is_none_or(|id| id == one.deployment.chain_id));
            if contract.is_none() && !in_ranking {
                break;
            }
            if page.contracts.len() == limit || inspected == MAX_INSPECTED {
                page.next = Some(hex::encode(last));
                break;
            }
            last = cursor;
            let Some(contract) = contract else { continue };
            let status = self.status(&txn, contract)?;
            let is_ranked = status.saving.as_ref().is_some_and(|saving| saving.gas_per_day > 0);
            if meets(&status, query) && in_ranking == (by_saving && is_ranked) {
                page.contracts.push(status);
            }
        }
        Ok(page)
    }

    fn status(&self, txn: &RoTxn, contract: Contract) -> Result<ContractStatus, StageError> {
        let proxied = self.contracts.is_proxied(txn, &contract)?;
        let (sample_job_id, saving) = self.saving(txn, &contract)?.unzip();
        let Contract {
            deployment,
            state,
            reason,
            name,
            source_address,
            job_id,
            implementation,
            ..
        } = contract;
        let job_id = job_id.filter(|_| state == ContractState::Queued);
        let usage = self.usage(txn, deployment.chain_id, deployment.address)?;
        let usage = usage.filter(|_| state != ContractState::Retracted);
        let shown = sample_job_id.as_ref().or(job_id.as_ref());
        let summary = shown.map(|id| self.summaries.get(txn, id)).transpose()?.flatten();
        let outdated = summary.as_ref().is_some_and(JobSummary::is_outdated);
        let (state, reason, digest) = match (state, summary) {
            (ContractState::NoSource, _) => (AuditState::NoSource, reason, None),
            (ContractState::Retracted, _) => (AuditState::Retracted, None, None),
            (_, None | Some(JobSummary::Queued)) => (AuditState::Queued, None, None),
            (_, Some(JobSummary::Failed(reason))) => (AuditState::Failed, Some(reason), None),
            (_, Some(JobSummary::Done { digest, behind_proxy, .. })) => {
                (AuditState::Done, None, Some(if proxied { behind_proxy } else { digest }))
            }
        };
        Ok(ContractStatus {
            state,
            source_address,
            deployment,
            name,
            implementation,
            job_id,
            reason,
            digest,
            outdated,
            usage,
            saving,
            sample_job_id,
            report: None,
        })
    }
}

/// Retracted contracts are listed only on request.
fn meets(status: &ContractStatus, query: &ContractQuery) -> bool {
    let (digest, deployment) = (status.digest.as_ref(), &status.deployment);
    query.state.map_or(status.state != AuditState::Retracted, |state| state == status.state)
        && query.deployer.is_none_or(|address| {
            [deployment.deployer, deployment.factory].contains(&Some(address))
        })
        && query
            .pattern
            .as_ref()
            .is_none_or(|pattern| digest.is_some_and(|digest| digest.patterns.contains(pattern)))
        && query
            .min_saving
            .is_none_or(|least| digest.and_then(|digest| digest.saving) >= Some(least))
}
