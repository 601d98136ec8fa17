//! A workload, with the compiled contracts found in it.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::{
    Address, B256, Bytes, U256,
    map::{HashMap, HashSet},
};
use gaswise_bytecode::{Build, ContractId};
use gaswise_evm::{Behaviour, Code};

use crate::{
    Difference, Reason, Unusable, Workload,
    contract::{Contract, Values},
    hooks::Entry,
    read::Checked,
    transaction::{Outcome, Transaction, Untouched},
};

/// So many contracts are named in an error.
const NAMED: usize = 4;

pub struct Replay {
    pub(crate) contracts: Vec<Contract>,
    /// By the hash of deployed code.
    pub(crate) instances: HashMap<B256, Instance>,
    /// The transactions that run the contracts.
    pub(crate) calls: Vec<Played>,
    called: BTreeSet<usize>,
    pub(crate) creations: Vec<Creation>,
    pub counts: Counts,
}

#[derive(Clone)]
pub struct Instance {
    /// An index into the contracts.
    pub contract: usize,
    pub values: Values,
    /// What stands in the recorded code's place, if that was built in another order.
    own_build: Option<Code>,
}

/// A transaction with spare gas, and what the original does in it.
pub struct Played {
    pub transaction: Transaction,
    /// The accounts that hold the contracts' code.
    pub inside: Vec<Address>,
    pub before: Outcome,
    /// Another contract makes something of what the original costs, as a relay does that charges
    /// for gas. Any rewrite would then differ.
    pub is_metered: bool,
}

pub struct Creation {
    pub played: Played,
    pub contract: usize,
    pub address: Address,
    /// Of the code that it deploys.
    pub hash: B256,
    pub arguments: Bytes,
    pub libraries: BTreeMap<ContractId, Address>,
}

/// Of the transactions that run the contracts. Creations are not among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub transactions: u64,
    pub replayed: u64,
    /// What those that replayed used.
    pub gas: u64,
    /// How many were left out for each reason, and the first of them.
    pub left_out: BTreeMap<Reason, (u64, String)>,
    /// How many of those that replayed are metered, and the first of them.
    pub metered: Option<(u64, String)>,
}

impl Replay {
    /// Builds must hold ASTs, which name the immutables.
    pub fn new(workload: &Workload, builds: &[&Build]) -> Result<Self, Unusable> {
        Self::new_while(workload, builds, || true)
    }

    /// `in_time` is asked before each transaction.
    pub fn new_while(
        workload: &Workload,
        builds: &[&Build],
        in_time: impl Fn() -> bool,
    ) -> Result<Self, Unusable> {
        let contracts = Contract::all(builds);
        let (instances, calls, called, creations, counts) = Default::default();
        let mut replay = Self { contracts, instances, calls, called, creations, counts };
        for code in workload.all_codes().into_values() {
            replay.identify(code);
        }
        let mut deployed = HashSet::<_>::default();
        for checked in &workload.checked {
            let is_ours = checked.codes.iter().any(|hash| replay.instances.contains_key(hash));
            match &checked.created {
                _ if !is_ours => {}
                _ if !in_time() => return Err(Unusable::OutOfTime),
                // Test suites deploy to the same addresses, each with its own arguments.
                Some((address, code)) => {
                    let creation = replay.creation(checked, *address, code.hash);
                    replay.creations.extend(creation.filter(|one| {
                        let stored = Vec::from_iter(one.stored(&one.played.before.behaviour));
                        deployed.insert((address, code.hash, stored))
                    }));
                }
                None => replay.add(checked, &workload.credited),
            }
        }
        for one in &workload.left_out {
            if one.codes.iter().any(|code| replay.instances.contains_key(&code.hash)) {
                replay.counts.leave_out(&one.name, one.times, one.reason.clone());
            }
        }
        let created = replay.calls.iter().chain(replay.creations.iter().map(|one| &one.played));
        let created = created.flat_map(|played| &played.before.behaviour.created);
        for code in Vec::from_iter(created.map(|(_, code)| code.clone())) {
            replay.identify(&code);
        }
        match replay.counts.left_out.iter().max_by_key(|(_, (count, _))| count) {
            _ if replay.counts.replayed > 0 => Ok(replay),
            Some((reason, (_, name))) => {
                Err(Unusable::NothingReplays { transaction: name.clone(), reason: reason.clone() })
            }
            None if !replay.creations.is_empty() => Ok(replay),
            None => Err(Unusable::OtherCode {
                transactions: workload.transactions(),
                contracts: replay.names(),
            }),
        }
    }

