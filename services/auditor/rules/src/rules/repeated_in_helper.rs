use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Program,
    analysis::{
        flow::is_on_revert_path,
        value::{Bindings, bound_key, key},
    },
    ast::Node,
    finding::Draft,
    rewrite::{
        inline::{bind, grouped, is_portable, on_one_line, render, returned, sole_callee},
        patch::{Claim, Patch},
        reuse::{anchor_of, is_worth_keeping, unshadowed_holder},
    },
};

rule! {
    /// A function has a value, and calls a one-line helper that loads or works it out again.
    ///
    /// ```diff
    ///  function due(address who) public view returns (uint256) { return index() + owed[who]; }
    ///  function settle() external {
    ///      uint256 current = index();
    /// -    owed[msg.sender] = due(msg.sender);
    /// +    owed[msg.sender] = current + owed[msg.sender];
    /// ```
    ///
    /// Covers loads, lookups and read-only calls, through three levels of helpers. Not reported if a derived
    /// contract overrides the helper, or anything in between may change the value.
    "repeated-in-helper", "1.2"
}

const MOST_LEVELS: usize = 3;
/// A longer expression, in nodes, reads better under its name.
const LARGEST_HELPER: usize = 30;

/// One evaluation of a value, in the function itself or in a helper.
struct Use<'p> {
    /// The calls that lead to it, and then the value. The first stands in the function.
    way: Vec<Node<'p>>,
    bindings: Vec<(Node<'p>, Node<'p>)>,
}

impl<'p> Use<'p> {
    fn site(&self) -> Node<'p> {
        self.way[0]
    }

    fn value(&self) -> Node<'p> {
        self.way[self.way.len() - 1]
    }
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let bodies = program.live_callables().filter_map(Node::body);
    bodies.flat_map(|body| check_body(program, body)).collect()
}

fn check_body<'p>(program: &'p Program, body: Node<'p>) -> Vec<Draft<'p>> {
    if !body.subtree().any(|node| helper_of(program, node, node).is_some()) {
        return Vec::new();
    }
    let mut by_value = BTreeMap::new();
    collect(program, body, &[], &[], &mut by_value);
    let mut groups = Vec::from_iter(by_value.into_iter().filter(|(_, uses)| uses.len() > 1));
    // A value before its parts, which then need no finding of their own.
    groups.sort_by_key(|(_, uses)| {
        let depth = uses.iter().map(|one| one.way.len()).min();
        (depth, std::cmp::Reverse(uses[0].value().size()), uses[0].site())
    });
    let (mut drafts, mut edited) = (Vec::new(), BTreeSet::new());
    for (wanted, mut uses) in groups {
        uses.retain(|one| !edited.contains(&one.site()));
        let mut starts = 0..uses.len();
        if let Some((draft, sites)) = starts.find_map(|at| share(program, &wanted, &uses[at..])) {
            drafts.push(draft);
            edited.extend(sites);
        }
    }
    drafts
}

fn collect<'p>(
    program: &'p Program,
    code: Node<'p>,
    calls: &[Node<'p>],
    bindings: &Bindings<'p>,
    by_value: &mut BTreeMap<String, Vec<Use<'p>>>,
) {
    for node in code.subtree() {
        let way = [calls, &[node]].concat();
        if is_worth_keeping(program, node)
            && node.updated_by().is_none()
            && let Some(key) = bound_key(node, bindings)
        {
            let found = Use { way: way.clone(), bindings: bindings.to_vec() };
            by_value.entry(key).or_default().push(found);
        }
        if calls.len() < MOST_LEVELS
            && let Some(value) = helper_of(program, node, way[0])
            && let Some(bindings) = bind(program, node, bindings)
        {
            collect(program, value, &way, &bindings, by_value);
        }
    }
}

