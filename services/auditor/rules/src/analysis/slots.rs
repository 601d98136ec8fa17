//! Assembly that addresses storage, and whether it depends on where variables lie.

use std::collections::HashSet;

use alloy_primitives::{U256, keccak256};

use super::{
    bounds::constant,
    layout::{SLOT_BYTES, size},
    pinning::names_its_base_slot,
    place::{Place, type_key},
};
use crate::ast::{Kind, Mutability, Node, Role, Tree, Word};

/// A slot number or seed this large was picked to stay clear of the compiler's own layout.
const FAR_BITS: usize = 24;

/// How many names a value is followed through.
const MOST_NAMES: usize = 8;

/// Whether a word is a variable's slot, and not a variable whose own name ends in `_slot`.
fn is_slot(tree: &Tree, word: &Word) -> bool {
    word.is_slot() && word.variable.is_some_and(|id| tree.node(id).name() != &*word.text)
}

/// Whether a constant expression is far from the slots that variables get: a large number, or one
/// made from a hash or from text, which fills a word from the left.
fn is_far_value(value: Node, names: usize) -> bool {
    if let Some(number) = constant(value) {
        return number.bit_len() > FAR_BITS;
    }
    value.subtree().any(|node| {
        let text = if node.is(Kind::Literal) { node.text() } else { "" };
        let is_text = text.starts_with(['"', '\'']) && text.len() > 2;
        let is_large_hex =
            text.starts_with("hex") && text.get(4..6).is_some_and(|byte| byte != "00");
        let named = node.variable().and_then(Node::initial_value).filter(|_| names > 0);
        matches!(node.call_kind(), "keccak256" | "sha3")
            || is_text
            || is_large_hex
            || named.is_some_and(|named| is_far_value(named, names - 1))
    })
}

/// The value that a word stands for, through the variables that only pass it on.
fn origin<'p>(tree: &'p Tree, word: &Word) -> Option<Node<'p>> {
    let first = tree.node(word.variable?).initial_value();
    std::iter::successors(first, |value| value.variable()?.initial_value()).take(MOST_NAMES).last()
}

/// One run of ones says nothing of where a slot lies.
fn is_mask(number: U256) -> bool {
    number.count_ones() + number.trailing_zeros() == number.bit_len()
}

/// Whether a word is a number that is, or is not, far from the slots that variables get.
fn is_far(tree: &Tree, word: &Word) -> Option<bool> {
    let value = match word.variable.map(|id| tree.node(id)).filter(|_| !is_slot(tree, word)) {
        Some(variable) => {
            let fixed = variable.mutability() == Mutability::Constant
                || (variable.is_local() && !variable.is_reassigned());
            let value = variable.initial_value().filter(|v| fixed && v.is_compile_time())?;
            return Some(is_far_value(value, MOST_NAMES));
        }
        None if word.text.starts_with(|c: char| c.is_ascii_digit()) => {
            word.text.parse::<U256>().ok()?
        }
        None => return None,
    };
    Some(value.bit_len() > FAR_BITS)
}

/// The types of storage pointers that assembly may aim at other variables, or at each other's.
pub fn forged_pointer_types(tree: &Tree) -> HashSet<String> {
    let (mut forged, mut placed) = (HashSet::new(), Vec::<(U256, String)>::new());
    for block in tree.of_kind(Kind::Assembly).filter_map(Node::assembly) {
        for (pointer, value) in block.slot_assignments() {
            let Some(ty) = pointer.variable.map(|id| type_key(tree.node(id))) else { continue };
            let slot = match value.variable {
                _ if is_far(tree, value) != Some(true) => None,
                Some(_) => origin(tree, value).and_then(|value| evaluate(value, MOST_NAMES)),
                None => value.text.parse().ok(),
            };
            match slot.filter(|slot| slot.bit_len() > FAR_BITS) {
                Some(slot) => placed.push((slot, ty)),
                None => _ = forged.insert(ty),
            }
        }
    }
    // `layout at` may put variables at any of these slots.
    let anywhere = tree.of_kind(Kind::Contract).any(names_its_base_slot);
    for ours in &placed {
        let is_near = |slot: U256| slot.abs_diff(ours.0).bit_len() <= FAR_BITS;
        let overlaps = placed.iter().any(|theirs| theirs != ours && is_near(theirs.0));
        forged.extend((overlaps || anywhere).then(|| ours.1.clone()));
    }
    forged
}

