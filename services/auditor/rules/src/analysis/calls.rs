//! Inheritance, virtual dispatch, and which code can run.

use std::collections::BTreeSet;

use super::steps::Action;
use crate::{
    Program,
    ast::{Flavor, Id, Kind, Location, Node, Role, Visibility},
};

/// A function with more nodes than this is far past the limit on code size, and is left alone.
const MOST_NODES: usize = 20_000;

impl Program {
    /// The contract and all that inherit from it.
    pub(crate) fn heirs(&self, contract: Node) -> impl Iterator<Item = Node<'_>> + use<'_> {
        self.index.heirs.get(&contract.id).into_iter().flatten().map(|&id| self.tree.node(id))
    }

    /// Whether the audited code deploys this contract or an heir, and no other compilation uses
    /// it. If not, heirs that cannot be seen may override and write whatever they are allowed to.
    pub(crate) fn is_closed(&self, contract: Node) -> bool {
        !contract.file().shared
            && self.heirs(contract).any(|heir| heir.is_deployable() && heir.file().audited)
    }

    /// Whether every use of this state variable is in the program.
    pub(crate) fn sees_all_uses(&self, variable: Node) -> bool {
        variable.visibility() == Visibility::Private
            || variable.contract().is_some_and(|contract| self.is_closed(contract))
    }

    /// Whether only the internal calls in the program can run this function.
    pub(crate) fn sees_all_calls(&self, function: Node) -> bool {
        let hidden =
            |contract: Node| contract.flavor() == Flavor::Library || self.is_closed(contract);
        function.is(Kind::Function)
            && !function.is_exposed()
            && !function.is_constructor()
            && (function.visibility() == Visibility::Private
                || !function.file().shared && function.contract().is_none_or(hidden))
            && self.namesakes(self.tree.node(function.id)).is_empty()
    }

    /// The other functions that override this one, or that it overrides.
    pub(crate) fn namesakes<'p>(&'p self, function: Node<'p>) -> Vec<Node<'p>> {
        let heirs = function.contract().into_iter().flat_map(|contract| self.heirs(contract));
        let found = heirs.flat_map(Node::linearization).filter_map(|c| counterpart(c, function));
        let ids: BTreeSet<Id> = found.map(|f| f.id).filter(|&id| id != function.id).collect();
        ids.into_iter().map(|id| self.tree.node(id)).collect()
    }

    fn is_virtual(&self, site: Node, declaration: Node) -> bool {
        let unqualified = site.is(Kind::Identifier)
            || (site.is(Kind::Invocation) && site.text().starts_with(declaration.name()));
        unqualified
            && declaration.contract().is_some_and(|c| c.flavor() != Flavor::Library)
            && declaration.visibility() != Visibility::Private
            && (declaration.is_open() || !self.compiler.since(6, 0))
    }

    /// What a name of a function or modifier runs when `deployed` is the most derived contract.
    fn resolve<'p>(&self, site: Node<'p>, deployed: Node<'p>) -> Option<Node<'p>> {
        let declaration = site.target()?;
        let implemented = |c| counterpart(c, declaration).filter(|f| f.body().is_some());
        if is_super(site) {
            let own = site.contract()?;
            deployed.linearization().skip_while(|c| *c != own).skip(1).find_map(implemented)
        } else if self.is_virtual(site, declaration) {
            deployed.linearization().find_map(implemented)
        } else {
            Some(declaration)
        }
    }

    /// All that a name of a function or modifier may run; none if that cannot be known.
    pub(crate) fn targets<'p>(&'p self, site: Node<'p>) -> Option<Vec<Node<'p>>> {
        let declaration = site.target()?;
        if !is_super(site) && !self.is_virtual(site, declaration) {
            return Some(vec![declaration]);
        }
        let own = site.contract().filter(|own| self.is_closed(*own))?;
        let ids: BTreeSet<Id> =
            self.heirs(own).filter_map(|heir| self.resolve(site, heir)).map(|f| f.id).collect();
        Some(ids.into_iter().map(|id| self.tree.node(id)).collect())
    }

