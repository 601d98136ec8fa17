//! Expressions over 256-bit words. Each is built once and in a normal form, so that two programs
//! which compute a value in different ways mostly end with the same [`Term`].

mod bits;
mod bytes;
mod compare;
mod fold;
mod operations;
mod range;
mod sum;

use std::{collections::BTreeMap, rc::Rc};

use alloy_primitives::{U256, map::HashMap};
pub use fold::fold;
pub use range::{Range, of as range_of, wraps};
pub use sum::Linear;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

/// It makes a limit on work a limit on memory too.
const NEW_TERM_WORK: u64 = 24;

pub const ZERO: Term = Term(0);
pub const ONE: Term = Term(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Constant(U256),
    Sum(Rc<Linear>),
    /// From the lowest bit up, 256 in all.
    Concat(Rc<[Piece]>),
    Apply(Op, Rc<[Term]>),
    /// A function of its arguments of which only the range is known.
    Opaque(Symbol, Rc<[Term]>, Range),
}

/// Some bits of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub source: Term,
    pub from: usize,
    pub width: usize,
}

/// Operands are in the EVM's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Mul,
    /// Whether the product does not overflow.
    Fits,
    Div,
    Sdiv,
    Mod,
    Smod,
    AddMod,
    MulMod,
    Exp,
    SignExtend,
    And,
    Or,
    Xor,
    Byte,
    Shl,
    Shr,
    Sar,
    Lt,
    Slt,
    Eq,
    /// If, then, else.
    Ite,
    /// Of this many bytes, given as words. The last word is padded with zeros.
    Keccak(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Fresh(u32),
    /// It starts small, and grows by a little at most once for each branch that is taken.
    Counter(u32),
    /// What this opcode reads from outside the contract.
    Outside(u8),
    /// A field of storage for all keys, as it is in some epoch.
    Table(u32),
    /// A table, then keys.
    Select,
    /// A table, a value, then keys.
    Store,
    /// Bytes: their number, then their words. Zeros follow.
    Data,
    /// Bytes of memory: their number, then the writes that may lie in them.
    Slice,
    /// Calldata that starts with this selector.
    Calldata,
    /// Of bytes, at an offset.
    Word,
    /// Of bytes whose number is unknown, followed by a word if there is one.
    Hash,
    /// What a call gives back: of its callee, its data, and all else that it depends on.
    Answer,
    Success,
    Size,
}

pub struct Terms {
    nodes: Vec<(Node, Range)>,
    known: HashMap<Node, Term>,
    stems: HashMap<Term, (U256, usize, Term)>,
    /// The hashes that are constants, with their [`Op::Keccak`] arguments.
    preimages: BTreeMap<U256, (usize, Rc<[Term]>)>,
    variables: u32,
    /// How often a term was built or looked into.
    pub work: u64,
}

impl Term {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Terms {
    pub fn new() -> Self {
        let (nodes, known, stems, preimages) = Default::default();
        let mut terms = Self { nodes, known, stems, preimages, variables: 0, work: 0 };
        terms.constant(U256::ZERO);
        terms.constant(U256::ONE);
        terms
    }

    pub fn node(&self, term: Term) -> &Node {
        &self.nodes[term.index()].0
    }

    /// What holds on every path.
    pub fn range(&self, term: Term) -> Range {
        self.nodes[term.index()].1
    }

    pub fn value(&self, term: Term) -> Option<U256> {
        match self.node(term) {
            Node::Constant(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, if it is a constant that could be an offset in memory or code.
    pub fn small(&self, term: Term) -> Option<usize> {
        Some(u32::try_from(self.value(term)?).ok()? as usize)
    }

    pub fn is_boolean(&self, term: Term) -> bool {
        self.range(term).high <= U256::ONE
    }

    pub fn constant(&mut self, value: U256) -> Term {
        self.intern(Node::Constant(value))
    }

    pub fn number(&mut self, value: usize) -> Term {
        self.constant(U256::from(value))
    }

    pub fn opaque(&mut self, symbol: Symbol, arguments: &[Term], range: Range) -> Term {
        self.intern(Node::Opaque(symbol, arguments.into(), range))
    }

    pub fn fresh(&mut self, range: Range) -> Term {
        self.variables += 1;
        self.opaque(Symbol::Fresh(self.variables), &[], range)
    }

    /// No call has the gas for 2^40 branches, and each adds less than 2^16.
    pub fn counter(&mut self) -> Term {
        self.variables += 1;
        self.opaque(Symbol::Counter(self.variables), &[], Range::bits(56))
    }

    pub fn arguments_of(&self, term: Term, wanted: Symbol) -> Option<Rc<[Term]>> {
        match self.node(term) {
            Node::Opaque(symbol, arguments, _) if *symbol == wanted => Some(arguments.clone()),
            _ => None,
        }
    }

    pub fn operands_of(&self, term: Term, wanted: Op) -> Option<Rc<[Term]>> {
        match self.node(term) {
            Node::Apply(op, operands) if *op == wanted => Some(operands.clone()),
            _ => None,
        }
    }

    pub fn children(&self, term: Term) -> Vec<Term> {
        match self.node(term) {
            Node::Constant(_) => Vec::new(),
            Node::Sum(sum) => sum.parts.iter().map(|part| part.0).collect(),
            Node::Concat(pieces) => pieces.iter().map(|piece| piece.source).collect(),
            Node::Apply(_, terms) | Node::Opaque(_, terms, _) => terms.to_vec(),
        }
    }

    /// The roots and what lies below those terms that are `open`, children first.
    pub fn below(&self, roots: impl Iterator<Item = Term>, open: fn(&Node) -> bool) -> Vec<Term> {
        let (mut seen, mut waiting) = (std::collections::BTreeSet::new(), Vec::from_iter(roots));
        while let Some(term) = waiting.pop() {
            if seen.insert(term) && open(self.node(term)) {
                waiting.extend(self.children(term));
            }
        }
        seen.into_iter().collect()
    }

    /// A term's value, given its children's. Nothing, for a hash or an opaque term.
    pub fn evaluate(&self, term: Term, mut child: impl FnMut(Term) -> U256) -> Option<U256> {
        Some(match self.node(term) {
            Node::Constant(value) => *value,
            Node::Sum(sum) => {
                sum.parts.iter().fold(sum.constant, |all, part| all + child(part.0) * part.1)
            }
            Node::Concat(pieces) => pieces.iter().rev().fold(U256::ZERO, |all, piece| {
                all << piece.width | child(piece.source) >> piece.from & mask(piece.width)
            }),
            Node::Apply(Op::Keccak(_), _) | Node::Opaque(..) => return None,
            Node::Apply(op, operands) => {
                fold(*op, &Vec::from_iter(operands.iter().copied().map(child)))
            }
        })
    }

    fn intern(&mut self, node: Node) -> Term {
        self.work += 1;
        if let Some(&term) = self.known.get(&node) {
            return term;
        }
        self.work += NEW_TERM_WORK;
        let range = range::of(&node, &mut |child| self.range(child));
        let term = match range.single() {
            Some(value) if !matches!(node, Node::Constant(_)) => self.constant(value),
            _ => {
                self.nodes.push((node.clone(), range));
                Term(self.nodes.len() as u32 - 1)
            }
        };
        self.known.insert(node, term);
        term
    }
}

/// The number whose lowest `bits` bits are set.
pub fn mask(bits: usize) -> U256 {
    U256::MAX >> (256 - bits)
}

/// The number that is left of a word when it is read as signed and its sign is dropped.
pub fn magnitude(value: U256) -> U256 {
    if value.bit(255) { value.wrapping_neg() } else { value }
}
