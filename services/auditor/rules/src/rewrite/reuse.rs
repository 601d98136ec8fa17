//! Finds expressions that a function evaluates again with the same result, and keeps the first.

use std::collections::BTreeMap;

use super::{
    patch::{Claim, Patch},
    statements::stands_alone,
};
use crate::{
    Program,
    analysis::{
        effects::Mark,
        flow::{check, is_on_revert_path, skippers},
        place::Place,
        value::{key, same},
    },
    ast::{Flavor, Kind, Location, Mutability, Node, Role, Type},
    finding::Draft,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    /// A call, checked arithmetic, or decoding from calldata.
    Computation,
    /// A value in storage.
    Read,
    /// The way to a struct or array in storage.
    Lookup,
}

pub struct Repeat<'p> {
    pub sort: Sort,
    first: Node<'p>,
    /// The statement that `first` is in, before which a local can go.
    anchor: Node<'p>,
    again: Vec<Node<'p>>,
}

/// The repeats of every live function. What repeats only as part of a larger repeat is left out.
pub fn repeats(program: &Program) -> Vec<Repeat<'_>> {
    program
        .live_callables()
        .filter_map(Node::body)
        .flat_map(|body| repeats_in(program, body))
        .collect()
}

fn repeats_in<'p>(program: &'p Program, body: Node<'p>) -> Vec<Repeat<'p>> {
    let mut groups = BTreeMap::<(Sort, String), Vec<Node>>::new();
    for node in body.subtree() {
        if let Some(group) = sort_of(program, node).and_then(|sort| Some((sort, key(node)?))) {
            groups.entry(group).or_default().push(node);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().filter(|(_, nodes)| nodes.len() > 1).collect();
    groups.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes[0].bare().size()), nodes[0].id));
    let mut repeats = Vec::<Repeat>::new();
    for ((sort, _), mut nodes) in groups {
        let replaced =
            || repeats.iter().flat_map(|r| &r.again).filter(|n| n.updated_by().is_none());
        nodes.retain(|node| !replaced().any(|outer| outer.contains(*node)));
        while nodes.len() > 1 {
            let first = nodes.remove(0);
            if let Some(repeat) = repeat_from(program, sort, first, &nodes) {
                nodes.retain(|node| !repeat.again.contains(node));
                repeats.push(repeat);
            }
        }
    }
    repeats.sort_by_key(|repeat| repeat.first.id);
    repeats
}

/// What could be saved by not evaluating an expression again.
pub fn sort_of(program: &Program, node: Node) -> Option<Sort> {
    let is_access = matches!(node.kind(), Kind::Identifier | Kind::Member | Kind::Index);
    let in_calldata =
        is_access && node.inner().is_some_and(|base| base.ty().is_in(Location::Calldata));
    let sort = if in_calldata {
        is_costly_to_decode(program, node).then_some(Sort::Computation)?
    } else if is_access && node.ty().is_value() {
        let usable =
            node.updated_by().is_none_or(|u| u.reads_target() && u.node.as_statement().is_some());
        let stored = usable && Place::of(node).is_some();
        // A variable that can leave storage has a better finding.
        let stays = |variable: Node| variable.is_stored() && program.fixed(variable).is_none();
        let length_is_known = node.measured().is_some_and(|array| !array.ty().is_dynamic());
        (stored && !length_is_known && node.variable().is_none_or(stays)).then_some(Sort::Read)?
    } else if node.is(Kind::Index) {
        let pointable = matches!(node.ty(), Type::Struct(..) | Type::Array { .. });
        let used = node.accessed_by().is_some()
            || node.parent().and_then(Node::declared).is_some_and(Node::is_storage_pointer);
        (pointable && used && node.ty().is_in(Location::Storage)).then_some(Sort::Lookup)?
    } else {
        (node.ty().is_value() && is_costly(program, node)).then_some(Sort::Computation)?
    };
    program.is_repeatable(node).then_some(sort)
}

/// Whether it gives a plain value that costs more to get again than to keep.
pub fn is_worth_keeping(program: &Program, node: Node) -> bool {
    node.ty().is_value() && sort_of(program, node).is_some()
}

/// An index into calldata is checked against the length, and a narrow value against its type.
fn is_costly_to_decode(program: &Program, access: Node) -> bool {
    let checked = access.subtree().any(|node| node.is(Kind::Index));
    match access.ty() {
        Type::Struct(..) => {
            checked && access.accessed_by().is_some() && program.compiler.since(6, 9)
        }
        ty => {
            ty.is_value() && access.measured().is_none() && (checked || !program.compiler.optimizer)
        }
    }
}

