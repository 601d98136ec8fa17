use crate::{
    Program,
    analysis::{
        layout::{slots, storage_of},
        place::Place,
        value::same,
    },
    ast::{Kind, Node, Update},
    finding::Draft,
    rewrite::{
        names::listed,
        patch::Patch,
        respell::{line_break, with_operator},
    },
};

rule! {
    /// Values in one slot are written one after the other, with a check in between.
    ///
    /// ```diff
    /// -totals.shares += shares;
    /// -totals.assets += assets;
    /// +uint128 newShares = totals.shares + shares;
    /// +uint128 newAssets = totals.assets + assets;
    /// +totals.shares = newShares;
    /// +totals.assets = newAssets;
    /// ```
    ///
    /// The optimizer makes one store of writes that no branch parts. The values are still worked out in
    /// their old order, so the first revert stays first.
    "split-store", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let blocks =
        program.live_nodes().filter(|node| program.compiler.optimizer && node.is(Kind::Block));
    let mut drafts = Vec::new();
    for block in blocks {
        let statements = Vec::from_iter(block.children());
        let runs = statements.chunk_by(|a, b| {
            store(program, *a)
                .zip(store(program, *b))
                .is_some_and(|(a, b)| share_slot(a.target, b.target))
        });
        drafts.extend(runs.filter(|run| run.len() > 1).filter_map(|run| join(program, run)));
    }
    drafts
}

/// An update of a stored value, where only working out the new value can fail or have an effect.
fn store<'p>(program: &'p Program, statement: Node<'p>) -> Option<Update<'p>> {
    let update = statement.update().filter(|update| matches!(update.operator, "=" | "+" | "-"))?;
    let is_plain = update.target.ty().is_value()
        && Place::of(update.target).is_some()
        && update.node.children().all(|part| program.is_repeatable(part))
        && program.failures(update.target).is_empty();
    is_plain.then_some(update)
}

fn share_slot(a: Node, b: Node) -> bool {
    let (Some(first), Some(second)) = (a.target(), b.target()) else { return false };
    let neighbours = match first.parent().filter(|owner| owner.is(Kind::Struct)) {
        Some(structure) if a.inner().zip(b.inner()).is_some_and(|(a, b)| same(a, b)) => {
            slots(structure.children())
        }
        Some(_) => return false,
        None => slots(a.contract().into_iter().flat_map(storage_of)),
    };
    first != second && neighbours.iter().any(|slot| slot.contains(&first) && slot.contains(&second))
}

fn join<'p>(program: &'p Program, run: &[Node<'p>]) -> Option<Draft<'p>> {
    let updates =
        run.iter().map(|statement| store(program, *statement)).collect::<Option<Vec<_>>>()?;
    let reads_earlier = |(at, later): (usize, &Update<'p>)| {
        updates[..at].iter().any(|earlier| {
            let writes = program.effects(earlier.node);
            earlier.target.target() == later.target.target()
                || program.redirects(writes, later.target)
                || later.value.is_some_and(|value| program.disturbs(writes, value))
        })
    };
    let branches = |update: &Update| !program.effects(update.node).marks.failures().is_empty();
    if updates.iter().enumerate().any(reads_earlier) || !updates[1..].iter().any(branches) {
        return None;
    }
    let (mut patch, first) = (Patch::default(), run[0]);
    patch.take_stack(program, first, run.len())?;
    let (mut declarations, mut names) = (String::new(), Vec::new());
    for (statement, update) in run.iter().zip(&updates) {
        patch.reserve(*statement);
        patch.rely_on_text_of(*statement);
        if update.operator == "="
            && !branches(update)
            && !program.effects(update.node).reads_storage()
        {
            continue;
        }
        let local = patch
            .local(program, first, update.target, "new")
            .filter(|l| !names.contains(&l.name))?;
        let value = with_operator(*update, update.target.text(), |value| value.text().into());
        declarations += &format!("{} = {value};{}", local.declaration, line_break(first));
        patch.replace(update.node, format!("{} = {}", update.target.text(), local.name));
        names.push(local.name);
    }
    patch.insert(first, first.span().start, declarations);
    let names = listed(&Vec::from_iter(updates.iter().map(|update| update.target)));
    let message = format!("{names} share a slot, but each is stored on its own");
    Some(Draft::new(first, &names, message, patch))
}
