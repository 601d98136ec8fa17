//! What each transaction touches: as a workload shows it, or else as the code suggests.

use std::collections::{BTreeMap, BTreeSet};

use gaswise_bytecode::storage::{Key, StoredValue, Usage};

use crate::{
    Program,
    analysis::{facts::unwidened, layout::storage_of, value::key},
    ast::{Flavor, Kind, Location, Mutability, Node, Role},
};

/// How many calls are followed from one entry point, and how many names from one key.
const MOST_CALLS: usize = 200;
const MOST_NAMES: usize = 8;

/// One transaction.
#[derive(Clone)]
pub struct Trace<'p> {
    /// How often a workload has it. None if it is read from the code.
    pub times: Option<i64>,
    pub touches: Vec<Touch<'p>>,
}

#[derive(Clone)]
pub struct Touch<'p> {
    /// The innermost field on the way to the value, or else the state variable.
    pub item: Node<'p>,
    /// The state variable, or a pointer that may lead anywhere.
    pub root: Node<'p>,
    /// The keys and indices on the way.
    pub keys: Vec<String>,
    pub state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub used: bool,
    pub changed: bool,
    /// Whether it is other than zero before the transaction, and after.
    pub holds: [bool; 2],
}

impl State {
    /// Of a slot that holds both.
    pub fn or(self, other: Self) -> Self {
        Self {
            used: self.used || other.used,
            changed: self.changed || other.changed,
            holds: [self.holds[0] || other.holds[0], self.holds[1] || other.holds[1]],
        }
    }

    /// Code does not tell which values are zero, so none is.
    fn guessed(changed: bool) -> Self {
        Self { used: true, changed, holds: [true; 2] }
    }
}

impl Program {
    /// Lets the rules plan storage by these transactions. Only the first call counts.
    pub fn plan_for(&self, usage: impl FnOnce() -> Vec<Usage>) {
        self.usage.get_or_init(usage);
    }

    pub(crate) fn traces<'p>(&'p self, contract: Node<'p>) -> Vec<Trace<'p>> {
        let mut traces = Vec::new();
        for deployed in contract.derived() {
            let mut reached = BTreeMap::new();
            for usage in
                self.usage.get().into_iter().flatten().filter(|u| u.contract == deployed.name())
            {
                let named = reached.entry(&usage.functions).or_insert_with(|| {
                    let entries = deployed.entry_points().into_iter().chain(storage_of(deployed));
                    deployed.closure(entries.filter(|entry| usage.functions.contains(entry.name())))
                });
                let touches = usage.values.iter().filter_map(|one| recorded(deployed, one, named));
                let times = Some(usage.times.min(u32::MAX.into()) as i64);
                traces.push(Trace { times, touches: touches.collect() });
            }
        }
        if self.usage.get().is_some() {
            return traces;
        }
        let entries = contract.entry_points().into_iter();
        let guess = |entry: Node<'p>| {
            let mut walk = Walk { contract, seen: BTreeSet::new(), touches: Vec::new() };
            walk.visit(entry, Arguments::new());
            Trace { times: None, touches: walk.touches }
        };
        entries.filter(|entry| entry.mutability() != Mutability::ReadOnly).map(guess).collect()
    }
}

/// A workload tells only which slots were touched. Of the variables in one, those count as used that
/// the called functions name. An earlier rewrite may have added underscores to a name.
fn recorded<'p>(
    contract: Node<'p>,
    value: &StoredValue,
    named: &BTreeSet<Node<'p>>,
) -> Option<Touch<'p>> {
    let root = storage_of(contract).find(|variable| {
        variable.name().trim_matches('_') == value.variable.trim_matches('_')
            && variable.contract().is_some_and(|owner| owner.name() == value.declarer)
    })?;
    let (mut item, mut keys, mut since) = (root, Vec::new(), Vec::new());
    for key in &value.keys {
        let Key::Member(name) = key else {
            since.push(format!("{key:?}"));
            continue;
        };
        let types = item.child(Role::Type)?.subtree().filter_map(Node::target);
        let structure = types.filter(|ty| ty.is(Kind::Struct)).last()?;
        item = structure.children().find(|field| field.name() == name)?;
        keys.append(&mut since);
    }
    let used = value.changed || (value.touched && named.contains(&root));
    let state = State { used, changed: value.changed, holds: value.is_zero.map(|zero| !zero) };
    Some(Touch { item, root, keys: if item == root { since } else { keys }, state })
}

