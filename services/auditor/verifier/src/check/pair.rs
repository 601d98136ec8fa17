//! Plays a transaction on the rewrite, and compares it with the original's run.

use std::sync::Arc;

use alloy_primitives::{Address, U256};

use super::{
    abi,
    storage::{Mismatch, Storage},
};
use crate::{
    Side, StoragePolicy,
    evm::{Effect, Machine, Run, Status, Transaction, World},
    program::{Program, Shape},
    search::{Played, Setup},
    step::Call,
};

#[derive(Clone, Debug)]
pub enum Difference {
    /// In success, return data or revert data.
    Outcome,
    /// The first that differ. None where a side has no more.
    Effect([Option<Effect>; 2]),
    Ether(Address, [U256; 2]),
    Storage(Vec<Mismatch>),
}

impl Difference {
    pub fn is_visible(&self) -> bool {
        !matches!(self, Self::Storage(_))
    }
}

pub struct Pair<'a> {
    pub setup: &'a Setup,
    pub program: Arc<Program>,
    pub genesis: Arc<World>,
    pub storage: Storage,
    pub machine: Machine,
    /// For each of the original's functions, whether the rewrite has it unchanged.
    shared: Vec<bool>,
}

impl<'a> Pair<'a> {
    pub fn new(setup: &'a Setup, program: Arc<Program>, policy: &StoragePolicy) -> Self {
        let remaps = match policy {
            StoragePolicy::Declared(remaps) => &remaps[..],
            StoragePolicy::Observed => &[],
        };
        let entries =
            |contract: &crate::program::Contract| abi::entries(&contract.artifact.abi, false);
        let kept: Vec<_> =
            setup.program.contracts.iter().map(|c| program.find(&c.id).map(entries)).collect();
        let shared = setup.program.functions.iter().map(|function| {
            function.deploys()
                || kept[function.contract]
                    .as_ref()
                    .is_none_or(|k| k.contains_key(&function.signature))
        });
        Self {
            shared: shared.collect(),
            genesis: Arc::new(World::genesis(&program)),
            storage: Storage::new(setup, &program, remaps),
            machine: setup.machine(&program),
            program,
            setup,
        }
    }

    /// None if the transaction cannot be compared. `world` is the rewrite's.
    pub fn play(
        &mut self,
        world: &Arc<World>,
        transaction: &Transaction,
        original: &Played,
    ) -> Option<(Played, Option<Difference>)> {
        let step = &transaction.step;
        let functions =
            || step.reentry.iter().map(|reentry| reentry.call.function).chain([step.call.function]);
        if !functions().all(|function| self.shared[function])
            || original.run.status == Status::Exhausted
        {
            return None;
        }
        let seeds = step.seeds.iter().map(|seed| self.storage.translate(&original.world, seed));
        let world = world.before(step, transaction.to, &seeds.collect::<Option<Vec<_>>>()?);
        let run = Arc::new(self.machine.run(&world, transaction, Some(&original.run)));
        if original.run.reentry_starved || run.reentry_starved {
            return None;
        }
        let rewrite = Played { run, world };

        let difference = visible([original, &rewrite]).or_else(|| {
            let compared = original
                .run
                .succeeded()
                .then(|| self.storage.compare([original, &rewrite], transaction.to.is_none()));
            compared.filter(|mismatches| !mismatches.is_empty()).map(Difference::Storage)
        });
        // An enum out of range is malformed calldata, which `memory` refuses at once and `calldata`
        // only when it is read. The ABI does not say what the range is.
        let doubtful = |call: &Call| {
            let shapes = self.setup.program.functions[call.function].inputs.fields();
            let mut fields = shapes.iter().zip(call.arguments.as_tuple().unwrap_or_default());
            fields.any(|(shape, value)| {
                !matches!(shape, Shape::Leaf(..)) && shape.may_exceed_enum(value)
            })
        };
        let mut calls = step.reentry.iter().map(|reentry| &reentry.call).chain([&step.call]);
        let malformed =
            difference.is_some() && calls.any(doubtful) && refuses_bluntly(&original.run);
        (!malformed).then_some((rewrite, difference))
    }

    pub fn program(&self, side: Side) -> &Program {
        match side {
            Side::Original => &self.setup.program,
            Side::Rewrite => &self.program,
        }
    }
}

/// Whether a call failed without a reason, as the ABI decoder makes it.
fn refuses_bluntly(run: &Run) -> bool {
    let inner = |effect: &Effect| matches!(effect, Effect::Returned { success: false, output } if output.is_empty());
    run.status == Status::Failed && run.output.is_empty() || run.effects.iter().any(inner)
}

fn visible(sides: [&Played; 2]) -> Option<Difference> {
    let [original, rewrite] = sides.map(|side| &*side.run);
    // Running out of gas is one more way to fail without a reason.
    if (original.succeeded(), &original.output) != (rewrite.succeeded(), &rewrite.output) {
        return Some(Difference::Outcome);
    }
    if original.effects != rewrite.effects {
        let same =
            original.effects.iter().zip(&rewrite.effects).take_while(|(a, b)| a == b).count();
        return Some(Difference::Effect(
            [original, rewrite].map(|run| run.effects.get(same).cloned()),
        ));
    }
    original.balances.iter().chain(&rewrite.balances).find_map(|&(address, _)| {
        let [before, after] = sides.map(|side| {
            let changed = side.run.balances.iter().find(|(changed, _)| *changed == address);
            changed.map_or_else(|| side.world.balance(address), |(_, balance)| *balance)
        });
        (before != after).then_some(Difference::Ether(address, [before, after]))
    })
}
