use crate::{
    Program,
    analysis::effects::Mark,
    ast::{Kind, Location, Node, Role, Type, Visibility},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A contract calls its own function or getter from outside, through `this`.
    ///
    /// ```diff
    /// -uint256 held = this.balanceOf(account);
    /// +uint256 held = balanceOf(account);
    /// ```
    ///
    /// An external callee becomes public. Not reported under `try`, with call options, or if the callee
    /// reads `msg` or raw memory, or shares memory, which the call changes, nor in code that construction runs.
    "self-call", "4.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let calls = program.live_nodes().filter(|node| node.call_kind() == "external");
    calls.filter_map(|call| call_directly(program, call)).collect()
}

fn call_directly<'p>(program: &'p Program, call: Node<'p>) -> Option<Draft<'p>> {
    let member = call.inner().filter(|member| member.is(Kind::Member))?;
    let callee =
        member.target().filter(|_| member.inner().is_some_and(|base| base.is_builtin("this")))?;
    let caller = call.callable()?;
    let shadowed =
        caller.subtree().any(|node| node.is(Kind::Variable) && node.name() == callee.name());
    // During construction the account has no code, so the call fails.
    let is_construction = |code: Node| {
        let mut names = code.references().map(|name| name.callable());
        code.is_constructor() || names.any(|within| within.is_none())
    };
    // The call copies from storage after all arguments have run, an internal call in between.
    let arguments = call.arguments();
    let copied_early = arguments.iter().any(|argument| argument.ty().is_in(Location::Storage))
        && program.effects_of_all(arguments).writes_storage();
    if shadowed
        || copied_early
        || may_be_replaced(program, call, callee)
        || caller.with_callers().into_iter().any(is_construction)
        || call.parent()?.is(Kind::Try)
        || call.is_irregular()
    {
        return None;
    }
    let mut patch = Patch::default();
    patch.splice(call, member.span().start..member.span().end - callee.name().len(), "");
    if callee.is(Kind::Variable) {
        read_directly(call, callee, &mut patch)?;
    } else {
        let others = callee.overrides();
        let mut versions =
            others.iter().chain([&callee]).filter(|version| version.body().is_some());
        let alike = |version: &Node| {
            let effects = program.summary(*version);
            // The call hands over copies, which an internal call does not.
            let copies = version.all(Role::Parameter).any(|p| p.ty().is_in(Location::Memory));
            let writes =
                effects.has(Mark::WritesMemory) || program.effects(caller).has(Mark::WritesMemory);
            let results: Vec<_> =
                version.all(Role::Result).filter(|r| r.ty().is_in(Location::Memory)).collect();
            // Two parts of a result could be one object, which only the call pulls apart.
            let aliases = results.len() > usize::from(!copies)
                || results.iter().any(|r| r.has_nested_references());
            let differs = [Mark::Message, Mark::Halts, Mark::RawMemory, Mark::Unrepeatable];
            !(effects.marks.any(&differs) || (copies && writes) || aliases)
        };
        let passes = |(argument, parameter): &(Node, Node)| {
            !parameter.ty().is_in(Location::Calldata)
                || (program.compiler.since(6, 9) && argument.ty().is_in(Location::Calldata))
        };
        if callee.body().is_none() || !versions.all(alike) || !call.bindings()?.iter().all(passes) {
            return None;
        }
        if callee.visibility() == Visibility::External {
            let keyword =
                callee.keyword("external").filter(|_| others.iter().all(|f| f.body().is_none()))?;
            patch.splice(callee, keyword, "public");
        }
        callee.all(Role::Parameter).for_each(|parameter| patch.rely_on(Claim::Node(parameter.id)));
    }
    let message = format!("`this.{}` makes an external call to the same contract", callee.name());
    Some(Draft::new(call, call.text(), message, patch))
}

/// Whether the plain name may mean something else than the call reaches: an override that cannot be
/// seen, a getter in place of the callee, or an overload that makes it ambiguous.
fn may_be_replaced<'p>(program: &'p Program, call: Node<'p>, callee: Node<'p>) -> bool {
    // Before 0.6 a derived contract may declare any name again, even that of a variable.
    let is_old = !program.compiler.since(6, 0);
    let derived = callee.contract().into_iter().flat_map(|contract| contract.derived());
    let members = derived.flat_map(Node::linearization).flat_map(Node::children);
    let count = |of: Node| of.all(Role::Parameter).count();
    let is_rival = |other: Node| match (callee.kind(), other.kind()) {
        (Kind::Variable, _) => is_old,
        (_, Kind::Variable) => true,
        _ => {
            other.visibility() != Visibility::External
                && other.signature() != callee.signature()
                && count(other) == count(callee)
        }
    };
    ((is_old || callee.is_open()) && !call.contract().is_some_and(|own| own.is_closed()))
        || members
            .filter(|member| member.name() == callee.name() && *member != callee)
            .any(is_rival)
}

/// Turns a getter's arguments into keys. An array's getter fails otherwise than an index does.
fn read_directly<'p>(call: Node<'p>, variable: Node<'p>, patch: &mut Patch<'p>) -> Option<()> {
    let ty = variable.type_name();
    if ty.contains('[') || ty.contains("struct ") || call.as_statement().is_some() {
        return None;
    }
    let (mut from, mut closer) = (call.inner()?.span().end, "");
    for key in call.arguments() {
        patch.splice(call, from..key.span().start, format!("{closer}["));
        (from, closer) = (key.span().end, "]");
    }
    patch.splice(call, from..call.span().end, closer);
    (!matches!(call.ty(), Type::Bytes(_))).then_some(())
}