/// What each parameter was given, as a key.
type Arguments<'p> = BTreeMap<Node<'p>, String>;

struct Walk<'p> {
    contract: Node<'p>,
    seen: BTreeSet<(Node<'p>, Arguments<'p>)>,
    touches: Vec<Touch<'p>>,
}

impl<'p> Walk<'p> {
    fn visit(&mut self, code: Node<'p>, arguments: Arguments<'p>) {
        if self.seen.len() >= MOST_CALLS || !self.seen.insert((code, arguments.clone())) {
            return;
        }
        for node in code.subtree() {
            let name = match node.kind() {
                Kind::Invocation => Some(node),
                _ => node.inner().filter(|_| node.call_kind() == "internal"),
            };
            match name.and_then(|name| name.resolve(self.contract)).filter(|one| one.is_code()) {
                Some(callee) => {
                    let given = node.bindings().into_iter().flatten();
                    let given = given.map(|(value, _)| spelled(value, &arguments, MOST_NAMES));
                    self.visit(callee, callee.all(Role::Parameter).zip(given).collect());
                }
                None => self.note(node, &arguments),
            }
        }
    }

    fn note(&mut self, node: Node<'p>, arguments: &Arguments<'p>) {
        let structure = node.type_declaration().filter(|ty| ty.is(Kind::Struct));
        let state = State::guessed(node.updated_by().is_some());
        let whole = if node.flavor() == Flavor::StructLiteral {
            Some(Touch { item: node, root: node, keys: Vec::new(), state: State::guessed(true) })
        } else {
            let is_pointed_at =
                node.parent().and_then(Node::declared).is_some_and(Node::is_storage_pointer);
            let is_whole = structure.is_some() && node.accessed_by().is_none() && !is_pointed_at;
            let is_access = matches!(node.kind(), Kind::Identifier | Kind::Member | Kind::Index);
            let is_end = is_access && (node.ty().is_value() || is_whole);
            is_end
                .then(|| place(node, arguments, MOST_NAMES))
                .flatten()
                .map(|one| Touch { state, ..one })
        };
        match (whole, structure) {
            (Some(whole), Some(structure)) => self
                .touches
                .extend(structure.children().map(|item| Touch { item, ..whole.clone() })),
            (touch, _) => self.touches.extend(touch),
        }
    }
}

/// Where in storage an expression leads.
fn place<'p>(expression: Node<'p>, arguments: &Arguments<'p>, names: usize) -> Option<Touch<'p>> {
    let node = expression.bare();
    if let Some(root) = node.variable().filter(|v| v.is_stored() || v.is_storage_pointer()) {
        let aim = root.initial_value().filter(|_| root.is_local() && names > 0);
        let itself = || Touch { item: root, root, keys: Vec::new(), state: State::default() };
        return aim.and_then(|aim| place(aim, arguments, names - 1)).or_else(|| Some(itself()));
    }
    let base = node.inner().filter(|base| base.ty().is_in(Location::Storage))?;
    let mut touch = place(base, arguments, names)?;
    match node.child(Role::Index) {
        Some(index) => touch.keys.push(spelled(index, arguments, MOST_NAMES)),
        None => touch.item = node.target()?,
    }
    Some(touch)
}

/// The same text for keys that are likely to be equal.
fn spelled<'p>(expression: Node<'p>, arguments: &Arguments<'p>, names: usize) -> String {
    let node = unwidened(expression);
    let returned = || {
        let callee = node.callee().filter(|callee| callee.child(Role::Parameter).is_none())?;
        callee.body()?.children().next().filter(|first| first.is(Kind::Return))?.inner()
    };
    let local = node.variable().filter(|local| local.is_local() && !local.is_reassigned());
    let origin = local.and_then(Node::initial_value).or_else(returned).filter(|_| names > 0);
    (local.and_then(|local| arguments.get(&local)).cloned())
        .or_else(|| Some(spelled(origin?, arguments, names - 1)))
        .or_else(|| key(node))
        .unwrap_or_else(|| format!("@{}", node.id))
}
