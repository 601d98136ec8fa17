//! The chain's state between transactions. Copies share their storage, so snapshots are cheap.

use std::{collections::BTreeMap, sync::Arc};

use alloy_primitives::{Address, B256, U256, b256, hex, map::HashMap, uint};
use revm::state::Bytecode;

use super::Run;
use crate::{
    actors::{self, CONTRACT, PROXY},
    program::Program,
    step::{FIRST_BLOCK, FIRST_TIMESTAMP, SECONDS_PER_BLOCK, Step},
    storage::Cell,
};

/// What every outside account starts with: about all the ether there is.
pub const WEALTH: U256 = uint!(100_000_000_000_000_000_000_000_000_U256);
/// ERC-1967.
const IMPLEMENTATION_SLOT: B256 =
    b256!("360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc");
/// EIP-1167 code, up to the implementation's address.
const CLONE_PREFIX: [u8; 10] = hex!("363d3d373d3d3d363d73");
/// Recent writes are merged into the shared map once there are more than this.
const RECENT_SLOTS: usize = 48;

#[derive(Clone, Default)]
pub struct World {
    /// The program's own contracts.
    pub accounts: BTreeMap<Address, Account>,
    /// Balances that have changed.
    balances: BTreeMap<Address, U256>,
    /// The contracts that steps may call, oldest first.
    pub instances: Vec<Address>,
    pub elapsed: u64,
}

#[derive(Clone)]
pub struct Account {
    pub code: Deployed,
    pub nonce: u64,
    settled: Arc<HashMap<U256, U256>>,
    recent: Arc<HashMap<U256, U256>>,
}

#[derive(Clone, Debug)]
pub struct Deployed {
    pub bytecode: Bytecode,
    pub hash: B256,
    /// The program's contract whose runtime code this is.
    pub contract: Option<usize>,
}

impl World {
    /// Before deployment: only the linked libraries exist.
    pub fn genesis(program: &Program) -> Self {
        let mut world = Self::default();
        for (index, contract) in program.contracts.iter().enumerate() {
            if let Some(address) = contract.library {
                let bytecode = Bytecode::new_legacy(contract.runtime.bytes.clone());
                let code = Deployed { hash: bytecode.hash_slow(), bytecode, contract: Some(index) };
                world.install(address, code);
            }
        }
        world
    }

    pub fn timestamp(&self) -> u64 {
        FIRST_TIMESTAMP + self.elapsed
    }

    pub fn block(&self) -> u64 {
        FIRST_BLOCK + self.elapsed.div_ceil(SECONDS_PER_BLOCK)
    }

    pub fn balance(&self, address: Address) -> U256 {
        let own = address == CONTRACT || self.accounts.contains_key(&address);
        self.balances.get(&address).copied().unwrap_or(if own { U256::ZERO } else { WEALTH })
    }

    pub fn load(&self, address: Address, slot: U256) -> U256 {
        let account = self.accounts.get(&address);
        let value = account.and_then(|a| a.recent.get(&slot).or_else(|| a.settled.get(&slot)));
        value.copied().unwrap_or_default()
    }

    /// The contract whose functions and storage layout an address has. A clone has its template's.
    pub fn contract_at(&self, address: Address) -> Option<usize> {
        let code = &self.accounts.get(&address)?.code;
        code.contract.or_else(|| {
            let template = code.bytecode.original_byte_slice().strip_prefix(&CLONE_PREFIX)?;
            self.accounts.get(&Address::from_slice(template.get(..20)?))?.code.contract
        })
    }

    /// One of the deployed copies of a contract, counted from the newest.
    pub fn instance(&self, contract: usize, ordinal: usize) -> Option<Address> {
        let copies = || self.instances.iter().filter(|&&a| self.contract_at(a) == Some(contract));
        copies().rev().nth(ordinal.checked_rem(copies().count())?).copied()
    }

    /// The world as a step finds it: later, and with its gift and seeds in place.
    pub fn before(
        self: &Arc<Self>,
        step: &Step,
        target: Option<Address>,
        seeds: &[(Address, Cell, U256)],
    ) -> Arc<Self> {
        if step.wait == 0 && step.gift.is_zero() && seeds.is_empty() {
            return Arc::clone(self);
        }
        let mut world = Self::clone(self);
        world.elapsed += step.wait;
        if let Some(target) = target {
            world.balances.insert(target, self.balance(target).saturating_add(step.gift));
        }
        for &(address, cell, value) in seeds {
            world.store(address, cell.slot, cell.insert(world.load(address, cell.slot), value));
        }
        Arc::new(world)
    }

    pub fn after(self: &Arc<Self>, step: &Step, run: &Run) -> Arc<Self> {
        if !run.changes_state() {
            return Arc::clone(self);
        }
        let mut world = Self::clone(self);
        for (address, code) in &run.created {
            world.install(*address, code.clone());
            world.instances.push(*address);
        }
        for write in &run.writes {
            world.store(write.address, write.slot, write.value);
        }
        world.balances.extend(run.balances.iter().copied());
        for (address, nonce) in &run.nonces {
            world.accounts.entry(*address).and_modify(|account| account.nonce = *nonce);
        }
        for address in &run.destroyed {
            world.accounts.remove(address);
            world.instances.retain(|instance| instance != address);
        }
        if let Some(account) = world.accounts.get(&CONTRACT).filter(|_| step.proxied) {
            world.install(PROXY, account.code.clone());
            world.store(PROXY, IMPLEMENTATION_SLOT.into(), actors::to_word(CONTRACT));
            world.instances = vec![PROXY];
        }
        Arc::new(world)
    }

    fn install(&mut self, address: Address, code: Deployed) {
        let account = Account { code, nonce: 1, settled: Arc::default(), recent: Arc::default() };
        self.accounts.insert(address, account);
    }

    fn store(&mut self, address: Address, slot: U256, value: U256) {
        let Some(account) = self.accounts.get_mut(&address) else { return };
        let recent = Arc::make_mut(&mut account.recent);
        recent.insert(slot, value);
        if recent.len() > RECENT_SLOTS {
            Arc::make_mut(&mut account.settled).extend(recent.drain());
        }
    }
}
