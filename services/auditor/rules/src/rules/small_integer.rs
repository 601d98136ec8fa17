use crate::{
    Program, Rewrite,
    analysis::counting::{CountingLoop, counting_loop},
    ast::{Flavor, Kind, Node, Role, Type},
    finding::Draft,
    rewrite::{
        names::listed,
        patch::{Claim, Patch},
    },
};

rule! {
    /// A local counter is narrower than a word, so every step masks it and checks its range.
    ///
    /// ```diff
    ///  require(names.length <= 50);
    /// -for (uint8 i; i < names.length; ++i) {
    /// +for (uint256 i; i < names.length; ++i) {
    /// ```
    ///
    /// Rewritten only if it is known never to leave its range, and no use depends on its width. A loop's
    /// counter that could reach its limit is reported with no rewrite.
    "small-integer", "3.2"
}

const WORD: Type = Type::Uint(256);

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.live_callables())
        .filter_map(|callable| {
            let locals: Vec<_> =
                callable.subtree().filter(|node| can_widen(program, *node)).collect();
            let mut patch = Patch::default();
            for local in &locals {
                patch.replace(local.child(Role::Type)?, "uint256");
                patch.claim(Claim::Node(local.id));
                for name in local.references() {
                    if let Some(cast) =
                        name.parent().filter(|p| p.converted().is_some() && *p.ty() == WORD)
                    {
                        patch.replace(cast, name.text());
                    }
                    patch.rely_on(Claim::Node(name.statement()?.id));
                }
            }
            let message = format!("{} can be `uint256`, which needs no masking", listed(&locals));
            match locals.first() {
                Some(first) => Some(Draft::new(*first, "", message, patch)),
                None => callable.subtree().find_map(|node| unbounded_counter(program, node)),
            }
        })
        .collect()
}

/// A narrow counter of a loop over a range of whole words.
fn unbounded_counter<'p>(program: &'p Program, of: Node<'p>) -> Option<Draft<'p>> {
    let CountingLoop { counter, limit } = counting_loop(of).filter(|_| of.is_loop())?;
    let max = counter.ty().max().filter(|_| *counter.ty() != WORD && *limit.ty() == WORD)?;
    program.checked_operations(of).find(|step| {
        step.update().is_some_and(|u| u.target.variable() == Some(counter))
            && !program.cannot_overflow(*step)
    })?;
    let message = format!(
        "`{}` is masked and checked on every trip, which a `uint256` is not",
        counter.name()
    );
    let reason = format!("a wider counter would no longer revert past {max} trips");
    Some(Draft::without_edits(counter, "", message, Rewrite::None { reason }))
}

pub fn can_widen<'p>(program: &'p Program, local: Node<'p>) -> bool {
    let steps =
        || local.references().filter_map(Node::updated_by).filter(|update| update.reads_target());
    local.role() == Role::Declared
        && matches!(local.ty(), Type::Uint(bits) if *bits < 256)
        && steps().next().is_some()
        && steps()
            .all(|step| step.node.as_statement().is_some() && program.cannot_overflow(step.node))
        && local.references().all(|name| match name.updated_by() {
            Some(update) => update.node.as_statement().is_some(),
            None => !name.is(Kind::Assembly) && ignores_width(name.wrapped()),
        })
}

/// Whether this use gives the same, and still compiles, when the value is a whole word.
fn ignores_width(value: Node) -> bool {
    let Some(user) = value.parent() else { return false };
    let is_word = |node: Option<Node>| node.is_some_and(|node| *node.ty() == WORD);
    let result = |at: usize| value.callable().and_then(|f| f.all(Role::Result).nth(at));
    match user.kind() {
        Kind::Index => user.inner().is_some_and(|base| {
            *base.ty() != Type::Mapping || base.type_name().starts_with("mapping(uint256")
        }),
        Kind::Binary if *user.ty() == Type::Bool => {
            user.children().all(|side| matches!(side.ty(), Type::Uint(_) | Type::Number(Some(_))))
        }
        Kind::Binary if matches!(user.name(), "<<" | ">>" | "**") => {
            value.role() == Role::Right && is_word(user.child(Role::Left))
        }
        Kind::Binary | Kind::Assignment => *user.ty() == WORD,
        Kind::Declaration => is_word(user.declared()),
        Kind::Return => is_word(result(0)),
        Kind::Tuple => {
            user.parent().is_some_and(|p| p.is(Kind::Return))
                && is_word(result(value.preceding().count()))
        }
        Kind::Call if user.flavor() == Flavor::Conversion => user.ty().max().is_some(),
        Kind::Call => {
            user.call_kind() == "objectcreation" || {
                let bindings = user.bindings().unwrap_or_default();
                bindings
                    .iter()
                    .any(|(argument, parameter)| *argument == value && *parameter.ty() == WORD)
            }
        }
        _ => false,
    }
}
