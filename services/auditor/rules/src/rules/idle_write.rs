use gaswise_schemas::report::Consent;

use super::mirrored_variable::drop_mirror;
use crate::{
    Program,
    analysis::{facts::Relation, value::key},
    ast::{Node, Type},
    finding::Draft,
    rewrite::{localize::stored_target, patch::Patch},
};

rule! {
    /// A write gives storage the value that it already has.
    ///
    /// ```diff
    ///  uint256 saved = fee;
    ///  _move(from, to, amount);
    /// -fee = saved;
    /// ```
    ///
    /// Nothing since the value was read or checked may write it, an outgoing call included. Also covers a copy
    /// between two variables that are [always equal](#mirrored-variable) and must both stay; that needs `layout`.
    "idle-write", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements = program.live_nodes().filter(|node| node.is_listed());
    let mut drafts: Vec<_> = statements.filter_map(|one| drop_restore(program, one)).collect();
    for equality in program.equalities() {
        if drop_mirror(program, &equality).is_some() {
            continue;
        }
        for &statement in &equality.idle {
            let mut patch = Patch::default();
            patch.remove(statement);
            if patch.declare_equal(&equality).is_some() {
                let [a, b] = equality.variables.map(Node::name);
                let message =
                    format!("this write changes nothing, since `{a}` always equals `{b}`");
                let draft = Draft::new(statement, statement.text(), message, patch);
                drafts.push(draft.needing(Consent::Layout));
            }
        }
    }
    drafts
}

fn drop_restore<'p>(program: &'p Program, statement: Node<'p>) -> Option<Draft<'p>> {
    let (update, target) = (statement.update()?, stored_target(statement)?);
    let value = update.value.filter(|_| update.operator == "=")?.bare();
    let fits = value.type_name() == target.type_name() || matches!(value.ty(), Type::Number(_));
    if !fits || ![target, value].iter().all(|part| program.is_free_to_move(*part)) {
        return None;
    }
    let (ours, theirs) = (key(target)?, key(value)?);
    if ours != theirs && !program.facts_at(update.node).state(&ours, Relation::Equal, &theirs) {
        return None;
    }
    let mut patch = Patch::default();
    patch.remove(statement);
    patch.rely_on_storage_of(target);
    let message = format!("`{}` already holds `{}` here", target.excerpt(), value.excerpt());
    Some(Draft::new(statement, statement.text(), message, patch))
}
