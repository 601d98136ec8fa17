use crate::{
    Program,
    analysis::{
        counting::{CountingLoop, counting_loop, start_of},
        effects::Mark,
        flow::is_jump,
        value::same,
    },
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::{
        hoist::is_invariant,
        patch::{Claim, Patch},
        statements::stands_alone,
    },
};

rule! {
    /// Two loops in a row go over the same range, and neither depends on the other.
    ///
    /// ```diff
    ///  for (uint256 i; i < bids.length; ++i) {
    ///      total += bids[i];
    /// -}
    /// -for (uint256 i; i < bids.length; ++i) {
    ///      if (bids[i] > best) best = bids[i];
    ///  }
    /// ```
    ///
    /// Not reported if merging could reorder events, calls, or two different errors.
    "adjacent-loops", "2.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let loops = program.live_nodes().filter(|node| node.is(Kind::For) && node.is_listed());
    loops.filter_map(|first| merge(program, first)).collect()
}

fn merge<'p>(program: &'p Program, first: Node<'p>) -> Option<Draft<'p>> {
    let can_move_up = |statement: &Node| {
        statement.declared().is_some_and(|variable| {
            variable.initial_value().is_none_or(Node::is_compile_time)
                && program.failures(*statement).is_empty()
                && !first.file().mentions(first.span(), variable.name())
        })
    };
    let declarations: Vec<_> = first.following().take_while(can_move_up).collect();
    let second = first.following().nth(declarations.len()).filter(|next| next.is(Kind::For))?;
    let (ours, theirs) = (range_of(program, first)?, range_of(program, second)?);
    let (top, bottom) = (first.body()?, second.body()?);
    let file = first.file();
    let mut new_in_scope = top.children().flat_map(|s| s.all(Role::Declared)).map(Node::name);
    let renamed = ours.counter.name() != theirs.counter.name();
    if start_of(ours.counter)? != start_of(theirs.counter)?
        || ours.counter.ty() != theirs.counter.ty()
        || !same(ours.limit, theirs.limit)
        || !is_invariant(program, ours.limit, second)
        || new_in_scope
            .any(|name| name == ours.counter.name() || file.mentions(bottom.span(), name))
        || (renamed && file.mentions(bottom.span(), ours.counter.name()))
        || !are_independent(program, first, second)
    {
        return None;
    }
    let mut patch = Patch::default();
    patch.take_stack(
        program,
        second,
        top.subtree().filter(|node| node.is(Kind::Variable)).count(),
    )?;
    if !declarations.is_empty() {
        patch.add_before(
            first,
            &declarations.iter().map(|d| &file.text[d.extent()]).collect::<Vec<_>>(),
        );
    }
    let last = top.children().last()?;
    let seam = file.tokens(last.span().start..top.span().end - 1).last()?.span().end
        ..bottom.span().start + 1;
    let line = format!("{}{}", file.newline(seam.start), file.indent(last.span().start));
    let comments = file.tokens(seam.clone()).filter(|token| token.is_comment());
    let kept: String = comments.map(|comment| format!("{line}{}", comment.text)).collect();
    (stands_alone(last) && file.ends_line(seam.end)).then(|| patch.splice(first, seam, kept))?;
    for name in theirs.counter.references().filter(|name| renamed && bottom.contains(*name)) {
        patch.replace(name, ours.counter.name());
    }
    // Other findings in either loop were judged for that loop alone.
    patch.claim(Claim::Stack(first.callable()?.id));
    patch.reserve(first);
    patch.reserve(second);
    let message =
        format!("this loop and the one before it both count to `{}`", ours.limit.excerpt());
    Some(Draft::new(second, ours.limit.text(), message, patch))
}

fn range_of<'p>(program: &'p Program, of: Node<'p>) -> Option<CountingLoop<'p>> {
    let counting = counting_loop(of)?;
    let plain = of.child(Role::Init)?.declared() == Some(counting.counter)
        && of.child(Role::Step).is_some()
        && of.body()?.is(Kind::Block)
        && !of.subtree().any(|node| is_jump(node) || node.is(Kind::Assembly));
    (plain && is_invariant(program, counting.limit, of)).then_some(counting)
}

fn are_independent<'p>(program: &'p Program, first: Node<'p>, second: Node<'p>) -> bool {
    let (a, b) = (program.effects(first), program.effects(second));
    let opaque =
        a.marks.with(b.marks).any(&[Mark::Calls, Mark::Halts, Mark::RawMemory, Mark::Unrepeatable]);
    let both_log = a.has(Mark::Logs) && b.has(Mark::Logs);
    let interfere =
        program.disturbs(a, second) || program.disturbs(b, first) || program.both_write(a, b);
    !(opaque || both_log || interfere)
        && program.failures(first).commute_with(program.failures(second))
}
