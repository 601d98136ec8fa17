//! What each node does by itself, apart from its operands and the functions that it calls.

use std::collections::{HashMap, HashSet};

use super::{
    bounds::constant,
    effects::Mark::{self, *},
    place::Place,
};
use crate::{
    Compiler,
    ast::{Assembly, Flavor, Kind, Location, Mutability, Node, NodeId, Role, Tree, Type},
};

pub struct Step {
    pub node: NodeId,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    /// The number is a position in the index's places.
    Read(usize),
    /// Also gives the expression that is written.
    Write(usize, NodeId),
    /// Assigns or declares a local, or assigns an immutable.
    Assign(NodeId),
    /// Calls the function or modifier that this node names, or takes its address.
    Call(NodeId),
    /// A modifier's `_`.
    RunBody,
    Mark(Mark),
}

/// What code that cannot be seen may do.
pub const ANYTHING: &[Mark] = &[ReadsAny, WritesAny, Calls, Outside, Logs, Reverts];

pub fn collect(
    tree: &Tree,
    compiler: &Compiler,
    forged: &HashSet<String>,
) -> (Vec<Step>, Vec<Place>) {
    let mut collector = Collector {
        checks_overflow: compiler.since(8, 0),
        forged: forged.clone(),
        overflowing: overflowing_constants(tree),
        ..Collector::default()
    };
    for node in tree.nodes() {
        collector.at = node.id;
        collector.visit(node);
    }
    (collector.steps, collector.places)
}

/// The operator of integer arithmetic that can overflow at run time, whether checked or not.
pub fn overflowing_operator<'p>(node: Node<'p>) -> Option<&'p str> {
    let operator = match node.kind() {
        Kind::Binary => node.name(),
        Kind::Unary if node.name() == "-" => "-",
        Kind::Unary | Kind::Assignment => node.update()?.operator,
        _ => return None,
    };
    match (node.ty(), operator) {
        (Type::Uint(_) | Type::Int(_), "+" | "-" | "*" | "**") | (Type::Int(_), "/") => {
            Some(operator)
        }
        _ => None,
    }
}

/// The uses of constants whose arithmetic may not fit. A constant is worked out where it is used,
/// so it fails there, or wraps in `unchecked`.
fn overflowing_constants(tree: &Tree) -> HashSet<NodeId> {
    let is_constant =
        |node: &Node| node.is(Kind::Variable) && node.mutability() == Mutability::Constant;
    let overflows = |node: Node| overflowing_operator(node).is_some() && constant(node).is_none();
    let constants = tree.of_kind(Kind::Variable).filter(is_constant);
    let mut pending: Vec<_> = constants.filter(|c| c.subtree().any(overflows)).collect();
    let mut uses = HashSet::new();
    while let Some(next) = pending.pop() {
        for name in next.references().filter(|name| uses.insert(name.id)) {
            pending.extend(name.ancestors().find(is_constant));
        }
    }
    uses
}

#[derive(Default)]
struct Collector {
    checks_overflow: bool,
    forged: HashSet<String>,
    overflowing: HashSet<NodeId>,
    at: NodeId,
    steps: Vec<Step>,
    places: Vec<Place>,
    numbers: HashMap<Place, usize>,
}

impl Collector {
    fn add(&mut self, action: Action) {
        self.steps.push(Step { node: self.at, action });
    }

    fn mark(&mut self, marks: &[Mark]) {
        marks.iter().for_each(|&mark| self.add(Action::Mark(mark)));
    }

