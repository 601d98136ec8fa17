//! How much of a workload's gas an edit could touch.

use std::collections::BTreeMap;

use gaswise_solidity::ast::Node;
use gaswise_workload::Profile;

use crate::{
    candidate::{Candidate, line_at},
    snapshot::Snapshot,
};

/// The gas that the workload spends in the functions and on the variables that a candidate edits.
pub fn heat(snapshot: &Snapshot, candidate: &Candidate) -> u64 {
    let Some(replay) = snapshot.run.replay.get() else { return 0 };
    // The first snapshot asks first, and the profile's lines are its own.
    let by_name = snapshot.run.heat.get_or_init(|| {
        let Profile { lines, variables, .. } = replay.profile(str::to_owned);
        let mut by_name = BTreeMap::from_iter(variables.into_iter().map(|v| (v.name, v.gas)));
        for tree in snapshot.analysis.units.iter().map(|unit| unit.program.tree()) {
            for code in tree.members().map(|id| tree.node(id)).filter(|node| node.is_code()) {
                let (file, span) = (code.file(), code.span());
                let own = lines.iter().filter(|one| one.file.as_ref() == Some(&file.path));
                if own.clone().next().is_some() {
                    let within = line_at(&file.text, span.start)..=line_at(&file.text, span.end);
                    let own = own.filter(|one| one.line.is_some_and(|at| within.contains(&at)));
                    *by_name.entry(name_of(code)).or_default() += own.map(|l| l.gas).sum::<u64>();
                }
            }
        }
        by_name
    });
    let members = snapshot.analysis.units.iter().flat_map(|unit| {
        unit.touched(candidate).into_iter().map(|id| name_of(unit.program.tree().node(id)))
    });
    members.filter_map(|name| by_name.get(&name)).sum()
}

/// As a profile names a variable.
fn name_of(member: Node) -> String {
    format!("{}.{}", member.contract().map_or("", Node::name), member.name())
}