    /// The functions that callers of a deployed contract can name.
    pub(crate) fn entry_points<'p>(&self, contract: Node<'p>) -> Vec<Node<'p>> {
        let mut seen = BTreeSet::new();
        (contract.linearization().flat_map(|base| base.members(Kind::Function)))
            .filter(|f| f.is_exposed() && !f.is_constructor() && f.body().is_some())
            .filter(|f| seen.insert(f.signature()))
            .collect()
    }

    /// This code, and all the functions and modifiers that it leads to in a deployed contract.
    pub(super) fn spread<'p>(
        &'p self,
        mut queue: Vec<Node<'p>>,
        deployed: Node<'p>,
    ) -> BTreeSet<Id> {
        let mut seen: BTreeSet<Id> = queue.iter().map(|node| node.id).collect();
        while let Some(next) = queue.pop() {
            for step in self.steps(next) {
                let Action::Call(name) = step.action else { continue };
                let target = self.resolve(self.tree.node(name), deployed);
                queue.extend(target.filter(|target| seen.insert(target.id)));
            }
        }
        seen
    }

    /// All code that runs in a deployed contract, its construction included.
    pub(crate) fn reach<'p>(&'p self, contract: Node<'p>) -> impl Iterator<Item = Node<'p>> {
        let ids = self.index.reaches[&contract.id].get_or_init(|| {
            let mut roots = self.entry_points(contract);
            roots.extend(contract.linearization().flat_map(super::construction::own_code));
            self.spread(roots, contract)
        });
        ids.iter().map(|&id| self.tree.node(id))
    }

    /// Whether any code deploys this contract with `new`.
    pub(crate) fn is_created(&self, contract: Node) -> bool {
        contract.references().any(|name| name.parent().is_some_and(|parent| parent.is(Kind::New)))
    }

    /// The audited contracts that are more than a base for other audited ones.
    pub(crate) fn products(&self) -> impl Iterator<Item = Node<'_>> {
        self.tree.of_kind(Kind::Contract).filter(|&contract| {
            let inherited = self.heirs(contract).any(|h| h != contract && h.file().audited);
            contract.file().audited && (!inherited || self.is_created(contract))
        })
    }

    /// The contract that findings about settings are reported on: the largest that is deployed.
    pub(crate) fn main_contract(&self) -> Option<Node<'_>> {
        self.products().filter(|contract| contract.is_deployable()).max_by_key(|&contract| {
            (
                !self.is_created(contract),
                self.reach(contract).map(|code| code.ids().len()).sum::<usize>(),
            )
        })
    }

    /// The audited functions and modifiers that can run after deployment. Editing the others, such
    /// as the unused parts of a library, saves nothing.
    pub(crate) fn live_callables(&self) -> impl Iterator<Item = Node<'_>> {
        let ids = self.index.live.get_or_init(|| {
            if !self.products().any(Node::is_deployable) {
                let all =
                    self.tree.of_kind(Kind::Function).chain(self.tree.of_kind(Kind::Modifier));
                return all.filter(|f| !f.is_constructor()).map(|f| f.id).collect();
            }
            self.products().flat_map(|c| self.spread(self.entry_points(c), c)).collect()
        });
        (ids.iter().map(|&id| self.tree.node(id)))
            .filter(|f| f.file().audited && f.body().is_some() && f.ids().len() <= MOST_NODES)
    }

    /// Every node in the bodies of the audited constructors.
    pub(crate) fn constructor_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (self.tree.of_kind(Kind::Function))
            .filter(|f| f.is_constructor() && f.file().audited && f.ids().len() <= MOST_NODES)
            .filter_map(Node::body)
            .flat_map(Node::subtree)
    }

    /// Every node in the bodies of the live functions and modifiers.
    pub(crate) fn live_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.live_callables().filter_map(Node::body).flat_map(Node::subtree)
    }
}

fn is_super(site: Node) -> bool {
    site.is(Kind::Member) && site.inner().is_some_and(|base| base.is_builtin("super"))
}

/// The contract's own function or modifier with the same signature.
fn counterpart<'p>(contract: Node<'p>, callable: Node) -> Option<Node<'p>> {
    let shape = |parameter: Node| (parameter.type_name(), parameter.ty().is_in(Location::Storage));
    contract.members(callable.kind()).find(|other| {
        other.name() == callable.name()
            && other.all(Role::Parameter).map(shape).eq(callable.all(Role::Parameter).map(shape))
    })
}
