//! Names and types for new locals.

use super::patch::{Claim, Patch};
use crate::{
    Program,
    analysis::{
        accesses::{keys_and_leaf, own_names},
        steps::overflowing_operator,
    },
    ast::{Flavor, Kind, Location, Mutability, Node, Role, Type},
};

/// Words that cannot, or should not, name a local.
const TAKEN: &str = "abi abstract addmod address after alias anonymous apply as assembly assert at \
    auto block blockhash bool break byte bytes calldata case catch constant constructor continue \
    contract copyof days default define delete do ecrecover else emit enum error ether event external \
    fallback false final finney fixed for function gasleft gwei hex hours if immutable implements \
    import in indexed inline int interface internal is keccak256 layout leave let library macro \
    mapping match memory minutes modifier msg mulmod mutable new now null of override partial \
    payable pragma private promise public pure receive reference relocatable require return returns \
    revert ripemd160 sealed seconds selfdestruct sha256 sizeof static storage string struct super \
    supports switch szabo this throw transient true try tx type typedef typeof ufixed uint unchecked \
    unicode using var view virtual weeks wei while years";

/// With this little stack to spare, two findings in one function might not fit together.
const TIGHT_STACK: usize = 4;

/// A local that a patch declares.
pub struct Local {
    pub name: String,
    /// Its type, data location and name.
    pub declaration: String,
}

impl<'p> Patch<'p> {
    /// Names a local for the value of an expression, to be declared just before `statement`. None
    /// if the stack has no room, or its type has no name in that file.
    pub fn local(
        &mut self,
        program: &Program,
        statement: Node<'p>,
        value: Node<'p>,
        prefix: &str,
    ) -> Option<Local> {
        let callable = statement.callable()?;
        let wraps_alike = value.in_unchecked() == statement.in_unchecked()
            || value.subtree().all(|node| overflowing_operator(node).is_none());
        let ty = type_text(value).filter(|_| wraps_alike)?;
        self.take_stack(program, statement, 1)?;
        let stem = stem(value);
        let prefixed =
            if value.is(Kind::Call) { joined(&stem, "result") } else { joined(prefix, &stem) };
        let mut wanted = vec![stem.clone(), prefixed];
        if prefix == "new" {
            wanted.remove(0);
        }
        let numbered = (2..).map(|n| format!("{}{n}", joined(prefix, &stem)));
        let style = Style::of_locals(callable);
        let mut names = wanted.into_iter().chain(numbered).map(|name| style.spell(&name));
        let name = names.find(|name| is_free(callable, name))?;
        let ty = if ty == "uint256" && prefers_uint(callable) { "uint".into() } else { ty };
        self.claim(Claim::Name(callable.id, name.clone()));
        self.rely_on_storage_of(value);
        Some(Local { declaration: format!("{ty} {name}"), name })
    }

    pub fn take_stack(&mut self, program: &Program, statement: Node, slots: usize) -> Option<()> {
        let spare = program.headroom(statement).checked_sub(slots)?;
        let claim = Claim::Stack(statement.callable()?.id);
        if spare < TIGHT_STACK {
            self.claim(claim)
        } else {
            self.rely_on(claim)
        }
        Some(())
    }
}

/// How most names of one kind are written.
#[derive(Clone, Copy)]
struct Style {
    leading_underscore: bool,
    trailing_underscore: bool,
    snake_case: bool,
}

