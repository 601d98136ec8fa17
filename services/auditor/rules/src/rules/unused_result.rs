use crate::{
    Program,
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// A local is worked out with a call or a storage lookup, and never used.
    ///
    /// ```diff
    /// -uint256 before = balanceOf(to);
    ///  _mint(to, amount);
    /// ```
    ///
    /// Not reported if working it out can revert, since that may be its purpose.
    "unused-result", "4.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements = program.live_nodes().filter(|node| node.is_listed());
    statements.filter_map(|statement| drop_unused(program, statement)).collect()
}

fn drop_unused<'p>(program: &'p Program, statement: Node<'p>) -> Option<Draft<'p>> {
    let local = statement.declared().filter(|local| local.references().next().is_none())?;
    let value = statement.child(Role::Value)?;
    // The optimizer drops straight-line code by itself.
    let branches =
        |node: Node| node.is_loop() || matches!(node.kind(), Kind::If | Kind::Conditional);
    let mut callees = value.subtree().filter_map(Node::callee);
    let costs = if program.compiler.optimizer {
        callees.any(|callee| callee.subtree().any(branches))
    } else {
        callees.next().is_some() || program.effects(value).reads_storage()
    };
    if !costs || !program.effects(value).is_inert() || !program.failures(value).is_empty() {
        return None;
    }
    let mut patch = Patch::default();
    patch.remove(statement);
    Some(Draft::new(local, local.name(), format!("`{}` is never used", local.name()), patch))
}