/// Whether working a value out costs clearly more than keeping it on the stack.
fn is_costly(program: &Program, node: Node) -> bool {
    match node.kind() {
        _ if node.is_compile_time() || node.as_statement().is_some() => false,
        Kind::Call if node.parent().is_some_and(|parent| parent.is(Kind::Try)) => false,
        Kind::Call if node.flavor() == Flavor::Plain => match node.call_kind() {
            "keccak256" | "sha3" | "sha256" | "ripemd160" | "ecrecover" | "external" => true,
            // The optimizer inlines a function such as `_msgSender()`.
            "internal" => node.callee().is_some_and(|callee| {
                let tiny = callee.body().is_some_and(|body| body.size() < 6);
                !tiny || program.effects(node).reads_storage()
            }),
            _ => false,
        },
        Kind::Binary => {
            let by_literal =
                node.operands().is_some_and(|(_, b)| matches!(b.ty(), Type::Number(_)));
            let step = by_literal && matches!(node.name(), "+" | "-");
            !step && program.checked_operations(node).any(|operation| operation == node)
        }
        _ => false,
    }
}

/// The statement of a block that an expression can be evaluated just before, with the same result
/// and the same failures.
pub fn anchor_of<'p>(program: &'p Program, node: Node<'p>) -> Option<Node<'p>> {
    let anchor = node.statement().filter(|s| s.is_listed() && !s.is_loop() && !s.is_block())?;
    let before = program.between(anchor, node);
    let movable = if skippers(node).next().is_some() {
        // Skipping `b` in `require(a && b)` means a revert, and in `if (a && b)` no use of it either.
        let passes_with = check(anchor).map_or(anchor.is(Kind::If), |(_, value)| value);
        let operator = if passes_with { "&&" } else { "||" };
        skippers(node).all(|skipper| skipper.name() == operator) && program.is_total(node)
    } else {
        program.failures_between(anchor, node).commute_with(program.failures(node))
    };
    (movable && !program.disturbs(&before, node)).then_some(anchor)
}

fn repeat_from<'p>(
    program: &'p Program,
    sort: Sort,
    first: Node<'p>,
    later: &[Node<'p>],
) -> Option<Repeat<'p>> {
    let anchor = anchor_of(program, first)?;
    let block = anchor.parent()?;
    let unchanged = |node: &Node| {
        let between = program.between(anchor, *node);
        match sort {
            Sort::Lookup => !program.redirects(&between, first),
            _ => !program.disturbs(&between, first),
        }
    };
    let again: Vec<_> =
        later.iter().copied().filter(|node| block.contains(*node)).filter(unchanged).collect();
    let pays =
        |node: &Node| !is_on_revert_path(*node) && !is_optimised_away(program, anchor, *node);
    again.iter().any(pays).then_some(Repeat { sort, first, anchor, again })
}

/// The optimizer reuses a plain variable's value by itself as long as no jump comes between.
pub fn is_optimised_away(program: &Program, anchor: Node, node: Node) -> bool {
    let Some(statement) = node.statement().filter(|s| s.parent() == anchor.parent()) else {
        return false;
    };
    let jumps = |part: Node| {
        part.is_loop()
            || matches!(part.kind(), Kind::If | Kind::Conditional | Kind::Call | Kind::Index)
            || matches!(part.name(), "&&" | "||")
    };
    let earlier =
        || std::iter::once(anchor).chain(anchor.following()).take_while(|s| *s != statement);
    program.compiler.optimizer
        && node.is(Kind::Identifier)
        && !statement.is_loop()
        && skippers(node).next().is_none()
        && !earlier().flat_map(Node::subtree).any(jumps)
        && !statement.subtree().any(|part| jumps(part) && !part.contains(node))
        && !program.between(anchor, node).marks.any(&[Mark::Overflows, Mark::DividesByZero])
}

