//! Chooses what each prompt shows, along the call graph and within a model's context.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use gaswise_solidity::ast::{Node, Role};

use crate::code::{Code, View, overlap};

/// One prompt of stage 1.
pub(crate) struct Part {
    /// The pieces that it is there for. The rest of the view is what they use.
    pub subjects: Vec<usize>,
    pub view: View,
}

/// Parts for all editable code, file by file. With a profile, those that use most gas come first.
/// A part is larger than `room` only if its one subject is.
pub(crate) fn parts(code: &Code, room: u64) -> Vec<Part> {
    let node = |piece: usize| code.pieces[piece].node;
    let is_subject = |&piece: &usize| {
        code.pieces[piece].is_editable && (node(piece).body().is_some() || node(piece).is_stored())
    };
    let mut subjects = Vec::from_iter((0..code.pieces.len()).filter(is_subject));
    let mut parts = Vec::new();
    for in_file in subjects.chunk_by_mut(|&a, &b| node(a).file().path == node(b).file().path) {
        // Most variables will have been shown with the code by then.
        in_file.sort_by_cached_key(|&piece| (node(piece).is_stored(), Reverse(code.gas_in(piece))));
        parts.extend(split(code, in_file, room));
    }
    parts.sort_by_cached_key(|part| Reverse(part.gas(code)));
    parts
}

impl Part {
    fn gas(&self, code: &Code) -> u64 {
        self.subjects.iter().map(|&subject| code.gas_in(subject)).sum()
    }

    /// Smaller parts with the same subjects, or none if there are no such.
    pub fn halve(&self, code: &Code) -> Vec<Self> {
        let size = code.size(&self.view);
        let smaller = split(code, &self.subjects, size / 2);
        if smaller.iter().all(|part| code.size(&part.view) < size) { smaller } else { Vec::new() }
    }
}

fn split(code: &Code, subjects: &[usize], room: u64) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for &subject in subjects {
        let (node, mut view) = (code.pieces[subject].node, code.framed(subject));
        let used = uses(&[node]);
        // What it uses gets half of the room that it leaves, so that subjects can share a part.
        let limit = (room + code.size(&view)) / 2;
        add(code, &mut view, [used.clone(), uses(&used), state(&[node])].concat(), limit);
        let fits = |part: &Part| code.size(part.view.union(&view)) <= room;
        let holding = |part: &Part| view.is_subset(&part.view) && fits(part);
        let last = parts.len().checked_sub(1).filter(|&last| fits(&parts[last]));
        match parts.iter().position(holding).or(last) {
            Some(part) => {
                parts[part].subjects.push(subject);
                parts[part].view.extend(view);
            }
            None => parts.push(Part { subjects: vec![subject], view }),
        }
    }
    parts
}

/// What stage 3 needs to settle a claim about these places. They are shown whatever the room.
pub(crate) fn around(code: &Code, places: &[Range<usize>], room: u64) -> View {
    let (mut view, mut homes, mut named) = (View::new(), Vec::new(), Vec::new());
    for place in places {
        for piece in code.pieces_in(place) {
            let (home, bytes) = (code.pieces[piece].node, code.bytes(place));
            let quoted = home.subtree().filter(|node| overlap(&node.span(), &bytes));
            named.extend(quoted.filter_map(Node::target).filter(|target| target.is_stored()));
            view.extend(code.framed(piece));
            homes.push(home);
        }
    }
    let used = uses(&homes);
    add(code, &mut view, [used.clone(), users(&homes), uses(&used), users(&named)].concat(), room);
    // These matter less often, and every token is paid for.
    let callables = || homes.iter().copied().filter(|home| home.is_code());
    let distant =
        callables().flat_map(Node::with_callees).chain(callables().flat_map(Node::with_callers));
    add(code, &mut view, state(&homes).into_iter().chain(distant).collect(), room / 2);
    view
}

/// Adds, in order, those that fit.
fn add(code: &Code, view: &mut View, declarations: Vec<Node>, room: u64) {
    let mut used = code.size(&*view);
    for piece in declarations.into_iter().filter_map(|node| code.piece_of(node)) {
        let new = &code.framed(piece) - &*view;
        if used + code.size(&new) <= room {
            used += code.size(&new);
            view.extend(new);
        }
    }
}

/// The declarations that these name, and whatever their calls may run in a derived contract.
fn uses<'a>(declarations: &[Node<'a>]) -> Vec<Node<'a>> {
    let named = declarations.iter().flat_map(|one| one.subtree()).flat_map(|node| {
        let in_assembly = node.assembly().into_iter().flat_map(|block| block.variables());
        node.callees()
            .into_iter()
            .chain(node.target())
            .chain(in_assembly.map(move |id| node.at(id)))
    });
    holders(named)
}

