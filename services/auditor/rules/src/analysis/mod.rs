//! The one analysis that every rule asks: what may this code read, write, call or revert on, and
//! what is known when it runs? It answers "anything" for what it cannot see through.

pub mod accesses;
pub mod arithmetic;
pub mod bounds;
pub mod chains;
pub mod checks;
pub mod construction;
pub mod counting;
pub mod effects;
pub mod equality;
pub mod facts;
pub mod flow;
pub mod layout;
pub mod live;
pub mod overflow;
pub mod paths;
pub mod pinning;
pub mod place;
pub mod ranges;
pub mod slots;
pub mod stack;
pub mod steps;
pub mod structs;
pub mod value;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::OnceLock,
};

use crate::{
    Compiler,
    ast::{Kind, NodeId, Tree},
};

/// What is worked out once for a program.
pub struct Index {
    /// What each node does by itself, in node order.
    steps: Vec<steps::Step>,
    places: Vec<place::Place>,
    /// The types of the storage pointers that assembly aims.
    forged: HashSet<String>,
    /// What lies behind the storage pointers whose slots assembly gets to know.
    disclosed: Vec<place::Place>,
    effects: Vec<OnceLock<Box<effects::Effects>>>,
    summaries: HashMap<NodeId, OnceLock<effects::Effects>>,
    pins: HashMap<NodeId, OnceLock<Option<pinning::Pin>>>,
    fixed: HashMap<NodeId, OnceLock<Option<construction::Fixed>>>,
    /// The deployable contracts that delegate.
    proxies: OnceLock<Vec<NodeId>>,
    live: OnceLock<BTreeSet<NodeId>>,
    ranges: OnceLock<ranges::Ranges>,
}

impl Index {
    pub fn new(tree: &Tree, compiler: &Compiler) -> Self {
        fn cells<T>(tree: &Tree, kinds: &[Kind]) -> HashMap<NodeId, OnceLock<T>> {
            kinds.iter().flat_map(|&k| tree.of_kind(k)).map(|n| (n.id, OnceLock::new())).collect()
        }
        let forged = slots::forged_pointer_types(tree);
        let (steps, places) = steps::collect(tree, compiler, &forged);
        Self {
            steps,
            places,
            forged,
            disclosed: slots::disclosed_places(tree),
            effects: tree.nodes().map(|_| OnceLock::new()).collect(),
            summaries: cells(tree, &[Kind::Function, Kind::Modifier]),
            pins: cells(tree, &[Kind::Contract]),
            fixed: cells(tree, &[Kind::Variable]),
            proxies: OnceLock::new(),
            live: OnceLock::new(),
            ranges: OnceLock::new(),
        }
    }
}
