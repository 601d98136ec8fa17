use gaswise_schemas::report::Consent;

use crate::{
    Program,
    analysis::equality::{Equality, copies, unconverted},
    ast::{Kind, Node, Role, Visibility},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// Two state variables always hold the same value, so one of them can go.
    ///
    /// ```diff
    /// -address vaultAddress;
    ///  IVault vault;
    /// -function point(address to) external { vaultAddress = to; vault = IVault(to); }
    /// -function pay() external { token.transfer(vaultAddress, 1); }
    /// +function point(address to) external { vault = IVault(to); }
    /// +function pay() external { token.transfer(address(vault), 1); }
    /// ```
    ///
    /// Both must start alike, and each write to one must be followed by the same write to the other, with no
    /// read, outgoing call or way out in between. The one that goes has no getter. Needs `layout`.
    "mirrored-variable", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let equalities = program.equalities();
    equalities.iter().filter_map(|equality| drop_mirror(program, equality)).collect()
}

pub(super) fn drop_mirror<'p>(program: &'p Program, equality: &Equality<'p>) -> Option<Draft<'p>> {
    let [a, b] = equality.variables;
    let mut choices = [[b, a], [a, b]];
    // An address is had from a contract more plainly than the other way round.
    choices.sort_by_key(|[mirror, _]| {
        (mirror.type_name().starts_with("contract"), mirror.references().count())
    });
    choices.into_iter().find_map(|[mirror, kept]| {
        let stays = mirror.is_exposed() || program.fixed(mirror).is_some();
        let mut patch = replace(mirror, kept, equality).filter(|_| !stays)?;
        patch.declare_equal(equality)?;
        let message = format!("`{}` always equals `{}`", mirror.name(), kept.name());
        Some(Draft::new(mirror, mirror.name(), message, patch).needing(Consent::Layout))
    })
}

fn replace<'p>(mirror: Node<'p>, kept: Node<'p>, equality: &Equality<'p>) -> Option<Patch<'p>> {
    let mut patch = Patch::default();
    let (mut removed, mut moved_to) = (equality.idle.clone(), Vec::new());
    for &[first, second] in &equality.pairs {
        let (lead, update) = (first.update()?, second.update()?);
        if lead.target.variable() == Some(kept) {
            removed.push(second);
            continue;
        }
        // The first write may fail, and nothing else may get to fail before it.
        first.following().next().filter(|next| *next == second)?;
        removed.push(first);
        if copies(update, mirror) {
            let name = unconverted(update.value?);
            let value = lead.value.filter(|value| {
                lead.operator == "="
                    && (value.type_name() == mirror.type_name()
                        || (update.value == Some(name) && kept.type_name() == mirror.type_name()))
                    && !mirror.references().any(|name| value.contains(name))
            })?;
            patch.replace(name, value.text());
            patch.rely_on_text_of(value);
            moved_to.push(name);
        }
    }
    let text = spelling(kept, mirror)?;
    for name in mirror.references() {
        if !moved_to.contains(&name) && !removed.iter().any(|gone| gone.contains(name)) {
            can_name(kept, name).then(|| patch.replace(name, &text))?;
        }
    }
    removed.into_iter().for_each(|statement| patch.remove(statement));
    patch.remove_declaration(mirror);
    Some(patch)
}

/// How to get a value of the mirror's type from the variable that stays.
fn spelling(kept: Node, mirror: Node) -> Option<String> {
    let (name, ty) = (kept.name(), mirror.child(Role::Type)?);
    if kept.type_name() == mirror.type_name() {
        return Some(name.into());
    }
    let converts = match ty.target() {
        // One that takes ether converts only from a payable address.
        Some(contract) => {
            kept.type_name().starts_with("address")
                && !contract.linearization().flat_map(Node::children).any(Node::is_fallback)
                && mirror.references().all(|name| name.file().path == mirror.file().path)
        }
        None => mirror.type_name() == "address",
    };
    converts.then(|| format!("{}({name})", ty.text()))
}

/// Whether the variable's plain name means it in place of `site`.
fn can_name(variable: Node, site: Node) -> bool {
    let around = site.callable().into_iter().flat_map(Node::subtree);
    let members =
        site.contract().into_iter().flat_map(Node::linearization).flat_map(Node::children);
    let mut namesakes = around
        .chain(members)
        .filter(|other| other.is(Kind::Variable) && other.name() == variable.name());
    site.is(Kind::Identifier)
        && site.callable().is_some()
        && namesakes.all(|other| other == variable)
        && (variable.visibility() != Visibility::Private || site.contract() == variable.contract())
}
