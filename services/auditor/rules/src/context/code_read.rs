//! Contracts whose bytecode, or its hash or size, the project's logic depends on.

use std::collections::BTreeSet;

use alloy_primitives::U256;

use super::{
    Hazard, HazardKind,
    assembly::number,
    calls::{Names, place_of},
    change::Change,
};
use crate::{
    analysis::{
        bounds::{constant, is_zero},
        paths::definition,
    },
    ast::{Assembly, Flavor, Kind, Node, Role, Type, Word},
};

/// No compiled contract is this small, so a comparison with it only asks what kind of account it is.
const TINY_CODE: u64 = 64;
/// How many names and operations a value is followed through.
const MOST_STEPS: usize = 16;
/// How the hash of no code starts.
const EMPTY_HASH: &str = "c5d24601";

#[derive(Debug, Default)]
pub struct Reads {
    /// The contracts whose code is read as the program runs.
    read: Names,
    /// Those whose hash may be written down. The metadata in it covers every imported file.
    hashed: Names,
}

impl Reads {
    pub fn new<'p>(contracts: impl Iterator<Item = Node<'p>>) -> Self {
        let mut reads = Self::default();
        let (mut salted, mut derivation) = (Vec::new(), None);
        for contract in contracts {
            for node in contract.reach().flat_map(Node::subtree) {
                salted.extend(salted_contract(node).map(|created| created.name().to_owned()));
                if let Some(created) = salted_contract(node).filter(|_| address_matters(node)) {
                    let why = format!("{} depends on where `CREATE2` puts it", place_of(node));
                    reads.hashed.insert(created.name(), &why);
                }
                if derives_address(node) {
                    let why = format!("{} depends on a hash of init code", place_of(node));
                    let around = node.enclosing(Node::is_declaration).unwrap_or(node);
                    let casts = around.subtree().filter(|n| n.converted().is_some());
                    let named = casts.filter_map(|cast| cast.inner()?.target());
                    let named: Vec<_> = named.flat_map(family).collect();
                    reads.hashed.add(Some(&named), &why);
                    derivation.get_or_insert(why);
                }
                for (owners, is_hash) in code_owners(node, contract) {
                    let names = if is_hash { &mut reads.hashed } else { &mut reads.read };
                    names.add(owners.as_deref(), &format!("{} reads it", place_of(node)));
                }
            }
        }
        derivation.iter().for_each(|why| reads.hashed.add(Some(&salted), why));
        reads
    }

    pub fn hazard<'p>(&self, change: &Change<'p>, contract: Node<'p>) -> Option<Hazard> {
        let hashed = self.hashed.why(contract.name());
        let why = hashed.or(self.read.why(contract.name()))?;
        let edited = change.first_in(contract.with_created().into_iter().flat_map(Node::reach));
        let rebuilt = change.settings_differ()
            || (hashed.is_some() && !imported_files(contract).is_disjoint(&change.files));
        Some(HazardKind::CodeRead.at(edited.or(rebuilt.then_some(contract))?).because(why))
    }
}

fn imported_files(contract: Node<'_>) -> BTreeSet<&str> {
    let (mut files, mut pending) = (BTreeSet::new(), vec![&*contract.file().path]);
    while let Some(file) = pending.pop() {
        if files.insert(file) {
            let imports = contract.tree().of_kind(Kind::Import);
            pending.extend(imports.filter(|import| import.file().path == file).map(Node::name));
        }
    }
    files
}

/// The names of the contracts that an address of this type may hold.
fn family(contract: Node) -> Vec<String> {
    contract.derived().map(|derived| derived.name().into()).collect()
}

