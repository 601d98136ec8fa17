use crate::{
    Program,
    analysis::flow::is_on_revert_path,
    ast::Node,
    finding::Draft,
    rewrite::{
        localize::{localize, private_uses, stored_target},
        reuse::{anchor_of, is_optimised_away},
    },
};

rule! {
    /// A function updates the same value in storage more than once.
    ///
    /// ```diff
    /// -owed += price;
    /// -if (express) owed += surcharge;
    /// +uint256 newOwed = owed;
    /// +newOwed += price;
    /// +if (express) newOwed += surcharge;
    /// +owed = newOwed;
    /// ```
    ///
    /// Not reported if anything in between can return, call out, or reach the value another way.
    "repeated-write", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let mut merged = Vec::<Node>::new();
    (program.live_nodes().filter(|node| node.is_listed()))
        .filter_map(|statement| {
            let target = stored_target(statement).filter(|target| !merged.contains(target))?;
            let run = run_around(program, statement, target)?;
            let uses = private_uses(program, &run, target)?;
            let writes: Vec<_> = uses.iter().filter_map(|node| node.updated_by()).collect();
            // Two plain writes make the first a dead store.
            let overwritten =
                uses.len() == 2 && run.last()?.update().is_some_and(|u| !u.reads_target());
            let loads_early =
                program.is_total(target) || anchor_of(program, uses[0]) == Some(run[0]);
            if overwritten
                || !loads_early
                || is_optimised_away(program, run[0], writes.last()?.target)
            {
                return None;
            }
            let patch = localize(program, &run, &uses)?;
            let message =
                format!("`{}` is written to storage {} times", target.excerpt(), writes.len());
            merged.extend(uses);
            Some(Draft::new(target, target.text(), message, patch))
        })
        .collect()
}

/// The neighbours of a write, from the first to the last that write the same, if there are any.
fn run_around<'p>(
    program: &'p Program,
    write: Node<'p>,
    target: Node<'p>,
) -> Option<Vec<Node<'p>>> {
    let extend = |neighbours: &mut dyn Iterator<Item = Node<'p>>| {
        let (mut passed, mut kept) = (Vec::new(), 0);
        for neighbour in neighbours {
            let Some(uses) = private_uses(program, &[neighbour], target) else { break };
            let writes: Vec<_> = uses
                .iter()
                .filter(|n| n.updated_by().is_some() && !is_on_revert_path(**n))
                .collect();
            if writes.iter().any(|node| node.repeated_by() != write.repeated_by()) {
                break;
            }
            passed.push(neighbour);
            if !writes.is_empty() {
                kept = passed.len();
            }
        }
        passed.truncate(kept);
        passed
    };
    let before = extend(&mut write.preceding().collect::<Vec<_>>().into_iter().rev());
    let run: Vec<_> =
        before.into_iter().rev().chain([write]).chain(extend(&mut write.following())).collect();
    (run.len() > 1).then_some(run)
}
