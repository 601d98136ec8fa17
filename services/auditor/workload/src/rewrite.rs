//! Puts a rewrite in the original's place, runs the workload on it, and compares.

use std::collections::BTreeMap;

use alloy_primitives::{Address, B256, U256, map::HashMap};
use gaswise_bytecode::{Build, ContractId, storage::Remap};
use gaswise_evm::{Code, State, Storage};
use serde::{Deserialize, Serialize};

use crate::{
    Difference, NotCarried, Replay,
    carry::{Mismatch, Twins},
    contract::{Contract, Hole, Values, is_fixed},
    replay::{Creation, Played},
    transaction::{Outcome, Transaction},
};

/// A run may read slots that the original did not, and is repeated once they are filled in.
const MAX_PASSES: usize = 16;

/// The rewritten contracts. Others stay as they are.
pub struct Rewrite {
    contracts: Vec<Contract>,
    remaps: Vec<Remap>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compared {
    /// The first that callers can see. The figures stop there.
    pub difference: Option<Difference>,
    /// The first in storage alone.
    pub storage_difference: Option<Difference>,
    /// Each transaction counts under the first function of a rewritten contract that it runs.
    pub calls: BTreeMap<(ContractId, String), Measured>,
}

/// Sums of whole transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measured {
    pub count: u64,
    pub before: u64,
    pub after: u64,
    /// The most that one of them saves.
    pub largest_saving: u64,
    /// The function only reads.
    pub view: bool,
}

impl Rewrite {
    /// Builds must hold ASTs, which name the immutables.
    pub fn new(builds: &[&Build], remaps: &[Remap]) -> Self {
        Self { contracts: Contract::all(builds), remaps: remaps.to_vec() }
    }
}

impl Measured {
    pub fn saving(&self) -> i64 {
        self.before as i64 - self.after as i64
    }
}

impl Compared {
    /// Over the whole workload, without deployments.
    pub fn saving(&self) -> i64 {
        self.calls.values().map(Measured::saving).sum()
    }
}

/// What it takes to swap a rewrite in.
pub struct Swap<'a> {
    replay: &'a Replay,
    /// By the original's contract. None where the rewrite lacks it, or has the same code.
    pub twins: Vec<Option<Twins<'a>>>,
    codes: HashMap<(usize, Values), Code>,
    /// The recorded creations of each address and code.
    deployed: HashMap<(Address, B256), Vec<Deployed>>,
}

/// What the rewrite's constructor made of a recorded creation.
struct Deployed {
    values: Values,
    storage: Storage,
    /// What the original's constructor stored.
    original: Storage,
}

enum Stop {
    Differs(Difference),
    NotCarried(NotCarried),
}

/// The accounts whose storage a changed contract runs on, with that contract.
type Owners = Vec<(Address, usize)>;

impl Replay {
    pub fn compare(&self, rewrite: &Rewrite) -> Result<Compared, NotCarried> {
        self.compare_while(rewrite, &|| true)
    }

    /// `in_time` is asked before each transaction.
    pub fn compare_while(
        &self,
        rewrite: &Rewrite,
        in_time: &dyn Fn() -> bool,
    ) -> Result<Compared, NotCarried> {
        let mut compared = Compared::default();
        match self.measure(rewrite, in_time, &mut compared) {
            Err(Stop::NotCarried(cause)) => return Err(cause),
            Err(Stop::Differs(difference)) => compared.difference = Some(difference),
            Ok(()) => {}
        }
        Ok(compared)
    }