impl<'p> Repeat<'p> {
    /// `done` says what happens to the expression more than once.
    pub fn draft(&self, program: &'p Program, done: &str) -> Option<Draft<'p>> {
        let times = match self.again.len() {
            1 => "twice".into(),
            again => format!("{} times", again + 1),
        };
        let message = format!("`{}` {done} {times}", self.first.excerpt());
        Some(Draft::new(self.first, self.first.text(), message, self.patch(program)?))
    }

    /// Whether it finds the address that a proxy delegates to.
    pub fn finds_implementation(&self, program: &Program) -> bool {
        let passed_on = |node: &Node| {
            let mut outer = node.ancestors().take_while(|outer| !outer.is_block());
            outer.any(|outer| {
                !outer.is_loop()
                    && !outer.is(Kind::If)
                    && program.effects(outer).has(Mark::Delegates)
            })
        };
        let delegates =
            self.first.callable().is_some_and(|f| program.effects(f).has(Mark::Delegates));
        let kept_for_assembly = |node: &Node| {
            holder(*node)
                .is_some_and(|local| local.references().any(|name| name.is(Kind::Assembly)))
        };
        *self.first.ty() == Type::Address
            && delegates
            && (self.again.iter().chain([&self.first]))
                .any(|node| passed_on(node) || kept_for_assembly(node))
    }

    fn patch(&self, program: &'p Program) -> Option<Patch<'p>> {
        let mut patch = Patch::default();
        patch.rely_on_storage_of(self.first);
        let mut again = self.again.clone();
        let shadowed = |local: Node| is_shadowed(local, self.anchor);
        let name = if let Some(local) = holder(self.first).filter(|local| !shadowed(*local)) {
            patch.rely_on(Claim::Node(self.anchor.id));
            local.name().to_string()
        } else {
            // A later statement that only names the value moves up, in place of a second local.
            let movable = again.iter().enumerate().find_map(|(at, node)| {
                let local = holder(*node).filter(|local| !shadowed(*local))?;
                let statement = local.parent().filter(|s| s.parent() == self.anchor.parent())?;
                let lines = super::statements::lines_with_comments(statement);
                let clear = stands_alone(statement)
                    && !local.file().has_comment(lines)
                    && !local
                        .file()
                        .mentions(self.anchor.span().start..statement.span().start, local.name());
                clear.then_some((at, local, statement))
            });
            let (name, declaration) = match movable {
                Some((at, local, statement)) => {
                    patch.take_stack(program, self.anchor, 1)?;
                    again.remove(at);
                    patch.remove(statement);
                    (local.name().to_string(), local.text().to_string())
                }
                None => {
                    let prefix = if self.sort == Sort::Lookup { "stored" } else { "cached" };
                    let local = patch.local(program, self.anchor, self.first, prefix)?;
                    (local.name, local.declaration)
                }
            };
            patch.add_before(self.anchor, &[&format!("{declaration} = {};", self.first.text())]);
            again.push(self.first);
            name
        };
        for node in again {
            patch.read_from(node, &name)?;
        }
        Some(patch)
    }
}

/// The local that is declared with exactly this value, and keeps it.
fn holder(value: Node) -> Option<Node> {
    let local = value.wrapped().parent()?.declared()?;
    let fits =
        local.type_name() == value.type_name() && local.ty().location() == value.ty().location();
    (fits && !local.is_reassigned() && local.mutability() == Mutability::Mutable).then_some(local)
}

/// The same, if its name means that local in all the rest of its block.
pub fn unshadowed_holder(value: Node) -> Option<Node> {
    holder(value).filter(|local| local.parent().is_some_and(|at| !is_shadowed(*local, at)))
}

/// Whether the block of a statement declares another variable with a local's name.
fn is_shadowed(local: Node, statement: Node) -> bool {
    let mut block = statement.parent().into_iter().flat_map(Node::subtree);
    block.any(|other| {
        other.is(Kind::Variable) && other.id != local.id && other.name() == local.name()
    })
}

impl<'p> Patch<'p> {
    /// Uses a local, which has an expression's value at the end of a statement, for the rest of the
    /// block wherever that still holds.
    pub fn reuse_after(
        &mut self,
        program: &Program,
        statement: Node<'p>,
        value: Node<'p>,
        local: &str,
    ) {
        let Some(next) = statement.following().next() else { return };
        for node in statement.following().flat_map(Node::subtree) {
            if node.kind() == value.kind()
                && same(node, value)
                && node.updated_by().is_none()
                && is_worth_keeping(program, node)
                && !program.disturbs(&program.between(next, node), value)
            {
                self.substitute(node, local);
            }
        }
    }

    /// Makes a read take a local's value. `x += 1` becomes `x = local + 1`.
    pub fn read_from(&mut self, read: Node<'p>, local: &str) -> Option<()> {
        let Some(update) = read.updated_by() else {
            self.substitute(read, local);
            return Some(());
        };
        let rest = format!(" = {local} {} ", update.operator);
        match update.value {
            Some(value) => {
                self.splice(
                    read,
                    update.node.child(Role::Left)?.span().end..value.span().start,
                    rest,
                );
                self.group(value);
            }
            None => self.replace(update.node, format!("{}{rest}1", read.text())),
        }
        Some(())
    }
}
