//! What depends on the shape of a struct.

use super::live::is_named_elsewhere;
use crate::{
    Program,
    ast::{Kind, Node, NodeId, Role},
};

impl Program {
    /// The state variables that hold a struct, however deep. None if its shape shows anywhere but
    /// in their getters: in the ABI, in `abi.encode`, to assembly or to other compilations.
    pub(crate) fn holders(&self, structure: Node) -> Option<Vec<Node<'_>>> {
        let mut structs = vec![structure.id];
        let holds = |node: Node, structs: &[NodeId]| {
            node.subtree().any(|part| {
                part.is(Kind::TypeName) && part.target().is_some_and(|t| structs.contains(&t.id))
            })
        };
        while let Some(outer) = self
            .tree
            .of_kind(Kind::Struct)
            .find(|s| !structs.contains(&s.id) && holds(*s, &structs))
        {
            structs.push(outer.id);
        }
        let typed: Vec<_> = (self.tree.of_kind(Kind::Variable))
            .filter(|variable| variable.child(Role::Type).is_some_and(|ty| holds(ty, &structs)))
            .collect();
        let shows = |variable: &Node| {
            let owner = variable
                .parent()
                .filter(|_| matches!(variable.role(), Role::Parameter | Role::Result));
            owner.is_some_and(|owner| {
                owner.is_exposed() || matches!(owner.kind(), Kind::Event | Kind::Error)
            }) || variable.references().any(|name| name.is(Kind::Assembly))
        };
        let names: Vec<_> = structs.iter().map(|&id| self.tree.node(id).name()).collect();
        let mentions = |node: Node| {
            let ty = node.type_name();
            ty.contains("struct ")
                && ty.split([' ', '.', '[', ']', ',', '(', ')']).any(|word| names.contains(&word))
        };
        let mut coded = (self.tree.of_kind(Kind::Call))
            .filter(|call| call.call_kind().starts_with("abi") || call.call_kind() == "external");
        let is_private = !is_named_elsewhere(structure)
            && !typed.iter().any(shows)
            && !coded.any(|call| mentions(call) || call.all(Role::Argument).any(mentions));
        is_private.then(|| typed.into_iter().filter(|variable| variable.is_stored()).collect())
    }

    /// Whether a struct literal's arguments, which run in the order of the fields, may run in any.
    pub(crate) fn has_free_order<'p>(&'p self, literal: Node<'p>) -> bool {
        let arguments = literal.arguments();
        let commute = |a: Node<'p>, b: Node<'p>| {
            let (ours, theirs) = (self.effects(a), self.effects(b));
            (ours.is_inert() || theirs.is_inert())
                && !self.disturbs(ours, b)
                && !self.disturbs(theirs, a)
                && self.failures(a).commute_with(self.failures(b))
        };
        arguments.iter().enumerate().all(|(at, a)| arguments[..at].iter().all(|b| commute(*a, *b)))
    }
}
