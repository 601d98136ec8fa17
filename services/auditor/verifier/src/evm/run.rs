//! What one transaction did.

use alloy_primitives::{Address, B256, Bytes, Log, Selector, U256};

use super::Deployed;
use crate::{program::Site, storage::Preimages};

#[derive(Clone, Default)]
pub struct Run {
    pub status: Status,
    pub output: Bytes,
    /// Of the whole transaction, after refunds.
    pub gas: u64,
    /// Before its cap.
    pub refund: u64,
    /// The work that running it took, in instructions.
    pub cost: u64,

    /// In order, without those that were rolled back.
    pub effects: Vec<Effect>,
    pub writes: Vec<Write>,
    /// How many slots ended with another value than they had.
    pub changed_slots: usize,
    /// The outgoing calls, static ones too, during which others could read storage.
    pub pauses: Vec<Pause>,
    pub balances: Vec<(Address, U256)>,
    pub nonces: Vec<(Address, u64)>,
    pub created: Vec<(Address, Deployed)>,
    pub destroyed: Vec<Address>,

    /// Every address that it tried to create, with the CREATE2 salt.
    pub births: Vec<(Address, Option<U256>)>,
    /// The hashed inputs of `ecrecover`.
    pub signatures: Vec<B256>,
    /// What `gasleft()` gave.
    pub gas_readings: Vec<u64>,
    /// Hashes of the program's own code that it compared with something.
    pub code_hashes: Vec<U256>,
    /// How many outgoing calls had the gas to call back.
    pub openings: usize,
    /// A call back into the contract failed.
    pub reentry_failed: bool,
    /// It failed for want of gas, which says nothing about behaviour.
    pub reentry_starved: bool,
    pub uses_transient_storage: bool,
    pub reads_chain_id: bool,

    pub preimages: Preimages,
    /// Basic blocks and taken jumps, with how often each ran.
    pub hits: Vec<(Site, u32)>,
    /// The last authored instruction that jumped or compared.
    pub last_site: Site,
    /// Divisions, with whether the quotient and the remainder were zero.
    pub divisions: Vec<(Site, [bool; 2])>,
    pub branches: Vec<Branch>,
    pub tests: Vec<Test>,
    pub reads: Vec<Read>,
    /// What stand-ins were asked, and what they said.
    pub asked: Vec<(Option<Selector>, Bytes)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    Succeeded,
    Failed,
    /// Out of gas or instructions.
    #[default]
    Exhausted,
}

/// Something that others can see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Log(Log),
    Call(Outgoing),
    /// How a call back into the contract ended, or the first of two in one transaction.
    Returned {
        success: bool,
        output: Bytes,
    },
    SelfDestruct {
        contract: Address,
        heir: Address,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    pub from: Address,
    pub to: Address,
    pub value: U256,
    pub data: Bytes,
    pub delegated: bool,
    /// The limit that the contract set, as `transfer` and `send` do.
    pub gas: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub address: Address,
    pub slot: U256,
    pub value: U256,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    /// The same for the same call on both sides.
    pub call: u64,
    pub callee: Address,
    /// How many writes came before it.
    pub writes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Read {
    /// How many instructions had run.
    pub at: u64,
    pub site: Site,
    pub address: Address,
    pub slot: U256,
    pub value: U256,
}

/// An authored branch, the first time that it went one way.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    /// How many instructions had run.
    pub at: u64,
    /// The hit that the other way would have been.
    pub other: Site,
}

/// The operands of a comparison or subtraction.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    /// How many instructions had run.
    pub at: u64,
    /// The authored instruction that it belongs to.
    pub site: Site,
    /// False inside the compiler's own helpers.
    pub authored: bool,
    /// It asks which is larger, and not whether they are equal.
    pub orders: bool,
    pub left: U256,
    pub right: U256,
}

impl Run {
    pub fn succeeded(&self) -> bool {
        self.status == Status::Succeeded
    }

    pub fn changes_state(&self) -> bool {
        let moved = !self.balances.is_empty() || !self.destroyed.is_empty();
        self.succeeded() && (moved || self.changed_slots > 0 || !self.created.is_empty())
    }

    pub fn outgoing(&self) -> impl Iterator<Item = &Outgoing> {
        self.effects.iter().filter_map(|effect| match effect {
            Effect::Call(call) => Some(call),
            _ => None,
        })
    }

    /// A copy without what only steers the very next attempt.
    pub fn for_keeping(&self) -> Self {
        Self { divisions: Vec::new(), tests: Vec::new(), reads: Vec::new(), ..self.clone() }
    }
}
