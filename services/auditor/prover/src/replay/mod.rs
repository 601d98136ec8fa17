//! Turns a path on which the sides may differ into a state and a call, and runs that in revm.

mod mocks;
mod state;
mod wording;

use alloy_primitives::{Address, TxKind, U256};
use gaswise_evm::{
    Behaviour, Code, Effect, Fork, Machine, State, Status,
    revm::{
        bytecode::opcode as op,
        context::{BlockEnv, TxEnv},
    },
};
use serde::{Deserialize, Serialize};

use self::mocks::Mocks;
use crate::{
    calldata::Input,
    code::Contract,
    context::Context,
    entry::Entry,
    facts::Literal,
    failure::Mismatch,
    machine::outside,
    solver::Model,
    term::{Node, Symbol, Terms},
};

const GAS: u64 = 30_000_000;
/// Accounts lie above the precompiles.
const FIRST_ACCOUNT: usize = 0x1_0000;
/// Of calldata that no ABI describes, and of answers.
const MAX_BYTES: usize = 256;
/// A stored number with more bits than this may be that of a count which never gets so far.
const LARGE_BITS: usize = 160;

/// A call that the two sides answer differently, from states that stand for each other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub call: String,
    /// What was stored or answered, as in `sold = 65535`. All other storage is zero.
    pub state: Vec<String>,
    pub what: String,
    pub original: String,
    pub rewrite: String,
    /// False when only storage differs.
    pub is_visible: bool,
}

pub enum Replayed {
    Differs(Difference),
    /// The path needs an input with a certain hash, and none is known.
    BehindHash(String),
}

pub struct Lead<'a> {
    pub entry: &'a Entry,
    pub input: Input,
    pub mismatch: &'a Mismatch,
    /// Whatever bounds the original's variables have are known.
    pub trusts_large_values: bool,
}

impl Difference {
    /// The call with its state.
    pub fn setting(&self) -> String {
        let state = self.state.join(", ");
        format!("{}{}{state}", self.call, if state.is_empty() { "" } else { ", with " })
    }

    pub(crate) fn summary(&self) -> String {
        format!("{} when {}", self.what, self.setting())
    }
}

pub fn confirm(
    context: &mut Context,
    contracts: [&Contract; 2],
    fork: Fork,
    lead: &Lead,
) -> Option<Replayed> {
    let Context { terms, solver, relation, codes, .. } = context;
    // No transaction can start with the rewrite's transient lock taken.
    relation.lock().is_none().then_some(())?;
    let usual = lead.entry.types.as_ref().filter(|_| terms.value(lead.input.size).is_none());
    let usual = usual.and_then(|types| {
        Input::well_formed(terms, lead.entry.selector(), types, Default::default())
    });
    let most = terms.small(usual.unwrap_or(lead.input).size).unwrap_or(MAX_BYTES);
    let words = Vec::from_iter((0..most).step_by(32).map(|at| {
        let at = terms.number(at);
        terms.word(lead.input.bytes, at)
    }));
    let mut wanted = [&words[..], &[lead.input.size]].concat();
    wanted.extend(codes.iter().flat_map(|code| code.immutables.values()));
    wanted.extend(relation.frozen.values().flatten());
    wanted.extend(lead.mismatch.entry.iter().flat_map(|entry| &entry.keys));
    let (needed, liked) = conditions(terms, lead, most);
    let model = [&liked[..], &[]].into_iter().find_map(|liked| {
        solver.model(terms, &[&lead.mismatch.literals, &needed[..], liked].concat(), &wanted)
    })?;

    let mut data =
        Vec::from_iter(words.iter().flat_map(|&word| model.value(word).to_be_bytes::<32>()));
    data.truncate(model.value(lead.input.size).saturating_to());
    let [own, caller, origin, value] = [op::ADDRESS, op::CALLER, op::ORIGIN, op::CALLVALUE]
        .map(|opcode| model.value(outside(terms, opcode)));
    let [own, caller, origin] = [own, caller, origin].map(account);
    let start = state::Start::new(context, &model, own);
    if start.largest.bit_len() > LARGE_BITS && !lead.trusts_large_values {
        return None;
    }
    let mut mocks = Mocks::new(&context.terms, &model, own, caller);
    let behaviours = [0, 1].map(|side| {
        let mut state = start.states[side].clone();
        let (kind, data) = match context.deploys {
            true => (TxKind::Create, [&contracts[side].creation[..], &data].concat()),
            false => {
                let mut code = contracts[side].runtime.clone();
                for (&place, &term) in &context.codes[side].immutables {
                    code[place..place + 32].copy_from_slice(&model.value(term).to_be_bytes::<32>());
                }
                state.install(own, Code::new(code.into()));
                (TxKind::Call(own), data.clone())
            }
        };
        let transaction = TxEnv {
            caller: origin,
            kind,
            value,
            data: data.into(),
            gas_limit: GAS,
            ..TxEnv::default()
        };
        run(&mut context.terms, &model, fork, state, transaction, &mut mocks)
    });
    let found = behaviours[0].as_ref().zip(behaviours[1].as_ref()).and_then(|(old, new)| {
        let visible = wording::visible([old, new]);
        let stored = || start.after(context, &model, lead.mismatch.entry.as_ref()?, [old, new]);
        Some((visible.is_some(), visible.or_else(stored)?))
    });
    let call = wording::call(lead.entry, &data, caller, value);
    if let Some(hash) = mocks.supposed {
        let what = &lead.mismatch.what;
        let doubt = format!(
            "in {}, {what} may differ for an input whose hash is {hash:#x}",
            lead.entry.name
        );
        return (found.is_some() || model.is_exact).then_some(Replayed::BehindHash(doubt));
    }
    let (is_visible, (what, [original, rewrite])) = found?;
    let state = [start.notes, mocks.notes].concat();
    Some(Replayed::Differs(Difference { call, state, what, original, rewrite, is_visible }))
}

