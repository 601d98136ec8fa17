use crate::{
    Program,
    analysis::{counting::counting_loop, effects::Mark},
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// A loop goes on after it has its answer.
    ///
    /// ```diff
    ///  for (uint256 i; i < members.length; ++i) {
    ///      if (members[i] == account) {
    ///          found = true;
    /// +        break;
    ///      }
    ///  }
    /// ```
    ///
    /// Only if the remaining trips could neither change anything nor revert.
    "finished-search", "2.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    program
        .live_nodes()
        .filter(|node| node.is_loop())
        .filter_map(|of| stop_early(program, of))
        .collect()
}

fn stop_early<'p>(program: &'p Program, of: Node<'p>) -> Option<Draft<'p>> {
    let (counting, effects) = (counting_loop(of)?, program.effects(of));
    let mut outer = (effects.assigns.iter().map(|&id| program.tree.node(id)))
        .filter(|variable| *variable != counting.counter && !of.contains(*variable));
    let flag = outer.next().filter(|flag| *flag.ty() == Type::Bool && outer.next().is_none())?;
    let counter_is_left = counting.counter.role() == Role::Declared
        && counting.counter.references().all(|name| of.contains(name))
        && (of.contains(counting.counter) || counting.counter.repeated_by() == of.repeated_by());
    if !counter_is_left
        || effects.changes_state()
        || effects.marks.any(&[Mark::WritesMemory, Mark::Unrepeatable, Mark::Returns])
        || of.subtree().any(|node| node.is(Kind::Break))
        || program.disturbs(effects, counting.limit)
    {
        return None;
    }
    let (mut patch, mut answers) = (Patch::default(), Vec::new());
    for name in flag.references().filter(|name| of.contains(*name)) {
        let update =
            name.updated_by().filter(|update| update.operator == "=" && update.target == name)?;
        let statement = update.node.as_statement().filter(|s| s.repeated_by() == Some(of))?;
        let is_last = statement.is_listed() && statement.following().next().is_none();
        let branch = if is_last { statement.parent()? } else { statement };
        matches!(branch.role(), Role::Then | Role::Else)
            .then(|| patch.append(branch, &["break;"]))?;
        answers.push(update.value.filter(|value| value.is(Kind::Literal))?);
    }
    let answer = *answers.first()?;
    if answers.iter().any(|other| other.text() != answer.text()) || !program.failures(of).is_empty()
    {
        return None;
    }
    let message = format!(
        "the loop goes on after `{}` is {}, which it then stays",
        flag.name(),
        answer.text()
    );
    Some(Draft::new(answer.statement()?, flag.name(), message, patch))
}