/// The contract that this node may deploy with `CREATE2`.
fn salted_contract(node: Node<'_>) -> Option<Node<'_>> {
    let options = node.parent().filter(|parent| parent.is(Kind::CallOptions));
    let has_salt = options.is_some_and(|o| o.file().mentions(o.span(), "salt"));
    node.embedded_contract().filter(|_| has_salt || !node.is(Kind::New))
}

/// Whether a salted `new` looks mined for an address, or that address is examined.
fn address_matters(new: Node) -> bool {
    let Some(options) = new.parent().filter(|parent| parent.is(Kind::CallOptions)) else {
        return false;
    };
    let is_mined = |salt: Node| {
        let is_word = *salt.ty() == Type::FixedBytes(32) || salt.text().len() == "0x".len() + 64;
        is_word && salt.is_compile_time() && !is_zero(salt)
    };
    let own_bits =
        |node: Node| node.ty().max().is_some() && node.converted().is_some_and(Node::is_this);
    let created = new.embedded_contract().into_iter().flat_map(Node::reach);
    options.all(Role::Other).any(is_mined)
        || options.parent().is_some_and(|creation| is_examined(creation, 0))
        || created.flat_map(Node::subtree).any(own_bits)
}

/// Whether an address is turned into a number, or compared with one that is not zero. A library's
/// sets and transfers take any address for a number, so there it counts only if they compute with it.
fn is_examined(address: Node, depth: usize) -> bool {
    let Some(user) = address.wrapped().parent().filter(|_| depth < MOST_STEPS) else {
        return false;
    };
    let assigned =
        user.update().filter(|u| u.value == Some(address)).and_then(|u| u.target.variable());
    let parameter = || {
        let is_receiver = user.is(Kind::Member) && user.target().is_some_and(Node::is_code);
        let call = if is_receiver { user.parent()? } else { user };
        let bound = (call.call_kind() == "internal").then(|| call.bindings())??;
        Some(bound.into_iter().find(|(given, _)| *given == address.wrapped())?.1)
    };
    let by_callers = || {
        let names = user.callable().into_iter().flat_map(Node::references);
        names.filter_map(Node::parent).any(|call| is_examined(call, depth + 1))
    };
    match user.declared().or(assigned).or_else(parameter) {
        Some(variable) => {
            let examines = |name: Node| match name.assembly() {
                Some(block) => block.readings(variable.name()).any(|at| takes_bits(block, at)),
                None => is_examined(name, depth + 1),
            };
            variable.references().any(examines) || (variable.role() == Role::Result && by_callers())
        }
        None if user.is(Kind::Return) => by_callers(),
        None if user.converted().is_some() => {
            let in_library = user.contract().is_some_and(|c| c.flavor() == Flavor::Library);
            let counts = |max: U256| !in_library || max.bit_len() < 160;
            user.ty().max().is_some_and(counts) || is_examined(user, depth + 1)
        }
        None => {
            let may_be_expected = |side: Node| !is_zero(side) && side.name() != "sender";
            user.is(Kind::Binary) && user.children().all(may_be_expected)
        }
    }
}

/// Whether assembly orders the address at this position, or looks at a part of it.
fn takes_bits(block: &Assembly, at: usize) -> bool {
    block.passed_to(at).is_some_and(|call| match &*block.words[call].text {
        "lt" | "gt" | "mod" | "div" | "shr" | "byte" => true,
        "and" => block.arguments(call).into_iter().filter_map(number).any(|mask| mask < u64::MAX),
        _ => false,
    })
}

/// Whether it works out a `CREATE2` address from a hash that it is given, or holds such a hash.
fn derives_address(node: Node) -> bool {
    let is_marker = |part: Node| {
        let values = std::iter::successors(Some(part.bare()), |value| {
            value.converted().or_else(|| value.variable()?.initial_value())
        });
        values.take(8).any(|value| {
            let text = value.text().to_ascii_lowercase().replace('\'', "\"");
            matches!(&*text, "0xff" | "255" | "hex\"ff\"" | "\"\\xff\"" | "type(uint8).max")
        })
    };
    let derives = match node.assembly() {
        Some(block) => {
            let is_length =
                |size: &[Word]| matches!(size, [w] if matches!(&*w.text, "85" | "0x55"));
            block.calls("keccak256").any(|arguments| arguments.last().is_some_and(|s| is_length(s)))
        }
        None if node.is(Kind::Variable) => {
            let name = node.name().to_ascii_lowercase();
            *node.ty() == Type::FixedBytes(32)
                && node.initial_value().is_some_and(|value| value.is(Kind::Literal))
                && (name.contains("code") || name.contains("init"))
                && name.contains("hash")
        }
        None => {
            matches!(node.call_kind(), "abiencodepacked" | "bytesconcat")
                && node.child(Role::Argument).is_some_and(is_marker)
        }
    };
    let computes_hash = |code: Node| code.subtree().any(|part| part.name() == "creationCode");
    derives && !node.enclosing(Node::is_declaration).is_some_and(computes_hash)
}

/// The contracts whose code a node reads, or none if they may be any; and whether it takes a hash.
type Read = (Option<Vec<String>>, bool);

fn code_owners(node: Node, deployed: Node) -> Vec<Read> {
    if let Some(block) = node.assembly() {
        return in_assembly(node, block, deployed);
    }
    let Some(base) = node.inner().filter(|_| node.is(Kind::Member)) else { return Vec::new() };
    if let Some(embedded) = node.embedded_contract() {
        return vec![(Some(vec![embedded.name().into()]), false)];
    }
    let size = node.accessed_by().filter(|access| access.name() == "length");
    let is_read = *base.ty() == Type::Address
        && node.target().is_none()
        && matches!(node.name(), "code" | "codehash")
        && !only_tests_for_code(size.unwrap_or(node), 0)
        && !(size.is_some() && holds_data(node));
    let owners = || match base.is_this() {
        true => Some(vec![deployed.name().into()]),
        false => held_at(base.bare().converted()?),
    };
    Vec::from_iter(is_read.then(|| (owners(), size.is_none())))
}

/// The contracts that a value of a contract's type may be. Any may stand behind an interface.
fn held_at(value: Node) -> Option<Vec<String>> {
    let ty = value.type_name();
    let name = ty.strip_prefix("contract ")?;
    let contract = value.tree().of_kind(Kind::Contract).find(|c| c.name() == name)?;
    contract.is_deployable().then(|| family(contract))
}

fn in_assembly(node: Node, block: &Assembly, deployed: Node) -> Vec<Read> {
    let mut reads = Vec::new();
    for (at, word) in block.words.iter().enumerate().filter(|(_, word)| word.variable.is_none()) {
        let is_own = block.words.get(at + 2).is_some_and(|next| &*next.text == "address");
        let is_used = || !assembly_only_tests(node, block, at, 0);
        // As a place in memory, `codesize()` is only a cheap way to write any number.
        let is_data = || match block.passed_to(at) {
            Some(call) => matches!(&*block.words[call].text, "eq" | "mstore" | "sstore"),
            None => true,
        };
        let (is_own, is_hash) = match &*word.text {
            // Copying from past the end of the code is a way to clear memory.
            "codecopy" if !block.uses("codesize") => (true, false),
            "codesize" if is_data() && is_used() => (true, false),
            "extcodecopy" if is_own || block.uses("keccak256") || copies_from_start(block) => {
                (is_own, true)
            }
            "extcodesize" if is_used() && !holds_data(node) => (is_own, false),
            "extcodehash" if is_used() => (is_own, true),
            _ => continue,
        };
        reads.push((is_own.then(|| vec![deployed.name().into()]), is_hash));
    }
    reads
}

/// Whether it copies an account's code from the first byte. Data that is kept as code starts at the
/// second, or has its first byte land in the length of the copy.
fn copies_from_start(block: &Assembly) -> bool {
    block.calls("extcodecopy").any(|arguments| match arguments[..] {
        [_, to, from, _] => {
            number(from) == Some(0) && to.chunks(1).all(|word| number(word) != Some(31))
        }
        _ => false,
    })
}

/// Whether the size or hash at this position only tells an account with code from one without.
fn assembly_only_tests(node: Node, block: &Assembly, at: usize, depth: usize) -> bool {
    let means_none = |side: &&[Word]| {
        number(side).is_some_and(|size| size <= TINY_CODE)
            || matches!(side, [hash] if hash.text.contains(EMPTY_HASH))
    };
    let tests = |at: usize| assembly_only_tests(node, block, at, depth + 1);
    match (block.passed_to(at), block.kept_in(at)) {
        _ if depth > MOST_STEPS => false,
        (Some(call), _) => match &*block.words[call].text {
            "iszero" | "pop" => true,
            "eq" | "lt" | "gt" => block.arguments(call).iter().any(means_none),
            "or" | "mul" => tests(call),
            _ => false,
        },
        (None, Some(name)) => match name.variable.map(|id| node.at(id)) {
            Some(local) => *local.ty() == Type::Bool || is_only_tested(local, depth),
            None => block.readings(&name.text).all(tests),
        },
        // The condition of an `if`, or of a `for`.
        (None, None) => matches!(&*block.words[at - 1].text, "if" | "}"),
    }
}

/// Whether it lies in a library that keeps data as code, as SSTORE2 does.
fn holds_data(node: Node) -> bool {
    let blocks = node.contract().into_iter().flat_map(Node::subtree).filter_map(Node::assembly);
    blocks.into_iter().any(|block| block.uses("extcodecopy") && block.uses("mstore"))
        && node.contract().is_some_and(|c| c.flavor() == Flavor::Library)
}

fn is_only_tested(local: Node, depth: usize) -> bool {
    let tests = |name: Node| match name.assembly() {
        Some(block) => {
            block.readings(local.name()).all(|at| assembly_only_tests(name, block, at, depth + 1))
        }
        None => only_tests_for_code(name, depth + 1),
    };
    local.role() == Role::Declared && local.references().all(tests)
}

/// Whether a size or hash only tells an account with code from one without.
fn only_tests_for_code(value: Node, depth: usize) -> bool {
    let Some(user) = value.wrapped().parent().filter(|_| depth < MOST_STEPS) else { return false };
    let means_none = |other: Node| {
        let other = other.variable().and_then(definition).unwrap_or(other);
        constant(other).is_some_and(|number| number <= U256::from(TINY_CODE))
            || other.text().contains(EMPTY_HASH)
            || (other.call_kind() == "keccak256" && other.text().contains("\"\""))
    };
    match user.declared() {
        Some(local) => is_only_tested(local, depth),
        None => {
            user.is(Kind::Binary)
                && *user.ty() == Type::Bool
                && user.children().any(|side| side != value.wrapped() && means_none(side))
        }
    }
}
