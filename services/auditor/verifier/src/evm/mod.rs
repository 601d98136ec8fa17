//! Runs one transaction in revm, and records what it did.

mod frames;
mod run;
mod stand_in;
mod tracer;
mod world;

use std::{convert::Infallible, sync::Arc};

use alloy_primitives::{Address, B256, Bytes, TxKind, U256, keccak256};
use revm::{
    Context, Database, ExecuteEvm, InspectEvm, MainBuilder,
    context::{
        TxEnv,
        result::{ExecutionResult, HaltReason, ResultGas},
    },
    handler::{MainnetContext, MainnetEvm},
    primitives::hardfork::SpecId,
    state::{AccountInfo, Bytecode, EvmState},
};

pub use run::{Branch, Effect, Outgoing, Pause, Read, Run, Status, Test, Write};
pub use stand_in::Interfaces;
use tracer::Tracer;
pub use tracer::forwards_gas;
pub use world::{Deployed, WEALTH, World};

use crate::{
    Fork,
    actors::{self, CONTRACT, RELAYER},
    program::Program,
    step::{Call, Step},
};

const CALL_GAS: u64 = 30_000_000;
/// Above any block's limit, so that a contract built without the optimizer still deploys.
const DEPLOYMENT_GAS: u64 = 200_000_000;
const CALL_INSTRUCTIONS: u64 = 250_000;
const DEPLOYMENT_INSTRUCTIONS: u64 = 5_000_000;
/// A rewrite may run this many times longer than the original's limit before it counts as stuck.
const REWRITE_SLACK: u64 = 8;
/// What setting up a transaction costs, in instructions.
const OVERHEAD: u64 = 500;
/// Gas past this went on memory or precompiles, which take time without running instructions.
const HEAVY_GAS: u64 = 1_000_000;
const FORKED_CHAIN: u64 = 10_001;

/// A step as bytes and addresses, which are the same for both sides.
#[derive(Clone)]
pub struct Transaction {
    pub step: Arc<Step>,
    /// None for a deployment.
    pub to: Option<Address>,
    pub data: Bytes,
    pub reentry: Option<(Address, Bytes)>,
}

impl Transaction {
    /// None when the world has nothing that the step could call.
    pub fn new(original: &Program, world: &World, step: Arc<Step>) -> Option<Self> {
        let target =
            |call: &Call| world.instance(original.functions[call.function].contract, call.instance);
        let deploys = original.functions[step.call.function].deploys();
        if deploys == world.accounts.contains_key(&CONTRACT) {
            return None;
        }
        let to = if deploys { None } else { Some(target(&step.call)?) };
        let mut data = step.call.data(original);
        if let Some(byte) = step.dirty.and_then(|word| data.get_mut(4 + 32 * word + 8)) {
            *byte ^= 1;
        }
        let reentry = step
            .reentry
            .as_ref()
            .and_then(|reentry| Some((target(&reentry.call)?, reentry.call.data(original).into())));
        Some(Self { step, to, data: data.into(), reentry })
    }
}

/// Shows a world to revm. Addresses that the world does not know have code, as stand-ins.
struct Chain {
    world: Arc<World>,
    /// Where this transaction is about to create contracts.
    vacant: Vec<Address>,
    stand_in: (B256, Bytecode),
}

impl Database for Chain {
    type Error = Infallible;

    fn basic(&mut self, address: Address) -> Result<Option<AccountInfo>, Infallible> {
        let balance = self.world.balance(address);
        Ok(if let Some(account) = self.world.accounts.get(&address) {
            let code = &account.code;
            Some(AccountInfo::new(balance, account.nonce, code.hash, code.bytecode.clone()))
        } else if address == CONTRACT || self.vacant.contains(&address) {
            None
        } else if actors::is_stand_in(address) {
            Some(AccountInfo::new(balance, 1, self.stand_in.0, self.stand_in.1.clone()))
        } else {
            Some(AccountInfo::from_balance(balance))
        })
    }

    /// `basic` gives all code along with its account.
    fn code_by_hash(&mut self, _: B256) -> Result<Bytecode, Infallible> {
        Ok(Bytecode::new())
    }

    fn storage(&mut self, address: Address, slot: U256) -> Result<U256, Infallible> {
        Ok(self.world.load(address, slot))
    }

    fn block_hash(&mut self, number: u64) -> Result<B256, Infallible> {
        Ok(keccak256(number.to_be_bytes()))
    }
}

/// The refund is capped at a fifth of all that a transaction uses, so free stand-ins would keep it
/// low, and make a rewrite that needs no refund look better than it is.
fn gas_paid(gas: &ResultGas, run: &Run) -> u64 {
    /// About what a token takes to pay a new holder.
    const CALLEE_GAS: u64 = 30_000;
    let callees = run.outgoing().filter(|call| !call.data.is_empty()).count() as u64;
    if callees == 0 {
        return gas.tx_gas_used();
    }
    let cap = (gas.total_gas_spent() + callees * CALLEE_GAS) / 5;
    gas.total_gas_spent().saturating_sub(run.refund.min(cap)).max(gas.floor_gas())
}

type Ctx = MainnetContext<Chain>;

pub struct Machine {
    evm: MainnetEvm<Ctx, Tracer>,
}