/// The declarations that name these, a struct's members, or a function that these override.
fn users<'a>(declarations: &[Node<'a>]) -> Vec<Node<'a>> {
    let members = declarations.iter().flat_map(|one| one.subtree());
    let members = members.filter(|node| node.role() == Role::Member);
    let overrides = declarations.iter().filter(|one| one.is_code()).flat_map(|one| one.overrides());
    holders(members.chain(overrides).flat_map(Node::references))
}

/// The stored variables of their contracts, inherited ones included.
fn state<'a>(declarations: &[Node<'a>]) -> Vec<Node<'a>> {
    let bases = declarations.iter().filter_map(|one| one.contract()).flat_map(Node::linearization);
    holders(bases.flat_map(Node::children).filter(|member| member.is_stored()))
}

/// The declarations that these nodes are, or are in, each once.
fn holders<'a>(nodes: impl Iterator<Item = Node<'a>>) -> Vec<Node<'a>> {
    let mut seen = BTreeSet::new();
    let declarations = nodes.filter_map(|node| node.enclosing(Node::is_declaration));
    declarations.filter(|declaration| seen.insert(declaration.id)).collect()
}

#[cfg(test)]
mod tests {
    use gaswise_schemas::profile::LineGas;
    use gaswise_workload::Profile;

    use super::*;
    use crate::code::tests::with_code;

    /// `f{n}` stands on line `n + 3`.
    fn many_functions() -> String {
        let functions: String =
            (0..40).map(|n| format!("  function f{n}() public {{ total += {n}; }}\n")).collect();
        let huge = "total++; ".repeat(200);
        format!(
            "contract A {{\n  uint total;\n{functions}  function huge() public {{ {huge} }}\n}}"
        )
    }

    #[test]
    fn every_function_is_shown_once_with_the_state_and_within_the_room() {
        with_code(&many_functions(), None, |code, whole| {
            let (fitting, too_long): (Vec<_>, Vec<_>) =
                parts(code, 150).into_iter().partition(|part| code.size(&part.view) <= 150);
            let shown = Vec::from_iter(fitting.iter().map(|part| code.show(&part.view)));
            for text in &shown {
                assert!(text.contains("contract A {\n  uint total;") && text.ends_with("\n}"));
            }
            assert!((0..40).all(|n| shown.concat().matches(&format!("f{n}(")).count() == 1));
            let [huge] = too_long.as_slice() else { panic!() };
            assert_eq!(code.pieces[huge.subjects[0]].node.name(), "huge");
            assert!(huge.halve(code).is_empty() && fitting[0].halve(code).len() > 1);
            assert_eq!(parts(code, 10_000)[0].view, whole);
        });
    }

    #[test]
    fn the_hottest_code_comes_first_with_its_gas() {
        let line = |line, gas| LineGas {
            file: Some("A.sol".into()),
            line: Some(line),
            gas,
            text: String::new(),
        };
        let lines = vec![line(40, 9000), line(23, 990), line(4, 10)];
        let profile = Profile { own_gas: 10_000, lines, ..Profile::default() };
        with_code(&many_functions(), Some(&profile), |code, _| {
            let first = code.show(&parts(code, 80)[0].view);
            assert!(first.contains("total += 37; } /* 9000 gas */"), "{first}");
            assert!(first.contains("total += 20; } /* 990 gas */"), "{first}");
            assert!(first.contains("total += 1; }\n"), "{first}");
        });
    }

    #[test]
    fn a_claim_is_shown_with_its_callees_inherited_modifiers_and_callers() {
        let text = "contract Ownable { address owner; function renounce() public {}
                modifier onlyOwner() { require(msg.sender == owner); _; } }
            contract Base is Ownable { uint fee;
                function setFee(uint to) public { fee = to; }
                function hook() internal virtual {}
                function charge() internal onlyOwner { hook(); emit Paid(fee + fee); }
                event Paid(uint); function unrelated() public {} }
            contract A is Base { function hook() internal override { deep(); }
                function deep() private {} function pay() public { charge(); } }
            contract Test is A { function testCharge() public { charge(); } }";
        with_code(text, None, |code, whole| {
            let places = code.find(&whole, "fee + fee");
            let shown = code.show(&around(code, &places, 1000));
            for needed in [
                "modifier onlyOwner",
                "address owner",
                "override",
                "deep() private",
                "pay(",
                "setFee",
            ] {
                assert!(shown.contains(needed), "{needed} in {shown}");
            }
            assert!(["renounce", "unrelated", "testCharge"].iter().all(|not| !shown.contains(not)));
            let least = code.show(&around(code, &places, 0));
            assert!(least.contains("fee + fee") && !least.contains("modifier"), "{least}");
        });
    }
}
