//! Reorders variables so that small ones that are used together share slots.

use std::collections::BTreeSet;

use super::{
    names::listed,
    patch::Patch,
    statements::{lines_with_comments, stands_alone, with_spare_blank_line},
};
use crate::{
    Program,
    analysis::layout::{SLOT_BYTES, size, slots},
    ast::{Kind, Node, NodeId},
};

/// A better order.
pub struct Packing<'p> {
    pub order: Vec<Node<'p>>,
    /// Each variable that moves, with the one that it goes after.
    moves: Vec<(Node<'p>, Node<'p>)>,
    freed: usize,
}

/// `inherited` lie before `variables`, and stay. None unless a slot is freed and variables that are
/// used together come to share one: apart from that, packing only adds masks.
pub fn pack<'p>(
    program: &'p Program,
    inherited: &[Node<'p>],
    variables: &[Node<'p>],
    may_move: impl Fn(Node<'p>) -> bool,
) -> Option<Packing<'p>> {
    let layout = |order: &[Node<'p>]| slots(inherited.iter().chain(order).copied());
    let before = layout(variables);
    let small: Vec<_> = variables.iter().copied().filter(|v| size(*v) < SLOT_BYTES).collect();
    let users: Vec<_> = small.iter().map(|variable| users_of(program, *variable)).collect();
    let affinity = |a: usize, b: usize| -> usize {
        users[a].intersection(&users[b]).map(|(_, writes)| if *writes { 3 } else { 1 }).sum()
    };
    let candidates = [by_use(&small, affinity), by_size(&small)].into_iter().filter_map(|groups| {
        let (mut order, mut moves) = (variables.to_vec(), Vec::new());
        for group in &groups {
            let anchor = small[*group.iter().min()?];
            let members: BTreeSet<_> = group.iter().map(|&at| small[at].id).collect();
            // Members that already follow the first stay where they are.
            let run =
                order.iter().skip_while(|v| **v != anchor).take_while(|v| members.contains(&v.id));
            let last = *run.last()?;
            let moved: Vec<_> = (small.iter().copied())
                .filter(|v| members.contains(&v.id) && v.id > last.id && may_move(*v))
                .collect();
            order.retain(|variable| !moved.contains(variable));
            let at = order.iter().position(|variable| *variable == last)? + 1;
            order.splice(at..at, moved.iter().copied());
            moves.extend(moved.into_iter().map(|variable| (variable, last)));
        }
        let after = layout(&order);
        let together = |slots: &[Vec<Node>], a, b| {
            slots.iter().any(|s| s.contains(&small[a]) && s.contains(&small[b]))
        };
        let pairs = (0..small.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let joins = pairs
            .into_iter()
            .any(|(a, b)| affinity(a, b) > 0 && together(&after, a, b) && !together(&before, a, b));
        (joins && after.len() < before.len()).then(|| Packing {
            order,
            moves,
            freed: before.len() - after.len(),
        })
    });
    candidates.min_by_key(|packing| std::cmp::Reverse(packing.freed))
}

/// The functions that use a variable or field, each marked `false`, and again `true` if it writes.
fn users_of(program: &Program, variable: Node) -> BTreeSet<(NodeId, bool)> {
    let mut uses: Vec<_> =
        variable.references().map(|name| (name, name.updated_by().is_some())).collect();
    if let Some(structure) = variable.parent().filter(|parent| parent.is(Kind::Struct)) {
        // A literal or a copy of the struct uses all of its fields.
        let whole = |node: &Node| {
            node.type_declaration() == Some(structure) && node.accessed_by().is_none()
        };
        uses.extend(program.tree.of_kind(Kind::Call).filter(whole).map(|literal| (literal, true)));
        uses.extend(program.tree.of_kind(Kind::Index).filter(whole).map(|copy| (copy, false)));
    }
    let mut users = BTreeSet::new();
    for (node, writes) in uses {
        let Some(code) = node.callable().or_else(|| node.contract()?.constructor()) else {
            continue;
        };
        let callers = code.references().filter_map(Node::callable);
        for user in callers.chain([code]) {
            users.extend([(user.id, false), (user.id, writes)]);
        }
    }
    users
}

/// Joins the two groups that are used together most, for as long as two fit in a slot.
fn by_use(small: &[Node], affinity: impl Fn(usize, usize) -> usize) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = (0..small.len()).map(|at| vec![at]).collect();
    let mut pairs: Vec<_> = (0..small.len()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    pairs.sort_by_cached_key(|&(a, b)| (std::cmp::Reverse(affinity(a, b)), b - a));
    for (a, b) in pairs {
        let group_of = |at| groups.iter().position(|group| group.contains(&at));
        let (Some(ours), Some(theirs)) = (group_of(a), group_of(b)) else { continue };
        if ours != theirs
            && bytes(small, &groups[ours]) + bytes(small, &groups[theirs]) <= SLOT_BYTES
        {
            let joined = std::mem::take(&mut groups[theirs]);
            groups[ours].extend(joined);
        }
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// First fit, largest first.
fn by_size(small: &[Node]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = (0..small.len()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(size(small[at])));
    let mut groups = Vec::<Vec<usize>>::new();
    for at in order {
        match groups.iter_mut().find(|group| bytes(small, group) + size(small[at]) <= SLOT_BYTES) {
            Some(group) => group.push(at),
            None => groups.push(vec![at]),
        }
    }
    groups
}

fn bytes(small: &[Node], group: &[usize]) -> usize {
    group.iter().map(|&at| size(small[at])).sum()
}

impl<'p> Packing<'p> {
    pub fn moved(&self) -> Vec<Node<'p>> {
        self.moves.iter().map(|(variable, _)| *variable).collect()
    }

    pub fn moved_names(&self) -> String {
        listed(&self.moved())
    }

    pub fn freed(&self) -> String {
        if self.freed == 1 { "a slot".into() } else { format!("{} slots", self.freed) }
    }

    /// Moves each declaration with the comments above and beside it.
    pub fn patch(&self) -> Patch<'p> {
        let mut patch = Patch::default();
        for &(variable, after) in &self.moves {
            let file = variable.file();
            if stands_alone(variable) && stands_alone(after) {
                let lines = lines_with_comments(variable);
                patch.insert(after, lines_with_comments(after).end, &file.text[lines.clone()]);
                patch.splice(variable, with_spare_blank_line(file, lines), "");
            } else {
                patch.add_after(after, &[&file.text[variable.extent()]]);
                patch.remove(variable);
            }
        }
        patch
    }
}
