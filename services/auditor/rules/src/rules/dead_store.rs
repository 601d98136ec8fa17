use crate::{
    Program,
    analysis::{effects::Mark, flow::jumps_out, place::Place, value::same},
    ast::Node,
    finding::Draft,
    rewrite::{localize::stored_target, patch::Patch, reuse::is_optimised_away},
};

rule! {
    /// A write to storage is overwritten before anything can read it.
    ///
    /// ```diff
    /// -status[id] = Status.Pending;
    ///  emit Accepted(id);
    ///  status[id] = Status.Open;
    /// ```
    ///
    /// An external call in between counts as a read, since the callee can call back.
    "dead-store", "4.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let statements =
        program.live_nodes().chain(program.constructor_nodes()).filter(|node| node.is_listed());
    statements.filter_map(|statement| drop_store(program, statement)).collect()
}

fn drop_store<'p>(program: &'p Program, statement: Node<'p>) -> Option<Draft<'p>> {
    let target = stored_target(statement)?;
    let place = Place::of(target)?;
    let idle = statement.update()?.node.children().all(|part| program.effects(part).is_inert());
    for later in statement.following().take_while(|_| idle && program.is_repeatable(target)) {
        let effects = program.effects(later);
        if program.may_read(effects, &place)
            || effects.marks.any(&[Mark::Halts, Mark::Calls])
            || jumps_out(later)
            || program.redirects(effects, target)
        {
            return None;
        }
        if let Some(again) = stored_target(later).filter(|again| same(*again, target)) {
            if !program.failures(statement).is_empty()
                || program.redirects(program.effects(statement), target)
                || is_optimised_away(program, statement, again)
            {
                return None;
            }
            let mut patch = Patch::default();
            patch.remove(statement);
            let message =
                format!("`{}` is written again before anything reads it", target.excerpt());
            return Some(Draft::new(statement, statement.text(), message, patch));
        }
    }
    None
}