impl Machine {
    pub fn new(program: &Arc<Program>, interfaces: &Arc<Interfaces>, fork: Fork) -> Self {
        let stop = Bytecode::new_legacy(Bytes::from_static(&[0]));
        let chain =
            Chain { world: Arc::default(), vacant: Vec::new(), stand_in: (stop.hash_slow(), stop) };
        let spec = match fork {
            Fork::Shanghai => SpecId::SHANGHAI,
            Fork::Cancun => SpecId::CANCUN,
            Fork::Prague => SpecId::PRAGUE,
            Fork::Osaka => SpecId::OSAKA,
        };
        let mut context: Ctx = Context::new(chain, spec);
        let config = &mut context.cfg;
        config.disable_nonce_check = true;
        config.tx_chain_id_check = false;
        config.disable_eip3607 = true;
        config.disable_base_fee = true;
        config.tx_gas_limit_cap = Some(u64::MAX);
        // Sizes are judged apart, since an original may be over the limit already.
        config.limit_contract_code_size = Some(1 << 24);
        config.limit_contract_initcode_size = Some(1 << 24);
        context.block.gas_limit = DEPLOYMENT_GAS;
        context.block.beneficiary = RELAYER;
        let tracer = Tracer::new(Arc::clone(program), Arc::clone(interfaces));
        Self { evm: context.build_mainnet_with_inspector(tracer) }
    }

    /// Runs a transaction, leaving the world as it is. A rewrite gets the `original`'s run, to
    /// create its children at the same addresses and to accept the same signatures.
    pub fn run(
        &mut self,
        world: &Arc<World>,
        transaction: &Transaction,
        original: Option<&Run>,
    ) -> Run {
        self.execute(world, transaction, 0, original)
    }

    /// The gas to deploy a linked library.
    pub fn library_gas(&mut self, library: usize, step: &Arc<Step>) -> u64 {
        let step = Arc::new(Step::new(Call { value: U256::ZERO, ..step.call.clone() }));
        let transaction = Transaction { step, to: None, data: Bytes::new(), reentry: None };
        self.execute(&Arc::default(), &transaction, library, None).gas
    }

    fn execute(
        &mut self,
        world: &Arc<World>,
        transaction: &Transaction,
        deploys: usize,
        original: Option<&Run>,
    ) -> Run {
        let step = &transaction.step;
        let (kind, data, gas_limit, limit) = match transaction.to {
            Some(to) => (TxKind::Call(to), transaction.data.clone(), CALL_GAS, CALL_INSTRUCTIONS),
            None => {
                let code = &self.evm.inspector.program.contracts[deploys].creation.bytes;
                let data = [&code[..], &transaction.data[..]].concat().into();
                (TxKind::Create, data, DEPLOYMENT_GAS, DEPLOYMENT_INSTRUCTIONS)
            }
        };
        let setup = OVERHEAD + data.len() as u64 / 2;
        let context = &mut self.evm.ctx;
        context.cfg.chain_id = if step.forked { FORKED_CHAIN } else { 1 };
        context.block.timestamp = U256::from(world.timestamp());
        context.block.number = U256::from(world.block());
        context.block.prevrandao =
            Some(U256::from_limbs([crate::dice::mix([world.block()]); 4]).into());
        context.journaled_state.database.world = Arc::clone(world);
        context.journaled_state.database.vacant.clear();
        let limit = if original.is_some() { limit * REWRITE_SLACK } else { limit };
        self.evm.inspector.begin(transaction.clone(), original, limit);

        let caller =
            if step.relayed && transaction.to.is_some() { RELAYER } else { step.call.sender };
        let value = step.call.value;
        let result = self.evm.inspect_one_tx(TxEnv {
            caller,
            gas_limit,
            kind,
            value,
            data,
            ..TxEnv::default()
        });
        let state = self.evm.finalize();
        let (mut run, stuck) = self.evm.inspector.finish();
        run.cost += setup;
        // revm refuses a transaction whose sender cannot pay; that is no behaviour to compare.
        let Ok(result) = result else { return run };
        run.gas = gas_paid(result.gas(), &run);
        if !result.is_halt() {
            run.cost += run.gas.saturating_sub(HEAVY_GAS) / 200;
        }
        match result {
            _ if stuck => {}
            ExecutionResult::Halt { reason: HaltReason::OutOfGas(_), .. } => {}
            ExecutionResult::Halt { .. } => run.status = Status::Failed,
            ExecutionResult::Revert { output, .. } => {
                (run.status, run.output) = (Status::Failed, output)
            }
            ExecutionResult::Success { output, .. } => {
                run.status = Status::Succeeded;
                if transaction.to.is_some() {
                    run.output = output.into_data();
                }
                self.record_accounts(&mut run, world, &state);
            }
        }
        run
    }

    fn record_accounts(&self, run: &mut Run, world: &World, state: &EvmState) {
        let tracer = &self.evm.inspector;
        for &(address, contract) in &tracer.born {
            let Some(info) = state.get(&address).map(|account| &account.info) else { continue };
            let bytecode = info.code.clone().unwrap_or_default();
            // A constructor may return other code than its own, which no source map describes.
            let own = |&index: &usize| {
                tracer.program.contracts[index].runtime.bytes.len() == bytecode.len()
            };
            let contract = contract.filter(own);
            run.created.push((address, Deployed { bytecode, hash: info.code_hash, contract }));
        }
        let vacant = &self.evm.ctx.journaled_state.database.vacant;
        for (&address, account) in state.iter().filter(|(_, account)| account.is_touched()) {
            let known = world.accounts.get(&address);
            let fresh = known.is_none() && vacant.contains(&address);
            let before = if fresh { U256::ZERO } else { world.balance(address) };
            if account.info.balance != before {
                run.balances.push((address, account.info.balance));
            }
            if (fresh || known.is_some())
                && account.info.nonce > known.map_or(1, |known| known.nonce)
            {
                run.nonces.push((address, account.info.nonce));
            }
            run.changed_slots += account.changed_storage_slots().count();
            if account.is_selfdestructed() {
                run.destroyed.push(address);
            }
        }
        run.balances.sort_unstable();
        run.destroyed.sort_unstable();
    }
}