/// The slot that a constant expression gives, however it is spelled. None also for a hash that may
/// lead into a mapping or an array.
fn evaluate(value: Node, names: usize) -> Option<U256> {
    let (node, names) = (value.bare(), names.checked_sub(usize::from(value.variable().is_some()))?);
    let of = |part: Node| evaluate(part, names);
    if let Some(number) = constant(node) {
        return Some(number);
    }
    if let Some(inner) = node.converted().filter(|_| size(node) == SLOT_BYTES) {
        return of(inner);
    }
    match (node.kind(), node.name(), node.operands()) {
        (Kind::Binary, "+", Some((a, b))) => of(a)?.checked_add(of(b)?),
        (Kind::Binary, "-", Some((a, b))) => of(a)?.checked_sub(of(b)?),
        (Kind::Binary, "&", Some((a, b))) => Some(of(a)? & of(b)?),
        (Kind::Unary, "~", _) if size(node) == SLOT_BYTES => Some(!of(node.inner()?)?),
        _ if node.call_kind() == "keccak256" => {
            Some(keccak256(hashed(node.child(Role::Argument)?, names)?).into())
        }
        _ => of(node.variable()?.initial_value()?),
    }
}

/// The bytes of plain text, or of one far word.
fn hashed(data: Node, names: usize) -> Option<Vec<u8>> {
    let node = data.bare();
    if node.is(Kind::Literal) {
        let text = node.text().strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
        return (!text.contains(['\\', '"', '\''])).then(|| text.into());
    }
    match (node.call_kind(), &node.arguments()[..]) {
        ("abiencode" | "abiencodepacked", &[word]) if word.ty().is_value() => {
            let far = |word: &U256| word.bit_len() > FAR_BITS;
            let word = evaluate(word, names).filter(|_| size(word) == SLOT_BYTES).filter(far)?;
            Some(word.to_be_bytes_vec())
        }
        ("abiencodepacked", &[text]) => hashed(text, names),
        _ => {
            let inner = node.converted().or_else(|| node.variable()?.initial_value())?;
            hashed(inner, names.checked_sub(1)?)
        }
    }
}

/// What assembly can reach through the storage pointers whose slots it reads.
pub fn disclosed_places(tree: &Tree) -> Vec<Place> {
    let mut places = HashSet::new();
    for block in tree.of_kind(Kind::Assembly).filter_map(Node::assembly) {
        let read = block.words.iter().filter(|word| !block.aims(word));
        let pointers = read.filter_map(|word| word.variable).map(|id| tree.node(id));
        places.extend(pointers.filter(|v| v.is_storage_pointer()).map(Place::behind));
    }
    places.into_iter().collect()
}

/// Whether an assembly block may reach a variable by its number or by its neighbours.
pub fn depends_on_layout(tree: &Tree, node: Node) -> bool {
    let Some(block) = node.assembly() else { return false };
    let variable = |word: &Word| word.variable.map(|id| tree.node(id));
    // A value shares its slot with its neighbours, and arithmetic on its slot leads to them.
    let of_value = |word: &Word| variable(word).is_some_and(|v| v.is_stored() && v.ty().is_value());
    let anchored = block.words.iter().any(|word| {
        let is_seed = origin(tree, word).is_some_and(|value| !constant(value).is_some_and(is_mask));
        (is_slot(tree, word) && !block.aims(word)) || (is_seed && is_far(tree, word) == Some(true))
    });
    let mut operands = block
        .operands("sload")
        .chain(block.operands("sstore"))
        .chain(block.slot_assignments().map(|(_, value)| value));
    let is_computed_with = |(at, word): (usize, &Word)| {
        let is_plain = match block.passed_to(at) {
            Some(call) => matches!(&*block.words[call].text, "mstore" | "sload" | "sstore"),
            None => block.kept_in(at).is_none_or(|name| name.variable.is_some()),
        };
        is_slot(tree, word) && !is_plain
    };
    block.words.iter().any(of_value)
        || block.words.iter().enumerate().any(is_computed_with)
        || operands.any(|operand| match is_far(tree, operand) {
            Some(far) => !far,
            None => match variable(operand).filter(|_| !is_slot(tree, operand)) {
                Some(local) => !is_given_symbolic_slot(local),
                None => !anchored,
            },
        })
}

/// Whether a local holds a slot that came from some variable's `.slot`, or from a far constant.
fn is_given_symbolic_slot(local: Node) -> bool {
    let is_symbolic = |source: Node| {
        let far = source.is_compile_time() && is_far_value(source, MOST_NAMES);
        let mut blocks =
            source.callee().into_iter().flat_map(Node::subtree).filter_map(Node::assembly);
        far || blocks.any(|block| block.words.iter().any(Word::is_slot))
    };
    match (local.role(), local.parent()) {
        (Role::Declared, Some(declaration)) => {
            declaration.child(Role::Value).is_some_and(is_symbolic)
        }
        (Role::Parameter, Some(function)) if !function.is_exposed() => {
            function.references().all(|name| {
                let bindings = name.parent().and_then(Node::bindings).unwrap_or_default();
                bindings
                    .iter()
                    .any(|(argument, parameter)| *parameter == local && is_symbolic(*argument))
            })
        }
        _ => false,
    }
}
