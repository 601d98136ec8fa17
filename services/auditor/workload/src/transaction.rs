//! A transaction with all that is needed to run it alone.

use alloy_primitives::{Address, B256, Bytes, Keccak256, LogData, U256};
use gaswise_evm::{
    Behaviour, Code, Fork, Machine, State,
    revm::context::{BlockEnv, Transaction as _, TxEnv},
};

use crate::{
    Reason,
    hooks::{Hooks, Seen, Watcher},
};

/// No transaction gets more, so that one which cannot end is over in seconds.
pub const MAX_GAS: u64 = 1 << 31;
/// Wallets set a gas limit that just fits the original, and would set another for a rewrite.
const SPARE_GAS: u64 = 100_000;

#[derive(Clone)]
pub struct Transaction {
    /// Its hash, or the test that made it.
    pub name: String,
    /// How often it was sent: a suite's `setUp` runs before each of its tests.
    pub times: u64,
    pub fork: Fork,
    pub chain_id: u64,
    pub block: BlockEnv,
    pub env: TxEnv,
    pub state: State,
    /// The state holds only the slots that the transaction touched.
    pub partial: bool,
    pub script: Script,
}

/// Where a transaction departs from one that an account sends on a chain.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Present for a test's call, which pays for no gas.
    pub test: Option<TestCall>,
    /// Where contracts are created, in order, with the salt that each must have to go there.
    pub creations: Vec<(Address, Option<U256>)>,
    /// This code is charged a little extra gas, to see whether anything depends on its cost.
    pub surcharged: Vec<Address>,
    pub copies: Vec<Untouched>,
}

/// A copy that goes on running the original, though it may share its code's account with the rewrite.
#[derive(Clone, Debug)]
pub struct Untouched {
    pub storage: Address,
    pub holder: Address,
    pub code: Code,
}

#[derive(Clone, Debug)]
pub struct TestCall {
    pub origin: Address,
    pub gas_price: u128,
    /// What mocks and cheatcodes said, in order.
    pub answers: Vec<Answer>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub to: Address,
    pub data: Bytes,
    pub success: bool,
    pub output: Bytes,
}

pub struct Outcome {
    pub behaviour: Behaviour,
    pub seen: Seen,
}

/// What the record says that a transaction did.
pub struct Expected<'a> {
    /// Receipts before Byzantium have none.
    pub success: Option<bool>,
    pub output: Option<&'a Bytes>,
    pub gas: Option<u64>,
    pub logs: Vec<(Option<Address>, &'a LogData)>,
}

impl Transaction {
    pub fn is_creation(&self) -> bool {
        self.env.kind.is_create()
    }

    /// The contracts `inside` are those under test.
    pub fn run(&self, inside: &[Address], watcher: Option<Watcher>) -> Result<Outcome, Reason> {
        let hooks = Hooks::new(&self.script, watcher);
        let mut machine = Machine::new(self.fork, self.state.clone(), hooks);
        machine.lift_limits();
        machine.config().disable_balance_check = true;
        machine.config().chain_id = self.chain_id;
        let env = TxEnv { gas_limit: self.env.gas_limit.min(MAX_GAS), ..self.env.clone() };
        let behaviour = machine.run(self.block.clone(), env, inside.iter().copied());
        let behaviour = behaviour.map_err(|error| Reason::Refused(error.to_string()))?;
        Ok(Outcome { behaviour, seen: std::mem::take(&mut machine.inspector().seen) })
    }

    pub fn with_spare_gas(mut self) -> Self {
        let spare = SPARE_GAS.max(self.env.gas_limit / 4);
        self.env.gas_limit = self.env.gas_limit.saturating_add(spare);
        let price = self.env.effective_gas_price(self.block.basefee.into());
        let balance = self.state.balances.entry(self.env.caller).or_default();
        *balance = balance.saturating_add(U256::from(spare) * U256::from(price));
        self
    }

    pub fn codes(&self) -> impl Iterator<Item = &Code> {
        let codes = self.state.accounts.values().map(|account| &account.code);
        codes.filter(|code| !code.bytes().is_empty())
    }
}

impl Outcome {
    pub fn check(&self, expected: &Expected) -> Result<(), Reason> {
        let behaviour = &self.behaviour;
        let same_logs = behaviour.logs().count() == expected.logs.len()
            && behaviour.logs().zip(&expected.logs).all(|(log, (address, data))| {
                log.data == **data && address.is_none_or(|address| address == log.address)
            });
        if expected.success.is_some_and(|success| success != behaviour.succeeded()) {
            Err(Reason::Status)
        } else if expected.output.is_some_and(|output| *output != behaviour.output) {
            Err(Reason::Output)
        } else if !same_logs {
            Err(Reason::Logs)
        } else if expected.gas.is_some_and(|gas| gas != behaviour.gas) {
            Err(Reason::Gas)
        } else {
            Ok(())
        }
    }

    /// Of the status, the output and the logs.
    pub fn digest(&self) -> B256 {
        let mut hasher = Keccak256::new();
        hasher.update([self.behaviour.status as u8]);
        hasher.update(&self.behaviour.output);
        for log in self.behaviour.logs() {
            hasher.update(log.address);
            log.topics().iter().for_each(|topic| hasher.update(topic));
            hasher.update(&log.data.data);
        }
        hasher.finalize()
    }
}