    fn measure(
        &self,
        rewrite: &Rewrite,
        in_time: &dyn Fn() -> bool,
        compared: &mut Compared,
    ) -> Result<(), Stop> {
        let go_on = || in_time().then_some(()).ok_or(Stop::NotCarried(NotCarried::OutOfTime));
        let mut swap = Swap::new(self, rewrite);
        let is_rewritten = Vec::from_iter(
            self.contracts.iter().map(|old| rewrite.contracts.iter().any(|new| new.id == old.id)),
        );
        for creation in self.creations.iter().filter(|one| is_rewritten[one.contract]) {
            go_on()?;
            swap.deploy(creation, &mut compared.storage_difference)?;
        }
        for played in &self.calls {
            let Some((index, entry)) = self.entries(played).find(|(one, _)| is_rewritten[*one])
            else {
                continue;
            };
            go_on()?;
            let before = played.before.behaviour.gas;
            let after = match self.entries(played).any(|(one, _)| swap.twins[one].is_some()) {
                true => {
                    swap.play(played, played.transaction.clone(), &mut compared.storage_difference)?
                }
                false => None,
            };
            let after = after.map_or(before, |after| after.behaviour.gas);
            let (contract, times) = (&self.contracts[index], played.transaction.times);
            let (function, view) = contract.function(entry.selector);
            let sums = compared.calls.entry((contract.id.clone(), function)).or_default();
            *sums = Measured {
                count: sums.count + times,
                before: sums.before + times * before,
                after: sums.after + times * after,
                largest_saving: sums.largest_saving.max(before.saturating_sub(after)),
                view,
            };
        }
        Ok(())
    }
}

impl<'a> Swap<'a> {
    pub fn new(replay: &'a Replay, rewrite: &'a Rewrite) -> Self {
        let twins = replay.contracts.iter().map(|old| {
            let new = rewrite.contracts.iter().find(|new| new.id == old.id)?;
            (!new.is_same_as(old)).then(|| Twins::new(old, new, &rewrite.remaps))
        });
        Self {
            replay,
            twins: twins.collect(),
            codes: HashMap::default(),
            deployed: HashMap::default(),
        }
    }

    /// Compares a recorded creation, and keeps what the rewrite's constructor made.
    fn deploy(&mut self, creation: &Creation, stored: &mut Option<Difference>) -> Result<(), Stop> {
        let Some(new) = self.twins[creation.contract].as_ref().map(|twins| twins.sides[1]) else {
            return Ok(());
        };
        let Some(object) = new.creation() else { return Ok(()) };
        if let Some((library, _)) =
            object.links().find(|(one, _)| !creation.libraries.contains_key(one))
        {
            return Err(Stop::NotCarried(NotCarried::Library(library)));
        }
        let Ok(code) = object.link(|library| creation.libraries[library]) else { return Ok(()) };
        let mut transaction = creation.played.transaction.clone();
        transaction.env.data = [&code[..], &creation.arguments].concat().into();
        // Other settings can double the code.
        transaction.env.gas_limit =
            transaction.env.gas_limit.saturating_add(2000 * code.len() as u64);
        let Some(Outcome { behaviour, .. }) = self.play(&creation.played, transaction, stored)?
        else {
            return Ok(());
        };
        let values = behaviour.created.first().and_then(|(_, code)| new.matches(code.bytes()));
        self.deployed.entry((creation.address, creation.hash)).or_default().push(Deployed {
            values: values.unwrap_or_default(),
            storage: creation.stored(&behaviour).collect(),
            original: creation.stored(&creation.played.before.behaviour).collect(),
        });
        Ok(())
    }

    /// Gives every changed contract in a state the rewrite's code.
    pub fn install(&mut self, state: &mut State) -> Result<(), NotCarried> {
        for (&address, account) in &mut state.accounts {
            let Some(instance) = self.replay.instances.get(&account.code.hash) else { continue };
            let Some(twins) = &self.twins[instance.contract] else { continue };
            let deployed = self.deployed(address, account.code.hash);
            let mut values = Values::new();
            for hole in twins.sides[1].holes() {
                let made = |one: Option<&Deployed>| one?.values.get(hole).copied();
                let value = match (instance.values.get(hole), hole) {
                    (Some(value), _) => *value,
                    (_, Hole::OwnAddress) => address.into_word().into(),
                    (_, Hole::Library(id)) => {
                        made(deployed.first()).ok_or_else(|| NotCarried::Library(id.clone()))?
                    }
                    (_, Hole::Immutable { contract, name }) => {
                        let stored = twins.stored(contract, name, &account.storage);
                        let fits =
                            |one: &&Deployed| twins.stored(contract, name, &one.original) == stored;
                        made(deployed.iter().find(fits).or(deployed.first()))
                            .or(stored)
                            .ok_or_else(|| NotCarried::Immutable(format!("{contract}.{name}")))?
                    }
                };
                values.insert(hole.clone(), value);
            }
            let code = self.codes.entry((instance.contract, values));
            account.code =
                code.or_insert_with_key(|(_, values)| twins.sides[1].filled(values)).clone();
        }
        Ok(())
    }