    /// Whether any transaction runs this contract.
    pub fn calls(&self, id: &ContractId) -> bool {
        self.called.iter().any(|&contract| self.contracts[contract].id == *id)
    }

    /// The functions of a contract that some transaction runs to success.
    pub fn exercised(&self, id: &ContractId) -> BTreeSet<String> {
        let played = self.calls.iter().chain(self.creations.iter().map(|one| &one.played));
        let succeeded = HashSet::<_>::from_iter(played.flat_map(|one| &one.before.seen.succeeded));
        let named = succeeded.into_iter().filter_map(|(hash, selector)| {
            let contract = &self.contracts[self.instances.get(hash)?.contract];
            (contract.id == *id).then(|| contract.function(*selector).0)
        });
        named.collect()
    }

    /// The contracts' own frames in a transaction, each with its contract.
    pub(crate) fn entries<'a>(
        &'a self,
        played: &'a Played,
    ) -> impl Iterator<Item = (usize, &'a Entry)> {
        let entries = played.before.seen.entries.iter();
        entries.filter_map(|entry| Some((self.instances.get(&entry.code)?.contract, entry)))
    }

    fn identify(&mut self, code: &Code) {
        if self.instances.contains_key(&code.hash) {
            return;
        }
        let contracts = || self.contracts.iter().enumerate();
        let exact =
            contracts().filter_map(|(index, one)| Some((index, one.matches(code.bytes())?)));
        // Of contracts with the same code, the hash of the source may tell one.
        let is_other = |(index, values): &(usize, Values)| {
            self.contracts[*index].filled(values).hash != code.hash
        };
        let instance = match exact.min_by_key(is_other) {
            Some((contract, values)) => Some(Instance { contract, values, own_build: None }),
            None => contracts().find_map(|(contract, one)| {
                let values = one.matches_reordered(code.bytes())?;
                Some(Instance { contract, own_build: Some(one.filled(&values)), values })
            }),
        };
        let Some(instance) = instance else { return };
        if let Some(own) = &instance.own_build {
            self.instances.insert(own.hash, Instance { own_build: None, ..instance.clone() });
        }
        self.instances.insert(code.hash, instance);
    }

    fn add(&mut self, checked: &Checked, credited: &[Address]) {
        let Transaction { name, times, .. } = &checked.transaction;
        match self.play(checked) {
            Ok(mut played) => {
                self.leave_copies(&mut played, credited);
                if played.is_metered {
                    self.counts.metered.get_or_insert_with(|| (0, name.clone())).0 += times;
                }
                self.counts.transactions += times;
                self.counts.replayed += times;
                self.counts.gas += times * played.before.behaviour.gas;
                self.called
                    .extend(Vec::from_iter(self.entries(&played).map(|(contract, _)| contract)));
                self.calls.push(played);
            }
            Err(reason) => self.counts.leave_out(name, *times, reason),
        }
    }

    /// What other copies of the `credited` contracts would save is theirs, so they keep their code.
    fn leave_copies(&self, played: &mut Played, credited: &[Address]) {
        let is_credited =
            |entry: &Entry| credited.contains(&entry.storage) || credited.contains(&entry.holder);
        let own = self.entries(played).filter(|(_, entry)| is_credited(entry));
        let own = Vec::from_iter(own.map(|(contract, _)| contract));
        let Transaction { state, script, .. } = &mut played.transaction;
        played.before.seen.entries.retain(|entry @ &Entry { storage, holder, .. }| {
            let runs_own =
                self.instances.get(&entry.code).is_some_and(|one| own.contains(&one.contract));
            let copy = state.accounts.get(&holder).filter(|_| runs_own && !is_credited(entry));
            script.copies.extend(copy.map(|one| Untouched {
                storage,
                holder,
                code: one.code.clone(),
            }));
            copy.is_none()
        });
    }

    /// Runs a transaction just as a rewrite will be run.
    fn play(&self, checked: &Checked) -> Result<Played, Reason> {
        let mut transaction = checked.transaction.clone().with_spare_gas();
        let (mut inside, mut doubt) = (Vec::new(), Reason::GasLimit);
        for (address, account) in &mut transaction.state.accounts {
            let Some(instance) = self.instances.get(&account.code.hash) else { continue };
            inside.push(*address);
            if let Some(own) = &instance.own_build {
                (account.code, doubt) = (own.clone(), Reason::OtherBuild);
            }
        }
        inside.extend(checked.created.iter().map(|(address, _)| address));
        let before = transaction.run(&inside, None)?;
        if before.digest() != checked.digest {
            return Err(doubt);
        }
        transaction.script.creations.clone_from(&before.seen.creations);
        let is_metered =
            before.seen.reads_gas && is_metered(&transaction, &inside, &before.behaviour);
        Ok(Played { transaction, inside, before, is_metered })
    }

    fn creation(&self, checked: &Checked, address: Address, hash: B256) -> Option<Creation> {
        let (contract, data) = (self.instances.get(&hash)?.contract, &checked.transaction.env.data);
        let object = self.contracts[contract].creation()?;
        let length = object.hex.trim_start_matches("0x").len() / 2;
        // Another metadata setting would put the arguments elsewhere.
        let arguments = data.get(length..).filter(|arguments| arguments.len() % 32 == 0)?;
        let libraries = object.links().map(|(library, places)| {
            Some((library, Address::try_from(data.get(places.first()?.range())?).ok()?))
        });
        Some(Creation {
            played: self.play(checked).ok()?,
            contract,
            address,
            hash,
            arguments: Bytes::copy_from_slice(arguments),
            libraries: libraries.collect::<Option<_>>()?,
        })
    }

    fn names(&self) -> String {
        let names = Vec::from_iter(self.contracts.iter().map(|one| one.id.name.as_str()));
        match names.len() {
            0 => "any contract".into(),
            1..=NAMED => names.join(" or "),
            all => format!("{} or any of {} more", names[..NAMED].join(", "), all - NAMED),
        }
    }
}