impl Style {
    fn of<'p>(declarations: impl Iterator<Item = Node<'p>>) -> Self {
        let names = Vec::from_iter(declarations.map(Node::name));
        let count = |test: fn(&str) -> bool| names.iter().filter(|name| test(name)).count();
        let is_snake = |name: &str| name.trim_matches('_').contains('_');
        Self {
            leading_underscore: 2 * count(|name| name.starts_with('_')) > names.len(),
            trailing_underscore: 2 * count(|name| name.ends_with('_')) > names.len(),
            snake_case: count(is_snake) > count(|name| name.contains(char::is_uppercase)),
        }
    }

    /// Goes by the function's contract, since a flat file holds the code of many authors.
    fn of_locals(callable: Node) -> Self {
        let code = callable.contract().unwrap_or(callable).subtree();
        Self::of(code.filter(|node| node.role() == Role::Declared))
    }

    fn spell(self, camel_case: &str) -> String {
        let name = if self.snake_case { snake_case(camel_case) } else { camel_case.into() };
        let underscore = |wanted| if wanted { "_" } else { "" };
        format!(
            "{}{name}{}",
            underscore(self.leading_underscore),
            underscore(self.trailing_underscore)
        )
    }
}

fn snake_case(camel_case: &str) -> String {
    let mut name = String::new();
    for (previous, letter) in " ".chars().chain(camel_case.chars()).zip(camel_case.chars()) {
        name.extend((letter.is_uppercase() && previous.is_lowercase()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Whether the contract mostly writes `uint` for `uint256`.
fn prefers_uint(callable: Node) -> bool {
    let code = callable.contract().unwrap_or(callable);
    let count = |word| code.file().code(code.span()).filter(|token| token.text == word).count();
    count("uint") > count("uint256")
}

/// The name for a new constant of a contract, which stands for the variable `stem`.
pub fn constant_name(contract: Node, stem: &str) -> Option<String> {
    let is_peer =
        |member: &Node| member.mutability() == Mutability::Constant && !member.is_exposed();
    let style = Style::of(contract.members(Kind::Variable).filter(is_peer));
    let name = Style { snake_case: true, ..style }.spell(&camel_case(stem)).to_ascii_uppercase();
    [name.clone(), format!("{name}_TABLE")].into_iter().find(|name| is_unused(contract, name))
}

/// The name for a new internal function of a contract.
pub fn function_name(contract: Node, stem: &str, ending: &str) -> Option<String> {
    let peers = contract.members(Kind::Function).filter(|f| !f.is_exposed() && !f.is_constructor());
    let name = Style::of(peers).spell(&joined(&camel_case(stem), ending));
    is_unused(contract, &name).then_some(name)
}

/// The names for a new struct of a contract and for a mapping to it, after the keys of another mapping.
pub fn record_name(contract: Node, mapping: Node) -> Option<(String, String)> {
    let key =
        own_names(mapping).find_map(|name| name.accessed_by()?.child(Role::Index)?.variable());
    let subject =
        match (keys_and_leaf(mapping)?.0.first()?.ty(), key.map(|key| camel_case(key.name()))) {
            (Type::Address, _) => "account".into(),
            (_, Some(key)) if key.len() > 2 => key.trim_end_matches("Id").to_owned(),
            _ => "entry".into(),
        };
    let peers = contract.children().filter(|member| member.is_stored() && !member.is_exposed());
    let style = Style::of(peers);
    let mut names = ["Data", "State", "Record", "Details"].into_iter().map(|ending| {
        let name = format!("{subject}{ending}");
        [joined("", &name), style.spell(&name), format!("_{name}"), name]
    });
    let [structure, holder, ..] =
        names.find(|all| all.iter().all(|one| is_unused(contract, one)))?;
    Some((structure, holder))
}

/// Whether no contract that would inherit a new member, nor any base of one, has the word.
pub fn is_unused(contract: Node, name: &str) -> bool {
    let mut family = contract.derived().flat_map(Node::linearization);
    family.all(|one| !one.file().mentions(one.span(), name) && !one.file().symbols.contains(name))
}

/// The names of declarations, for a message.
pub fn listed(declarations: &[Node]) -> String {
    let names: Vec<_> = declarations.iter().map(|node| format!("`{}`", node.name())).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

pub fn is_keyword(name: &str) -> bool {
    let unsized_name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    TAKEN.split(' ').any(|word| word == name) || ["uint", "int", "bytes"].contains(&unsized_name)
}

fn is_free(callable: Node, name: &str) -> bool {
    let mut members =
        callable.contract().into_iter().flat_map(Node::linearization).flat_map(Node::children);
    name.trim_start_matches('_').starts_with(|c: char| c.is_ascii_alphabetic())
        && !is_keyword(name)
        && !callable.file().mentions(callable.span(), name)
        && !callable.file().symbols.contains(name)
        && !members.any(|member| member.name() == name)
}

/// The type of a local that can hold this value, or point at this storage or calldata.
fn type_text(value: Node) -> Option<String> {
    let name = value.type_name();
    let location = match value.ty().location() {
        None => "",
        Some(Location::Calldata) => " calldata",
        Some(_) => " storage",
    };
    let Some((_, path)) = name.split_once(' ').filter(|(first, _)| !first.starts_with("address"))
    else {
        let nameable = !matches!(value.ty(), Type::UserValue(_)) || is_visible(value, &name);
        return nameable.then(|| format!("{name}{location}"));
    };
    let inherited = |owner: &str| {
        value.contract().is_some_and(|c| c.linearization().any(|b| b.name() == owner))
    };
    match path.split_once('.') {
        _ if name.contains('(') => None,
        Some((owner, own)) if inherited(owner) => Some(format!("{own}{location}")),
        _ => is_visible(value, path).then(|| format!("{path}{location}")),
    }
}

fn is_visible(at: Node, path: &str) -> bool {
    path.split(['.', '[']).next().is_some_and(|first| at.file().symbols.contains(first))
}

/// What a person would call the value.
fn stem(value: Node) -> String {
    let node = value.bare();
    if let Some(array) = node.measured() {
        return joined(&stem(array), "length");
    }
    let word = match (node.kind(), node.name()) {
        (Kind::Index, _) => match node.type_declaration().filter(|ty| ty.is(Kind::Struct)) {
            Some(structure) => structure.name(),
            None => return singular(node.inner().map(stem).unwrap_or_default()),
        },
        (Kind::Call, _) if node.flavor() == Flavor::Conversion => {
            return node.converted().map(stem).unwrap_or_default();
        }
        (Kind::Call, _) => match node.callee() {
            Some(callee) => without_verb(callee.name().trim_matches('_')).trim_end_matches("Of"),
            None => "digest",
        },
        (Kind::Binary, "+") => "sum",
        (Kind::Binary, "-") => "difference",
        (Kind::Binary, "*") => "product",
        (Kind::Binary, "/") => "quotient",
        (Kind::Identifier | Kind::Member, name) => name.strip_prefix("s_").unwrap_or(name),
        _ => "result",
    };
    camel_case(word)
}

fn without_verb(name: &str) -> &str {
    let mut rests =
        ["get", "compute", "calculate", "calc"].iter().filter_map(|verb| name.strip_prefix(verb));
    rests.find(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase())).unwrap_or(name)
}

fn camel_case(word: &str) -> String {
    word.split(['_', '$']).filter(|part| !part.is_empty()).fold(String::new(), |name, part| {
        let shouted = !part.contains(|c: char| c.is_ascii_lowercase());
        let part = if shouted { part.to_ascii_lowercase() } else { part.into() };
        match name.is_empty() {
            true => part[..1].to_ascii_lowercase() + &part[1..],
            false => joined(&name, &part),
        }
    })
}

fn joined(first: &str, second: &str) -> String {
    let mut letters = second.chars();
    first.chars().chain(letters.next().map(|c| c.to_ascii_uppercase())).chain(letters).collect()
}

/// What one entry of `balances` or `balanceOf` is called.
fn singular(name: String) -> String {
    let irregular = ["ss", "us", "is", "ies", "ses", "xes", "ches", "shes"]
        .iter()
        .any(|end| name.ends_with(end));
    let entry = name.strip_suffix("Of").or(name.strip_suffix('s').filter(|_| !irregular));
    entry.filter(|entry| entry.len() > 2).unwrap_or(&name).into()
}
