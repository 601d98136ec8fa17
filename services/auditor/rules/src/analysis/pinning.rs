//! Contracts whose storage layout something else depends on.

use std::fmt;

use super::{
    bounds::is_zero, effects::Mark, flow, layout::storage_of, paths::definition, place::Place,
    slots::depends_on_layout,
};
use crate::{
    Program,
    ast::{Flavor, Kind, Mutability, Node, Role, Type, Update},
};

/// Parts of contract names that the common upgrade patterns use.
const UPGRADE_WORDS: &[&str] = &["Upgradeable", "Upgradable", "Initializable", "UUPS", "Proxiable"];
/// How the contracts behind proxies are named.
const LOGIC_ENDINGS: &[&str] =
    &["Implementation", "Impl", "Logic", "Facet", "Singleton", "MasterCopy", "Delegate"];

/// A comment above a contract, or in it, that overrules every guess about it.
const OWN_STORAGE: &str = "gaswise-own-storage";
pub const OVERRULE: &str =
    "if no proxy or clone runs its code, put `// gaswise-own-storage` above the contract";

/// Why a contract's storage must stay put.
pub enum Pin {
    Fact(String),
    /// From names, or from what the code looks like.
    Guess(String),
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fact(why) => f.write_str(why),
            Self::Guess(why) => write!(f, "{why} ({OVERRULE})"),
        }
    }
}

pub fn is_declared_own(contract: Node) -> bool {
    let (file, span) = (contract.file(), contract.span());
    let others = contract.tree().of_kind(Kind::Contract).filter(|other| *other < contract);
    let previous = others.last().filter(|other| other.file().path == file.path);
    let previous = previous.map_or(0, |other| other.span().end);
    let mut comments = file.tokens(previous..span.end).filter(|token| token.is_comment());
    comments.any(|comment| comment.text.contains(OWN_STORAGE))
}

impl Program {
    /// Whether the storage that this contract declares must stay put, in derived ones too.
    pub(crate) fn is_pinned(&self, contract: Node) -> bool {
        contract.derived().any(|derived| self.pin(derived).is_some())
    }

    pub(crate) fn pin<'p>(&'p self, contract: Node<'p>) -> Option<&'p Pin> {
        let guess = || {
            let sign =
                self.upgrade_sign(contract).map(|sign| format!("it looks upgradeable: {sign}"));
            sign.or_else(|| self.delegation(contract))
        };
        let find = || match self.layout_use(contract) {
            Some(why) => Some(Pin::Fact(why)),
            None if contract.is_test() => None,
            None => guess().filter(|_| !is_declared_own(contract)).map(Pin::Guess),
        };
        self.index.pins[&contract.id].get_or_init(find).as_ref()
    }