    /// Numbers a place. A pointer that assembly aimed also leaves the mark `anywhere`.
    fn number(&mut self, place: Place, anywhere: Mark) -> usize {
        if place.pointer_type().is_some_and(|ty| self.forged.contains(ty)) {
            self.mark(&[anywhere]);
        }
        *self.numbers.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            self.places.len() - 1
        })
    }

    fn read(&mut self, place: Place) {
        let number = self.number(place, ReadsAny);
        self.add(Action::Read(number));
    }

    fn write(&mut self, target: Node) {
        let target = target.bare();
        if target.is(Kind::Tuple) {
            target.children().for_each(|part| self.write(part));
        } else if let Some(local) = target.variable().filter(|v| v.is_local()) {
            self.add(Action::Assign(local.id));
        } else if !self.write_storage(target.measured().unwrap_or(target)) {
            let immutable = target.variable();
            self.add(immutable.map_or(Action::Mark(WritesMemory), |v| Action::Assign(v.id)));
        }
    }

    fn write_storage(&mut self, target: Node) -> bool {
        let Some(place) = Place::of(target) else { return false };
        let number = self.number(place, WritesAny);
        self.add(Action::Write(number, target.id));
        true
    }

    fn visit(&mut self, node: Node) {
        if is_loaded(node)
            && let Some(place) = Place::of(node)
        {
            self.read(place);
        }
        // The call is the step, not the name in it: the arguments run first.
        let is_callee =
            node.role() == Role::Inner && node.parent().is_some_and(|p| p.is(Kind::Call));
        let name =
            if node.is(Kind::Call) { node.inner() } else { Some(node).filter(|_| !is_callee) };
        if let Some(name) = name
            && name.target().is_some_and(|t| matches!(t.kind(), Kind::Function | Kind::Modifier))
            && !matches!(name.ty().function_kind(), "external" | "declaration")
        {
            self.add(Action::Call(name.id));
        }
        let may_overflow =
            overflowing_operator(node).is_some() || self.overflowing.contains(&node.id);
        if self.checks_overflow && may_overflow && !node.in_unchecked() {
            self.mark(&[Overflows]);
        }
        match node.kind() {
            Kind::Variable if node.is_local() => self.add(Action::Assign(node.id)),
            Kind::Placeholder => self.add(Action::RunBody),
            Kind::Return => self.mark(&[Returns]),
            Kind::Slice => self.mark(&[Reverts]),
            Kind::Assignment | Kind::Unary | Kind::Binary => {
                if let Some(update) = node.update() {
                    self.write(update.target);
                }
                let right = node.child(Role::Right).map(Node::ty);
                if node.name().starts_with(['/', '%']) && !matches!(right, Some(Type::Number(_))) {
                    self.mark(&[DividesByZero]);
                }
                // Before 0.7 an amount may be signed, and a negative one fails.
                if matches!((node.name().get(..2), right), (Some("<<" | ">>"), Some(Type::Int(_))))
                {
                    self.mark(&[Reverts]);
                }
            }
            Kind::Index => self.index(node),
            Kind::Member => self.member(node),
            Kind::Call => self.call(node),
            Kind::Assembly => node.assembly().into_iter().for_each(|block| self.assembly(block)),
            _ => {}
        }
    }

    fn index(&mut self, node: Node) {
        let Some(base) = node.inner() else { return };
        if !matches!(base.ty(), Type::Mapping | Type::Name) {
            self.mark(&[OutOfBounds]);
        }
        if let Some(array) = Place::of(base).filter(|_| base.ty().is_dynamic()) {
            self.read(array.length());
        }
    }

    fn member(&mut self, node: Node) {
        let Some(base) = node.inner().map(Node::bare) else { return };
        match (base.ty(), node.name()) {
            _ if base.is_builtin("msg") => self.mark(&[Message]),
            (Type::Address, "balance" | "code" | "codehash") => self.mark(&[Outside]),
            _ => {}
        }
    }

    fn call(&mut self, node: Node) {
        let Some(callee) = node.inner().map(Node::bare) else { return };
        let read_only = matches!(callee.ty(), Type::Function { read_only: true, .. });
        match node.call_kind() {
            "" if node.flavor() == Flavor::Conversion && *node.ty() == Type::Enum => {
                self.mark(&[Reverts]);
            }
            "internal" if !node.calls_pointer() => {}
            "internal" => {
                self.mark(ANYTHING);
                self.mark(&[Halts, WritesMemory, RawMemory, Message, Unrepeatable]);
            }
            "external" | "barestaticcall" if read_only => self.mark(&[ReadsAny, Outside, Reverts]),
            "baredelegatecall" | "barecallcode" => {
                self.mark(ANYTHING);
                self.mark(&[Message]);
                if !node
                    .subtree()
                    .any(|n| n.name() == "delegatecall" && n.inner().is_some_and(Node::is_this))
                {
                    self.mark(&[Delegates]);
                }
            }
            "require" | "assert" | "revert" | "error" | "abidecode" | "objectcreation"
            | "addmod" | "mulmod" => self.mark(&[Reverts]),
            "event" | "log0" | "log1" | "log2" | "log3" | "log4" => self.mark(&[Logs]),
            "selfdestruct" => self.mark(&[Halts, Calls]),
            "gasleft" if is_forwarded_gas(node) => self.mark(&[Unrepeatable]),
            "gasleft" => self.mark(&[Unrepeatable, GasLeft]),
            kind @ ("arraypush" | "bytearraypush" | "arraypop") => {
                if let Some(array) = callee.inner() {
                    self.write_storage(array);
                }
                if kind == "arraypop" {
                    self.mark(&[Reverts]);
                }
            }
            "" | "keccak256" | "sha3" | "sha256" | "ripemd160" | "ecrecover" | "blockhash"
            | "blobhash" | "metatype" | "wrap" | "unwrap" | "bytesconcat" | "stringconcat"
            | "setgas" | "setvalue" => {}
            kind if kind.starts_with("abiencode") => {}
            _ => self.mark(ANYTHING),
        }
    }

    fn assembly(&mut self, block: &Assembly) {
        block.assigned().for_each(|variable| self.add(Action::Assign(variable)));
        for (at, word) in block.words.iter().enumerate().filter(|(_, w)| w.variable.is_none()) {
            let near = |offset: isize| {
                at.checked_add_signed(offset).and_then(|at| block.words.get(at)).map(|w| &*w.text)
            };
            match &*word.text {
                "sload" | "tload" => self.mark(&[ReadsAny]),
                "sstore" | "tstore" => self.mark(&[WritesAny, RawStorage]),
                "staticcall" => self.mark(&[ReadsAny, Outside, WritesMemory, RawMemory]),
                opcode @ ("call" | "create" | "create2" | "delegatecall" | "callcode") => {
                    self.mark(ANYTHING);
                    self.mark(&[WritesMemory, RawMemory]);
                    if matches!(opcode, "delegatecall" | "callcode") {
                        self.mark(&[Delegates, Message]);
                    } else if opcode != "call" {
                        self.mark(&[DeploysRaw]);
                    }
                }
                "return" | "stop" | "selfdestruct" | "jump" | "jumpi" => self.mark(&[Halts]),
                "revert" | "invalid" => self.mark(&[Reverts]),
                "log0" | "log1" | "log2" | "log3" | "log4" => self.mark(&[Logs]),
                "mstore" | "mstore8" | "mcopy" | "codecopy" => {
                    self.mark(&[WritesMemory, RawMemory])
                }
                "calldatacopy" => self.mark(&[WritesMemory, RawMemory, Message]),
                "returndatacopy" => self.mark(&[WritesMemory, RawMemory, Reverts, Unrepeatable]),
                "extcodecopy" => self.mark(&[Outside, WritesMemory, RawMemory]),
                "balance" | "selfbalance" | "extcodesize" | "extcodehash" => self.mark(&[Outside]),
                "caller" | "callvalue" | "calldataload" | "calldatasize" => self.mark(&[Message]),
                "mload" | "keccak256" | "msize" | "returndatasize" => self.mark(&[Unrepeatable]),
                "gas" => {
                    let passed_to = if near(-2) == Some("sub") { near(-4) } else { near(-2) };
                    self.mark(&[Unrepeatable]);
                    if !passed_to.is_some_and(|opcode| opcode.contains("call")) {
                        self.mark(&[GasLeft]);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether a place, if this is one, has its contents loaded, as against being pointed at,
/// overwritten, or narrowed by a further access.
fn is_loaded(node: Node) -> bool {
    if !matches!(
        node.kind(),
        Kind::Identifier | Kind::Member | Kind::Index | Kind::Call | Kind::Conditional
    ) || node.updated_by().is_some_and(|update| !update.reads_target())
    {
        return false;
    }
    if !node.ty().is_in(Location::Storage) {
        return true;
    }
    let narrowed = node.accessed_by().is_some_and(|access| access.ty().function_kind().is_empty());
    let pointed_at =
        node.wrapped().parent().and_then(Node::declared).is_some_and(Node::is_storage_pointer);
    !narrowed && !pointed_at
}

/// Whether `gasleft()` only says how much gas a call gets.
fn is_forwarded_gas(node: Node) -> bool {
    let around =
        node.ancestors().take_while(|outer| matches!(outer.kind(), Kind::Binary | Kind::Tuple));
    let limit = around.last().unwrap_or(node);
    is_gas_option(limit) || limit.parent().is_some_and(|call| call.call_kind() == "setgas")
}

/// Whether it is the `x` of `{gas: x}`.
pub fn is_gas_option(option: Node) -> bool {
    option.parent().filter(|call| call.is(Kind::CallOptions)).is_some_and(|call| {
        let before = call.file().code(call.span().start..option.span().start);
        before.map(|token| token.text).collect::<Vec<_>>().ends_with(&["gas", ":"])
    })
}