    fn deployed(&self, address: Address, code: B256) -> &[Deployed] {
        self.deployed.get(&(address, code)).map_or(&[], Vec::as_slice)
    }

    /// Of contracts that share an account's storage, as a proxy and its implementation do, the one
    /// with the most variables describes it.
    fn owners(&self, played: &Played) -> Owners {
        let mut owners =
            Vec::from_iter(self.replay.entries(played).map(|(one, entry)| (entry.storage, one)));
        let variables = |one: usize| self.replay.contracts[one].layout().variables.len();
        owners.sort_by_key(|&(address, one)| (address, std::cmp::Reverse(variables(one))));
        owners.dedup_by_key(|(address, _)| *address);
        owners.retain(|(_, one)| self.moving(*one).is_some());
        owners
    }

    pub fn moving(&self, contract: usize) -> Option<&Twins<'a>> {
        self.twins[contract].as_ref().filter(|twins| twins.moves)
    }

    /// None if the transaction says nothing about the rewrite.
    fn play(
        &mut self,
        played: &Played,
        mut transaction: Transaction,
        stored: &mut Option<Difference>,
    ) -> Result<Option<Outcome>, Stop> {
        self.install(&mut transaction.state).map_err(Stop::NotCarried)?;
        let mut owners = self.owners(played);
        owners.retain(|(address, _)| transaction.state.accounts.contains_key(address));
        let unowned = self.carry(played, &owners, &mut transaction)?;
        let not_carried = || Stop::NotCarried(NotCarried::Storage(played.transaction.name.clone()));
        let mut passes = 0..MAX_PASSES;
        let after = loop {
            passes.next().ok_or_else(not_carried)?;
            let after = transaction.run(&played.inside, None).map_err(|_| not_carried())?;
            if !self.fill_in(played, &owners, &after, &mut transaction.state) {
                break after;
            }
        };
        let visible =
            Difference::visible(&transaction, [&played.before.behaviour, &after.behaviour]);
        let in_storage = || self.compare_storage(played, &owners, &transaction.state, &after);
        let is_visible = visible.is_some();
        let Some(difference) =
            visible.or_else(|| Some(Difference::stored(&transaction, in_storage()?)))
        else {
            return Ok(Some(after));
        };
        if unowned.iter().any(|(address, slot)| !after.seen.slots(*address).contains(slot)) {
            Err(not_carried())
        } else if played.before.behaviour.status == after.behaviour.status && played.is_metered {
            // No saving can be trusted there, but a loss counts.
            Ok((after.behaviour.gas > played.before.behaviour.gas).then_some(after))
        } else if is_visible {
            Err(Stop::Differs(difference))
        } else {
            stored.get_or_insert(difference);
            Ok(Some(after))
        }
    }

    /// Moves the slots that the original touched, and the access list with them. Gives the hashed
    /// slots that no variable is known to own.
    fn carry(
        &self,
        played: &Played,
        owners: &Owners,
        transaction: &mut Transaction,
    ) -> Result<Vec<(Address, U256)>, Stop> {
        let mut unowned = Vec::new();
        for &(address, contract) in owners {
            let Some(twins) = self.moving(contract) else { continue };
            let (from, mut to) = (storage(&played.transaction.state, address), Storage::default());
            let mut went = HashMap::<U256, Vec<U256>>::default();
            for &slot in played.before.seen.slots(address) {
                let moved = twins.forward(slot, &played.before.behaviour.preimages, &from, &mut to);
                match moved.map_err(|lost| Stop::Differs(Difference::stored(transaction, lost)))? {
                    Some(slots) => drop(went.insert(slot, slots)),
                    None => unowned.extend((!is_fixed(slot)).then_some((address, slot))),
                }
            }
            transaction.state.accounts.entry(address).or_default().storage = to;
            for listed in
                transaction.env.access_list.0.iter_mut().filter(|one| one.address == address)
            {
                let moved =
                    |key: &B256| went.get(&(*key).into()).cloned().unwrap_or(vec![(*key).into()]);
                let mut keys =
                    Vec::from_iter(listed.storage_keys.iter().flat_map(moved).map(B256::from));
                keys.sort_unstable();
                keys.dedup();
                listed.storage_keys = keys;
            }
        }
        Ok(unowned)
    }

    /// Completes the slots that a run touched. True if it saw any of them wrong.
    fn fill_in(
        &self,
        played: &Played,
        owners: &Owners,
        after: &Outcome,
        state: &mut State,
    ) -> bool {
        let mut wrong = false;
        for &(address, contract) in owners {
            let Some(twins) = self.moving(contract) else { continue };
            let original =
                played.transaction.state.accounts.get(&address).cloned().unwrap_or_default();
            let deployed = self.deployed(address, original.code.hash).first();
            let initial = deployed.map(|one| one.storage.clone()).unwrap_or_default();
            for &slot in after.seen.slots(address) {
                // A slot that is not known to be the rewrite's may have been given a value already.
                let is_known = |word: &U256| !word.is_zero() || state.load(address, slot).is_zero();
                let word =
                    twins.word(slot, &after.behaviour.preimages, &original.storage, &initial);
                if let Some(word) =
                    word.filter(is_known).filter(|word| *word != state.load(address, slot))
                {
                    state.store(address, slot, word);
                    wrong = true;
                }
            }
        }
        wrong
    }

    fn compare_storage(
        &self,
        played: &Played,
        owners: &Owners,
        state: &State,
        after: &Outcome,
    ) -> Option<Mismatch> {
        let sides = [&played.before.behaviour, &after.behaviour];
        let starts = [&played.transaction.state, state];
        let ends = [0, 1].map(|side| {
            let mut end = starts[side].clone();
            sides[side]
                .changed
                .iter()
                .for_each(|write| end.store(write.address, write.slot, write.value));
            end
        });
        // A contract that was created just now is the rewrite only if its creator is.
        let created = |address| {
            let [old, new] = sides.map(|side| side.created.iter().find(|(one, _)| *one == address));
            let twins = self.twins[self.replay.instances.get(&old?.1.hash)?.contract].as_ref()?;
            twins.sides[1].matches(new?.1.bytes()).map(|_| twins)
        };
        let mut writes = Vec::from_iter([0, 1].into_iter().flat_map(|side| {
            sides[side].changed.iter().map(move |write| (side, write.address, write.slot))
        }));
        writes.sort_unstable();
        writes.into_iter().find_map(|(side, address, slot)| {
            let ends = ends.each_ref().map(|end| storage(end, address));
            let (place, start) =
                ((side, slot, &sides[side].preimages), storage(starts[side], address));
            let owner = owners.iter().find(|(one, _)| *one == address);
            if let Some(twins) = owner.and_then(|(_, contract)| self.moving(*contract)) {
                return twins.compare(place, Some(&start), ends.each_ref());
            } else if let Some(twins) = created(address) {
                return twins.compare(place, None, ends.each_ref());
            }
            let values = ends.each_ref().map(|end| Some(end.get(slot)));
            let raw = (values[0] != values[1]).then(|| Mismatch {
                name: format!("slot {slot:#x} of {address}"),
                variable: None,
                values,
            })?;
            let mut ran = self.replay.entries(played).filter(|(_, entry)| entry.storage == address);
            let twins = ran.find_map(|(contract, _)| self.twins[contract].as_ref());
            twins
                .and_then(|twins| twins.compare(place, Some(&start), ends.each_ref()))
                .or(Some(raw))
        })
    }
}

pub fn storage(state: &State, address: Address) -> Storage {
    state.accounts.get(&address).map(|account| account.storage.clone()).unwrap_or_default()
}