    fn layout_use<'p>(&'p self, contract: Node<'p>) -> Option<String> {
        if names_its_base_slot(contract) {
            return Some("`layout at` places its storage, as for an EIP-7702 account".into());
        }
        if let Some(code) = self.delegates(contract) {
            return Some(format!("`{}` lets other code run on its storage", code.name()));
        }
        let mut code = contract.reach().flat_map(Node::subtree);
        let block = code.find(|node| depends_on_layout(&self.tree, *node))?;
        Some(format!("`{}` addresses storage by slot number", block.callable()?.name()))
    }

    /// Whether only an account that construction names may call a function. Behind a proxy, where
    /// no constructor ran, nobody could.
    fn needs_constructor<'p>(&'p self, contract: Node<'p>, function: Node<'p>) -> bool {
        let built = self.effects_of_all(contract.linearization().flat_map(Node::construction));
        let effects = self.summary(function);
        let guards = |variable: Node| {
            let place = Place::whole(variable);
            *variable.ty() == Type::Address
                && (variable.initial_value().is_some() || self.names_in_write(&built, &place))
                && self.names_in_read(effects, &place)
                && !self.names_in_write(effects, &place)
        };
        effects.has(Mark::Message) && storage_of(contract).any(guards)
    }

    /// Whether a function is an initializer by its shape: it runs only while a variable is zero, and
    /// sets it for good. Either construction has set it too, which leaves the function to clones,
    /// or it is an address and no constructor fills storage.
    fn claims<'p>(&'p self, contract: Node<'p>, function: Node<'p>) -> bool {
        let checks = function.with_callees().into_iter().flat_map(checks_in);
        checks.filter_map(must_be_zero).any(|variable| {
            let (place, is_address) = (Place::whole(variable), *variable.ty() == Type::Address);
            let is_set = |value: Node| !is_zero(value) && (is_address || value.is_compile_time());
            let sets = |update: Update| update.operator == "=" && update.value.is_some_and(is_set);
            let constructors = contract.linearization().filter_map(Node::constructor);
            let built = self.effects_of_all(constructors);
            self.names_in_write(self.summary(function), &place)
                && variable.references().filter_map(Node::updated_by).all(sets)
                && (self.names_in_write(&built, &place)
                    || variable.initial_value().is_some_and(is_set)
                    || (is_address && !built.writes_storage()))
        })
    }

    fn upgrade_sign<'p>(&'p self, contract: Node<'p>) -> Option<String> {
        let named = |base: &Node| {
            base.flavor() == Flavor::Plain
                && UPGRADE_WORDS.iter().any(|word| base.name().contains(word))
        };
        if let Some(base) = contract.linearization().find(named) {
            return Some(format!("it is or inherits `{}`", base.name()));
        }
        if let Some(gap) =
            storage_of(contract).find(|v| v.name().starts_with("__") && v.name().contains("gap"))
        {
            return Some(format!("it reserves slots with `{}`", gap.name()));
        }
        let sets_up = |f: &Node<'p>| {
            (is_initializer(*f) || self.claims(contract, *f))
                && !self.needs_constructor(contract, *f)
        };
        if let Some(function) = contract.entry_points().into_iter().find(sets_up) {
            return Some(format!("`{}` sets it up in place of a constructor", function.name()));
        }
        if let Some(code) = contract.reach().find(|code| checks_in(*code).any(refuses_own_address))
        {
            return Some(format!("`{}` refuses to run at the contract's own address", code.name()));
        }
        let name = contract.name();
        let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        let named_as_logic = (unnumbered != name && unnumbered.ends_with('V'))
            || LOGIC_ENDINGS.iter().any(|ending| name.ends_with(ending));
        // A constructor that fills storage is of no use behind a proxy.
        let mut constructors = contract.linearization().filter_map(Node::constructor);
        if constructors.any(|constructor| self.summary(constructor).writes_storage()) {
            return None;
        }
        if named_as_logic {
            return Some(
                "it is named like a version behind a proxy, and no constructor sets it up".into(),
            );
        }
        let inherited = storage_of(contract).find(|&variable| {
            variable.initial_value().is_none()
                && variable.references().next().is_some()
                && !variable.references().any(|name| name.is(Kind::Assembly))
                && self.writers(&Place::whole(variable)).is_empty()
        });
        let inherited = inherited.filter(|_| contract.is_deployable())?;
        Some(format!("it reads `{}`, which only other code can have written", inherited.name()))
    }

    fn delegates<'p>(&'p self, contract: Node<'p>) -> Option<Node<'p>> {
        contract.reach().find(|code| self.is_marked(*code, Mark::Delegates))
    }

    fn delegation<'p>(&'p self, contract: Node<'p>) -> Option<String> {
        if self.may_be_cloned(contract) {
            return Some("it looks like a template for clones".into());
        }
        let proxies = self.index.proxies.get_or_init(|| {
            let contracts = self.tree.of_kind(Kind::Contract);
            contracts
                .filter(|c| c.is_deployable() && self.delegates(*c).is_some())
                .map(|c| c.id)
                .collect()
        });
        let proxy = proxies
            .iter()
            .map(|&id| self.tree.node(id))
            .find(|proxy| self.may_delegate_to(*proxy, contract))?;
        Some(format!("`{}` may delegate to it", proxy.name()))
    }

    /// Whether raw bytecode is deployed and then taken for this contract, or a contract that deploys
    /// raw bytecode also deploys this one, just for its address.
    fn may_be_cloned(&self, contract: Node) -> bool {
        let creations =
            contract.references().filter_map(|name| name.parent().filter(|p| p.is(Kind::New)));
        let for_address =
            |creation: &Node| creation.ancestors().take(3).any(|outer| outer.converted().is_some());
        let is_raw = |code: Node| self.effects(code).has(Mark::DeploysRaw);
        let mut converted = contract.references().filter_map(|name| name.parent()?.converted());
        converted.any(|address| {
            is_raw(address)
                || address
                    .variable()
                    .filter(|v| v.is_local())
                    .and_then(Node::callable)
                    .is_some_and(is_raw)
        }) || creations
            .filter(for_address)
            .filter_map(Node::contract)
            .any(|factory| factory.reach().any(is_raw))
    }

    fn may_delegate_to<'p>(&'p self, proxy: Node<'p>, logic: Node<'p>) -> bool {
        let described = |variable: Node<'p>| (variable.name(), variable.type_name());
        let (theirs, ours): (Vec<_>, Vec<_>) = (
            storage_of(proxy).map(described).collect(),
            storage_of(logic).map(described).collect(),
        );
        let mirrored =
            !theirs.is_empty() && (ours.starts_with(&theirs) || theirs.starts_with(&ours));
        let functions = logic.entry_points();
        let delegating = || proxy.reach().filter(|code| self.effects(*code).has(Mark::Delegates));
        let named = delegating().flat_map(Node::subtree).any(|node| {
            node.target() == Some(logic)
                || (node.is(Kind::Literal)
                    && functions.iter().any(|f| {
                        node.text().get(1..).is_some_and(|s| s.starts_with(&f.signature()))
                    }))
        });
        // One function that handles both, such as `new Proxy(address(new Logic()))`.
        let paired = proxy.references().filter_map(Node::callable).any(|function| {
            function.subtree().any(|node| {
                node.is(Kind::New) && node.children().any(|t| t.target() == Some(logic))
            })
        });
        let held =
            proxy.subtree().any(|node| node.is(Kind::TypeName) && node.target() == Some(logic));
        let constructed = logic.linearization().any(|base| base.constructor().is_some());
        !ours.is_empty()
            && (named
                || paired
                || held
                || (mirrored && !constructed)
                || (mirrored && theirs.len() > 1))
    }
}

