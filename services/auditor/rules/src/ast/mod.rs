//! A typed view of solc's JSON AST, the same from 0.5 on.
//!
//! Nodes lie in one array in source order, each followed by its descendants.

mod assembly;
mod file;
mod node;
mod read;
mod shape;
mod types;

use std::{collections::HashMap, ops::Range};

pub use assembly::{Assembly, Word};
pub use file::File;
pub use node::Node;
pub use shape::Update;
pub use types::{Location, Type};

/// Deeper than solc's own parser goes on all but generated code.
pub const MAX_DEPTH: usize = 400;

/// A node's position in the tree's array.
pub type Id = usize;

#[derive(Default)]
pub struct Tree {
    files: Vec<File>,
    nodes: Vec<Data>,
    by_kind: HashMap<Kind, Vec<Id>>,
    /// For each declaration, the nodes that name it, assembly blocks among them.
    references: HashMap<Id, Vec<Id>>,
    /// For each contract, itself and its bases, most derived first.
    linearizations: HashMap<Id, Vec<Id>>,
    assemblies: HashMap<Id, Assembly>,
}

struct Data {
    kind: Kind,
    role: Role,
    flavor: Flavor,
    parent: Option<Id>,
    /// One past the last descendant.
    end: Id,
    file: usize,
    span: Range<usize>,
    /// A name, member name or operator.
    name: Box<str>,
    ty: Type,
    type_string: Box<str>,
    target: Option<Id>,
    visibility: Visibility,
    mutability: Mutability,
    /// `virtual` on a function, or abstract (by keyword or not) on a contract.
    open: bool,
    /// The compiler can work the expression out with no state.
    compile_time: bool,
    /// A tuple with a gap, an inline array, or a call with named arguments.
    irregular: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Contract,
    Inheritance,
    Struct,
    Enum,
    ValueType,
    Event,
    Error,
    Function,
    Modifier,
    Invocation,
    Variable,
    TypeName,
    Block,
    Unchecked,
    Placeholder,
    If,
    For,
    While,
    DoWhile,
    Try,
    Continue,
    Break,
    Return,
    Emit,
    Revert,
    Declaration,
    ExpressionStatement,
    Assembly,
    Assignment,
    Binary,
    Unary,
    Conditional,
    Call,
    CallOptions,
    New,
    Member,
    Index,
    Slice,
    Identifier,
    Literal,
    Tuple,
    TypeExpression,
    Other,
}

/// What a node is to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Member,
    Parameter,
    Result,
    Modifier,
    Type,
    Body,
    Statement,
    Condition,
    Then,
    Else,
    Init,
    Step,
    Declared,
    /// A variable's initial value.
    Value,
    /// The one operand, the callee, or what is indexed or has a member taken.
    Inner,
    Left,
    Right,
    Index,
    Argument,
    Other,
}

/// The sort of contract, function or call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Plain,
    Interface,
    Library,
    Constructor,
    Conversion,
    StructLiteral,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Private,
    Internal,
    Public,
    External,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutability {
    Mutable,
    Constant,
    Immutable,
    Transient,
    /// A `view` or `pure` function.
    ReadOnly,
}

impl Tree {
    pub fn node(&self, id: Id) -> Node<'_> {
        Node::new(self, id)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (0..self.nodes.len()).map(|id| self.node(id))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = Node<'_>> {
        self.by_kind.get(&kind).into_iter().flatten().map(|&id| self.node(id))
    }
}