fn account(word: U256) -> Address {
    Address::from_word(word.into())
}

/// What a replay needs of a model, and what makes one ordinary.
fn conditions(terms: &mut Terms, lead: &Lead, most: usize) -> (Vec<Literal>, Vec<Literal>) {
    let [own, caller, origin] =
        [op::ADDRESS, op::CALLER, op::ORIGIN].map(|opcode| outside(terms, opcode));
    let [first, most, longest] =
        [FIRST_ACCOUNT, most, MAX_BYTES].map(|number| terms.number(number));
    let mut wrong = vec![terms.less(most, lead.input.size), terms.less(own, first)];
    let (liked, mut others) =
        ([terms.equal(caller, origin), terms.equal(lead.input.size, most)], vec![caller, origin]);
    for term in terms.below(lead.mismatch.literals.iter().map(|literal| literal.0), |_| true) {
        match terms.node(term).clone() {
            Node::Opaque(Symbol::Answer, seen, _) if terms.value(seen[0]).is_none() => {
                others.push(seen[0])
            }
            Node::Opaque(Symbol::Size, ..) => wrong.push(terms.less(longest, term)),
            _ => {}
        }
    }
    for other in others {
        wrong.extend([terms.less(other, first), terms.equal(other, own)]);
    }
    let needed = wrong
        .into_iter()
        .map(|test| terms.literal(test))
        .map(|(test, holds)| (test, !holds))
        .collect();
    (needed, liked.into_iter().map(|test| terms.literal(test)).collect())
}

/// Nothing, if it runs out of gas.
fn run(
    terms: &mut Terms,
    model: &Model,
    fork: Fork,
    mut state: State,
    transaction: TxEnv,
    mocks: &mut Mocks,
) -> Option<Behaviour> {
    let mut read = |opcode| model.value(outside(terms, opcode));
    let block = BlockEnv {
        number: read(op::NUMBER),
        timestamp: read(op::TIMESTAMP),
        beneficiary: account(read(op::COINBASE)),
        ..BlockEnv::default()
    };
    for sender in [transaction.caller, mocks.caller] {
        state.balances.insert(sender, U256::ONE << 130);
    }
    let inside = transaction.kind.to().copied().unwrap_or(transaction.caller.create(0));
    state.balances.entry(inside).or_insert(U256::MAX >> 1);
    mocks.begin(inside);
    let mut machine = Machine::new(fork, state, mocks);
    machine.lift_limits();
    machine.config().chain_id = read(op::CHAINID).saturating_to();
    let mut behaviour = machine.run(block, transaction, [inside]).ok()?;
    for effect in &mut behaviour.effects {
        if let Effect::Call(call) = effect {
            call.gas = None;
        }
    }
    Some(behaviour).filter(|behaviour| behaviour.status != Status::Exhausted)
}