pub(super) fn names_its_base_slot(contract: Node) -> bool {
    let head = contract.file().code(contract.span()).map(|token| token.text);
    let head: Vec<_> = head.take_while(|word| *word != "{").collect();
    head.windows(2).any(|words| words == ["layout", "at"])
}

fn is_initializer(function: Node) -> bool {
    let spelled = function.name().trim_start_matches('_');
    let name = spelled.to_ascii_lowercase();
    let inits_something =
        spelled.strip_prefix("init").is_some_and(|rest| !rest.starts_with(char::is_lowercase));
    let guarded =
        |invocation: Node| invocation.callee().is_some_and(|m| m.name().ends_with("nitializer"));
    function.mutability() != Mutability::ReadOnly
        && (["initialize", "initialise", "reinitialize", "upgradeto"]
            .iter()
            .any(|start| name.starts_with(start))
            || inits_something
            || name == "setup"
            || name.ends_with("_init")
            || function.all(Role::Modifier).any(guarded))
}

/// The conditions that the body's own statements insist on, each with the value that passes.
fn checks_in(code: Node<'_>) -> impl Iterator<Item = (Node<'_>, bool)> {
    flow::conjuncts(
        code.body().into_iter().flat_map(Node::children).filter_map(flow::check).collect(),
    )
}

/// The state variable that a check lets pass only while it is zero.
fn must_be_zero((condition, value): (Node<'_>, bool)) -> Option<Node<'_>> {
    let tested = match (condition.name(), value, condition.operands()) {
        ("==", true, Some((a, b))) | ("!=", false, Some((a, b))) if is_zero(b) => a,
        (_, false, None) => condition,
        _ => return None,
    };
    tested.converted().unwrap_or(tested).variable().filter(|variable| variable.is_stored())
}

/// Whether a check passes only away from the address that an immutable recorded at deployment.
fn refuses_own_address((condition, value): (Node, bool)) -> bool {
    let is_recorded = |side: Node| {
        let variable = side.variable().filter(|v| v.mutability() == Mutability::Immutable);
        variable.and_then(definition).is_some_and(Node::is_this)
    };
    matches!((condition.name(), value), ("!=", true) | ("==", false))
        && condition.children().any(Node::is_this)
        && condition.children().any(is_recorded)
}
