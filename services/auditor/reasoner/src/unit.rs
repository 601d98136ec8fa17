//! What the caller tells the stages about one compilation.

use gaswise_solidity::{
    Settings, Version,
    ast::{Node, Tree},
};
use gaswise_workload::Profile;

pub struct Unit<'a> {
    pub tree: &'a Tree,
    pub version: &'a Version,
    pub settings: &'a Settings,
    /// Of the workload. Its lines name files as the tree does.
    pub profile: Option<&'a Profile>,
    /// Asked of each contract, and of each declaration at file level.
    pub access: &'a dyn Fn(Node) -> Access,
    /// Whether a contract's storage may never move.
    pub is_pinned: &'a dyn Fn(Node) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Editable,
    /// Shown only where editable code uses it, or is used by it.
    ReadOnly,
    /// Never sent to a model.
    Hidden,
}
