//! Inheritance, and which function a name runs in each deployed contract.

use std::collections::BTreeSet;

use crate::ast::{Flavor, Kind, Location, Node, Role, Visibility};

/// Contracts.
impl<'p> Node<'p> {
    /// Whether the audited code deploys this contract or one derived from it, and no other
    /// compilation uses it. If not, unseen contracts may override and write whatever they may.
    pub fn is_closed(self) -> bool {
        !self.file().shared && self.derived().any(|c| c.is_deployable() && c.file().audited)
    }

    /// The functions that callers of this contract can name, inherited ones included.
    pub fn entry_points(self) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        (self.linearization().flat_map(|base| base.members(Kind::Function)))
            .filter(|f| f.is_exposed() && !f.is_constructor() && f.body().is_some())
            .filter(|f| seen.insert(f.signature()))
            .collect()
    }

    /// The code that this contract itself adds to construction.
    pub fn construction(self) -> impl Iterator<Item = Self> {
        self.children().filter(|member| {
            member.is(Kind::Inheritance)
                || member.is_constructor()
                || member.child(Role::Value).is_some()
        })
    }

    /// Whether any code deploys this contract with `new`.
    pub fn is_created(self) -> bool {
        self.references().any(|name| name.parent().is_some_and(|parent| parent.is(Kind::New)))
    }

    /// This contract's own function or modifier with the same signature.
    fn counterpart(self, callable: Node) -> Option<Self> {
        let shape = |p: Node| (p.type_name(), p.ty().is_in(Location::Storage));
        self.members(callable.kind()).find(|other| {
            other.name() == callable.name()
                && other
                    .all(Role::Parameter)
                    .map(shape)
                    .eq(callable.all(Role::Parameter).map(shape))
        })
    }
}

/// Functions and modifiers, and the names that stand for them.
impl<'p> Node<'p> {
    /// The other functions that override this one, or that it overrides.
    pub fn overrides(self) -> BTreeSet<Self> {
        let family = self.contract().into_iter().flat_map(Self::derived);
        let found = family.flat_map(Self::linearization).filter_map(|c| c.counterpart(self));
        found.filter(|other| *other != self).collect()
    }

    fn is_member_of(self, builtin: &str) -> bool {
        self.is(Kind::Member) && self.inner().is_some_and(|base| base.bare().is_builtin(builtin))
    }

    /// Whether the most derived contract decides what this name runs.
    fn is_virtual(self, declaration: Node) -> bool {
        let is_path = || {
            let mut name = self.file().code(self.span()).take_while(|word| word.text != "(");
            name.any(|word| word.text.contains('.'))
        };
        let unqualified = self.is(Kind::Identifier) || (self.is(Kind::Invocation) && !is_path());
        self.is_member_of("this")
            || unqualified
                && declaration.contract().is_some_and(|c| c.flavor() != Flavor::Library)
                && declaration.visibility() != Visibility::Private
                && declaration.is_open()
    }

    /// What this name runs when `deployed` is the most derived contract.
    pub fn resolve(self, deployed: Self) -> Option<Self> {
        let declaration = self.target()?;
        let implemented = |c: Self| c.counterpart(declaration).filter(|f| f.body().is_some());
        if self.is_member_of("super") {
            let own = self.contract()?;
            deployed.linearization().skip_while(|c| *c != own).skip(1).find_map(implemented)
        } else if self.is_virtual(declaration) {
            deployed.linearization().find_map(implemented)
        } else {
            Some(declaration)
        }
    }

    /// All that this name may run; none if that cannot be known.
    pub fn targets(self) -> Option<BTreeSet<Self>> {
        let declaration = self.target()?;
        if !self.is_member_of("super") && !self.is_virtual(declaration) {
            return Some(BTreeSet::from([declaration]));
        }
        let own = self.contract().filter(|own| own.is_closed())?;
        Some(own.derived().filter_map(|deployed| self.resolve(deployed)).collect())
    }

    /// Whether it calls an internal function through a pointer.
    pub fn calls_pointer(self) -> bool {
        self.call_kind() == "internal" && !self.callee().is_some_and(|f| f.is(Kind::Function))
    }

    /// Whether it names an internal function other than to call it.
    pub fn takes_address(self) -> bool {
        self.ty().function_kind() == "internal"
            && self.target().is_some_and(|target| target.is(Kind::Function))
            && self.wrapped().role() != Role::Inner
    }

    /// The declarations that this node, leaving aside its parts, makes a part of `deployed`'s code.
    pub(crate) fn used_declarations(self, deployed: Self) -> Vec<Self> {
        if let Some(block) = self.assembly() {
            return block
                .variables()
                .map(|id| self.at(id))
                .filter(|v| v.is_declaration())
                .collect();
        }
        if !self.calls_pointer() {
            return Vec::from_iter(self.used_declaration(deployed));
        }
        let is_here = |owner: Self| {
            owner.flavor() == Flavor::Library || deployed.linearization().any(|base| base == owner)
        };
        let names = self.tree().pointers().filter(|name| name.contract().is_none_or(is_here));
        names.filter_map(|name| name.resolve(deployed)).collect()
    }

    /// Taking a function's address counts as calling it. Another account's functions do not count.
    fn used_declaration(self, deployed: Self) -> Option<Self> {
        let target = self.target()?;
        let is_foreign = matches!(self.ty().function_kind(), "external" | "declaration")
            && self.is(Kind::Member)
            && !self.is_member_of("this");
        match target.kind() {
            _ if is_foreign || !target.is_declaration() => None,
            Kind::Function | Kind::Modifier => self.resolve(deployed),
            _ => Some(target),
        }
    }

    /// Whether it stands directly in a contract or a file, and is no contract.
    pub fn is_declaration(self) -> bool {
        !self.is(Kind::Contract) && self.parent().is_none_or(|parent| parent.is(Kind::Contract))
    }
}