/// Whether the transaction does something else once the contracts `inside` cost a little more.
fn is_metered(transaction: &Transaction, inside: &[Address], before: &Behaviour) -> bool {
    let mut transaction = transaction.clone();
    transaction.script.surcharged = inside.to_vec();
    let changes = |behaviour: &Behaviour| {
        BTreeMap::from_iter(
            behaviour.changed.iter().map(|one| ((one.address, one.slot), one.value)),
        )
    };
    before.gas_readings.is_empty()
        && transaction.run(inside, None).is_ok_and(|Outcome { behaviour, .. }| {
            behaviour.status == before.status
                && (Difference::visible(&transaction, [before, &behaviour]).is_some()
                    || changes(before) != changes(&behaviour))
        })
}

impl Creation {
    /// The slots and values that a run of it leaves in the new contract.
    pub fn stored(&self, run: &Behaviour) -> impl Iterator<Item = (U256, U256)> {
        let written = run.changed.iter().filter(|write| write.address == self.address);
        written.map(|write| (write.slot, write.value))
    }
}

impl Counts {
    fn leave_out(&mut self, name: &str, times: u64, reason: Reason) {
        self.transactions += times;
        self.left_out.entry(reason).or_insert_with(|| (0, name.into())).0 += times;
    }

    /// What a comparison cannot show.
    pub fn caveat(&self) -> Option<String> {
        let which = match self.metered.as_ref()? {
            (1, only) => only.clone(),
            (count, first) => format!("{count} transactions, first {first}"),
        };
        Some(format!(
            "Another contract makes use of the gas that is spent in {which}. Where a rewrite changes \
             that gas, it is compared by status only, and a loss counts but no saving."
        ))
    }

    /// One sentence for each reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(reason, (count, first))| match count {
            1 => format!("One transaction of the workload is left out: {first} {reason}."),
            _ => format!(
                "{count} transactions of the workload are left out: they {reason}, first {first}."
            ),
        })
    }
}
