use crate::{
    Program,
    analysis::effects::{Mark, Marks},
    ast::{Flavor, Kind, Location, Node, Role, Type},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A small library function is public, so each use is a `DELEGATECALL` to another address.
    ///
    /// ```diff
    /// -function note(uint256 id) public { emit Noted(id); }
    /// +function note(uint256 id) internal { emit Noted(id); }
    /// ```
    ///
    /// Not reported if the function could tell the difference: by writing to memory that it is handed, by
    /// `msg.data`, or in assembly; nor if the project takes the library's address. A library with no public function left is no longer deployed or linked,
    /// so take it out of the deployment script.
    "linked-library", "4.1"
}

/// In nodes, with all that it calls. Each caller gets a copy of that code.
const LARGEST: usize = 250;

fn check(program: &Program) -> Vec<Draft<'_>> {
    let in_library = |f: &Node| f.contract().is_some_and(|c| c.flavor() == Flavor::Library);
    (program.live_callables().filter(in_library))
        .filter(|function| function.is_exposed() && !function.file().shared)
        .filter_map(|function| make_internal(program, function))
        .collect()
}

fn make_internal<'p>(program: &'p Program, function: Node<'p>) -> Option<Draft<'p>> {
    let is_linked = |name: &Node| name.ty().function_kind() != "internal";
    let mut uses = function.references().filter(is_linked).peekable();
    uses.peek()?;
    // With the library's address, code can call the function by its selector.
    let is_address = |name: Node| {
        name.wrapped().parent().is_some_and(|p| p.converted().is_some() || name.is(Kind::Assembly))
    };
    if function.contract()?.references().any(is_address) {
        return None;
    }
    if !uses.all(|name| is_plain_call(program, name)) || !ignores_its_frame(program, function) {
        return None;
    }
    let mut patch = Patch::default();
    let keyword = function.keyword("public").or(function.keyword("external"))?;
    patch.splice(function, keyword, "internal");
    // Another finding may move its parameters to calldata, or pass it memory to write to.
    patch.reserve(function);
    function.references().for_each(|name| patch.rely_on(Claim::Node(name.id)));
    let message = format!("`{}` is small, and costs a `DELEGATECALL` at each use", function.name());
    Some(Draft::new(function, "", message, patch))
}

/// The two kinds of call evaluate, copy and check their arguments at different moments.
fn is_plain_call<'p>(program: &'p Program, name: Node<'p>) -> bool {
    let call = name.parent().filter(|call| call.is(Kind::Call) && name.role() == Role::Inner);
    let call = call.filter(|call| !call.parent().is_some_and(|parent| parent.is(Kind::Try)));
    let Some((call, bindings)) = call.and_then(|call| Some((call, call.bindings()?))) else {
        return false;
    };
    let is_simple = |(argument, _): &(Node, Node)| {
        let needs_checks =
            argument.ty().is_in(Location::Calldata) && !matches!(argument.ty(), Type::Bytes(_));
        program.effects(*argument).is_inert() && !needs_checks
    };
    let failures = |code: &[Node<'p>]| {
        code.iter().fold(Marks::default(), |all, one| all.with(program.failures(*one)))
    };
    bindings.iter().all(is_simple) && failures(&[name]).commute_with(failures(&call.arguments()))
}

/// Whether it does the same with the caller's memory and calldata as with its own.
fn ignores_its_frame<'p>(program: &'p Program, function: Node<'p>) -> bool {
    let (code, effects) = (function.with_callees(), program.summary(function));
    let has = |role, location| function.all(role).any(|one| one.ty().is_in(location));
    let looks = |node: Node| {
        node.is(Kind::Assembly)
            || (node.is(Kind::Variable) && matches!(node.ty(), Type::Function { .. }))
            || (node.is_builtin("msg") && node.accessed_by().is_none_or(|m| m.name() != "sender"))
    };
    let shares_memory = has(Role::Parameter, Location::Memory)
        && (effects.has(Mark::WritesMemory) || has(Role::Result, Location::Memory));
    // Decoding an answer makes two copies of what was one array.
    let results =
        Vec::from_iter(function.all(Role::Result).filter(|one| one.ty().is_in(Location::Memory)));
    let is_flat = |result: &Node| {
        let element = result.child(Role::Type).and_then(|array| array.child(Role::Type));
        matches!(result.ty(), Type::Bytes(_)) || element.is_some_and(|one| one.ty().is_value())
    };
    // Until 0.8 the library's file and the caller's may decode an answer with different coders.
    let decodes = effects.has(Mark::Outside) && !program.compiler.since(8, 0);
    code.iter().map(|one| one.size()).sum::<usize>() <= LARGEST
        && !code.iter().flat_map(|one| one.subtree()).any(looks)
        && !effects.marks.any(&[Mark::Halts, Mark::GasLeft, Mark::Delegates, Mark::Unrepeatable])
        && !has(Role::Parameter, Location::Calldata)
        && !has(Role::Result, Location::Calldata)
        && !shares_memory
        && results.len() < 2
        && results.iter().all(is_flat)
        && !decodes
}