/// The expression that a call amounts to, if it could stand at `site`.
fn helper_of<'p>(program: &Program, call: Node<'p>, site: Node<'p>) -> Option<Node<'p>> {
    returned(sole_callee(call)?).filter(|value| {
        value.size() <= LARGEST_HELPER
            && call.as_statement().is_none()
            && !value.file().has_comment(value.span())
            && program.is_repeatable(call)
            && is_portable(*value, site)
    })
}

/// Keeps the first of these uses for the others. Also gives the sites that change.
fn share<'p>(
    program: &'p Program,
    wanted: &str,
    uses: &[Use<'p>],
) -> Option<(Draft<'p>, Vec<Node<'p>>)> {
    let (first, later) = uses.split_first()?;
    let anchor = anchor_of(program, first.site())?;
    first.way[1..].iter().try_for_each(|step| anchor_of(program, *step).map(drop))?;
    let block = anchor.parent()?;
    let inputs = || first.bindings.iter().map(|(argument, _)| *argument).chain([first.value()]);
    let is_reached = |one: &&Use<'p>| {
        let between = program.between(anchor, one.site());
        block.contains(one.site()) && !inputs().any(|input| program.disturbs(&between, input))
    };
    let again: Vec<_> = later.iter().filter(is_reached).collect();
    // Repeats in the function alone, or of one whole call, have a rule that writes nothing out.
    let crosses = |one: &&Use| {
        (one.way.len() > 1 || first.way.len() > 1)
            && key(one.site()) != key(first.site())
            && !is_on_revert_path(one.site())
    };
    let shown = again.iter().copied().find(crosses)?;

    let mut patch = Patch::default();
    let mut sites = BTreeSet::from_iter(again.iter().map(|one| one.site()));
    let name = match unshadowed_holder(first.site()).filter(|_| first.way.len() == 1) {
        Some(local) => {
            patch.rely_on(Claim::Node(anchor.id));
            sites.retain(|site| !anchor.contains(*site));
            local.name().to_owned()
        }
        None => {
            let local = patch.local(program, anchor, first.value(), "cached")?;
            let value = on_one_line(&render(first.value(), &first.bindings, &|_, _| None));
            (!first.value().file().has_comment(first.value().span())).then_some(())?;
            patch.add_before(anchor, &[&format!("{} = {value};", local.declaration)]);
            sites.insert(first.site());
            local.name
        }
    };
    let ways = || again.iter().chain([&first]).map(|one| &one.way[..]);
    let written_out = BTreeSet::from_iter(ways().flat_map(|way| &way[..way.len() - 1]).copied());
    let sharing = Sharing { program, wanted, name: &name, written_out: &written_out };
    for &site in &sites {
        if !sites.iter().any(|outer| *outer != site && outer.contains(site)) {
            patch.replace(site, on_one_line(&sharing.text(site, &[])));
            patch.claim(Claim::Precedence(site.id));
        }
    }
    for call in written_out.iter().copied() {
        patch.rely_on_call(call)?;
    }
    patch.rely_on_storage_of(first.value());
    let hidden = if shown.way.len() > 1 { shown } else { first };
    let message = format!(
        "`{}` is needed both here and inside `{}`",
        hidden.value().excerpt(),
        hidden.site().callee()?.name()
    );
    let draft = Draft::new(shown.site(), hidden.value().text(), message, patch);
    Some((draft, sites.into_iter().collect()))
}

struct Sharing<'a, 'p> {
    program: &'p Program,
    wanted: &'a str,
    name: &'a str,
    /// The calls that give way to their helper's expression.
    written_out: &'a BTreeSet<Node<'p>>,
}

impl<'p> Sharing<'_, 'p> {
    fn text(&self, code: Node<'p>, bindings: &Bindings<'p>) -> String {
        render(code, bindings, &|node, bindings| {
            if node.ty().is_value() && bound_key(node, bindings).as_deref() == Some(self.wanted) {
                return Some(self.name.to_owned());
            }
            let value = returned(self.written_out.get(&node)?.callee()?)?;
            Some(grouped(self.text(value, &bind(self.program, node, bindings)?), value, node))
        })
    }
}
