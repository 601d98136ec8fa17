//! Rewrites declarations so that storage is laid out as planned, and the ABI stays.
//!
//! A value keeps its name, but for underscores around it: that is how the verifier finds it again.

use std::collections::{BTreeMap, BTreeSet};

use gaswise_bytecode::storage::Limit;

use super::{
    getter::getter,
    names::{is_keyword, is_unused, record_name},
    patch::{Claim, Patch},
    respell::Respelling,
    statements::{indent_unit, lines_with_comments, stands_alone, with_spare_blank_line},
};
use crate::{
    Program, Representation,
    analysis::{
        accesses::{accesses, keys_and_leaf, literals_of, own_names},
        layout::storage_of,
    },
    ast::{Flavor, Kind, Node, Role},
};

pub struct Relayout<'p> {
    program: &'p Program,
    code: Respelling<'p>,
    /// The public variables that give way to a getter, with their new names.
    hidden: BTreeMap<Node<'p>, String>,
    /// The mappings that become fields.
    guests: BTreeSet<Node<'p>>,
    /// The declarations whose lines go.
    cut: BTreeSet<Node<'p>>,
    /// With those whose text is replaced whole.
    placed: BTreeSet<Node<'p>>,
    getters: BTreeMap<Node<'p>, Vec<String>>,
}

impl<'p> Relayout<'p> {
    pub fn new(program: &'p Program) -> Self {
        let (hidden, guests, cut, placed, getters) = Default::default();
        Self { program, code: Respelling::new(program), hidden, guests, cut, placed, getters }
    }

    /// Whether a state variable's uses can all be edited, and it can be told from all others by name.
    pub fn may_rename(program: &Program, variable: Node) -> bool {
        let family = variable.contract().into_iter().flat_map(Node::derived).flat_map(storage_of);
        let mut others = family.filter(|other| *other != variable);
        stands_alone(variable)
            && is_editable(variable)
            && others.all(|other| field_name(other) != field_name(variable))
            && (!variable.is_exposed() || getter(program, variable, "", None).is_some())
    }

    pub fn may_narrow(program: &'p Program, declaration: Node<'p>, bytes: usize) -> bool {
        let may_hide =
            || Self::may_rename(program, declaration) && hidden_name(declaration).is_some();
        is_editable(declaration)
            && (!declaration.is_exposed() || may_hide())
            && Respelling::new(program).narrow(&[(declaration, bytes)]).is_some()
    }

    /// Whether the fields of the struct in this mapping may get company: nothing overwrites a whole
    /// entry, other than a literal that can be made to keep the new fields.
    pub fn may_host(program: &'p Program, holder: Node<'p>, structure: Node<'p>) -> bool {
        let assigned = assigned_literals(holder).unwrap_or_default();
        let can_keep = |&(literal, entry): &(Node<'p>, Node<'p>)| {
            program.effects(literal).is_inert()
                && program.is_repeatable(entry)
                && program.failures(entry).is_empty()
        };
        keys_and_leaf(holder).is_some_and(|(_, leaf)| leaf.target() == Some(structure))
            && assigned_literals(holder).is_some()
            && assigned.len() == literals_of(structure).count()
            && assigned.iter().all(can_keep)
    }

    /// Gives state variables a new order within each contract, and fewer bytes.
    pub fn state(
        mut self,
        order: &[Node<'p>],
        moved: &BTreeSet<Node<'p>>,
        widths: &[(Node<'p>, usize)],
    ) -> Option<Patch<'p>> {
        widths.iter().try_for_each(|(variable, _)| self.hide(*variable))?;
        self.narrow(widths)?;
        for own in order.chunk_by(|a, b| a.parent() == b.parent()) {
            self.reorder(own, moved)?;
        }
        self.finish()
    }

    /// The same for a struct's fields, among which `order` may name mappings with its holder's keys.
    pub fn fields(
        mut self,
        structure: Node<'p>,
        order: &[Node<'p>],
        moved: &BTreeSet<Node<'p>>,
        widths: &[(Node<'p>, usize)],
    ) -> Option<Patch<'p>> {
        let holders = self.program.holders(structure)?;
        holders.iter().try_for_each(|holder| self.hide(*holder))?;
        for literal in literals_of(structure).filter(|_| !moved.is_empty()) {
            self.code.name_arguments(literal, structure)?;
        }
        let guests = Vec::from_iter(order.iter().copied().filter(|one| one.is_stored()));
        for &guest in &guests {
            let host = *holders.first()?;
            self.adopt(guest, &self.hidden.get(&host).cloned().unwrap_or(host.name().into()))?;
        }
        self.narrow(widths)?;
        for guest in guests {
            for (literal, entry) in assigned_literals(*holders.first()?)? {
                self.code.keep_field(literal, entry, field_name(guest))?;
            }
        }
        self.reorder(order, moved)?;
        self.code.patch.reserve(structure);
        self.finish()
    }

    /// Puts mappings with the same keys into one, in the contract that all their users inherit.
    pub fn merge(
        mut self,
        mappings: &[Node<'p>],
        widths: &[(Node<'p>, usize)],
    ) -> Option<Patch<'p>> {
        let home = home_of(mappings)?;
        let anchor = mappings.iter().copied().filter(|one| one.parent() == Some(home)).min()?;
        let (keys, _) = keys_and_leaf(anchor)?;
        let (structure, holder) = record_name(home, anchor)?;
        home.derived().for_each(|one| self.code.patch.claim(Claim::Name(one.id, holder.clone())));
        mappings.iter().try_for_each(|mapping| self.adopt(*mapping, &holder))?;
        self.narrow(widths)?;

        let (file, start, unit) = (anchor.file(), anchor.span().start, indent_unit(anchor));
        let mut lines = vec![format!("struct {structure} {{")];
        for &mapping in mappings {
            lines.extend(self.lines(mapping)?.iter().map(|line| format!("{unit}{line}")));
        }
        let ty =
            keys.iter().rev().fold(structure, |ty, key| format!("mapping({} => {ty})", key.text()));
        lines.extend([
            "}".into(),
            String::new(),
            format!("{ty} {} {holder};", visibility(mappings, home)),
        ]);
        let indented = |line: &String| if line.is_empty() { "" } else { file.indent(start) };
        let text =
            lines.iter().map(|line| format!("{}{line}{}", indented(line), file.newline(start)));
        let range = lines_with_comments(anchor);
        let above = file.text[file.line_start(range.start.saturating_sub(1))..range.start].trim();
        let gap = if above.is_empty() || above.ends_with('{') { "" } else { file.newline(start) };
        self.code.patch.splice(anchor, range, format!("{gap}{}", String::from_iter(text)));
        self.cut.remove(&anchor);
        self.finish()
    }

    fn narrow(&mut self, widths: &[(Node<'p>, usize)]) -> Option<()> {
        let mut declared = BTreeSet::new();
        for (declaration, _) in widths {
            let behind = self.program.ceilings_behind(*declaration).into_iter();
            for (bounded, ceiling) in behind.filter(|(bounded, _)| declared.insert(*bounded)) {
                let structure = bounded.parent().filter(|owner| owner.is(Kind::Struct));
                let member = structure.map(|_| bounded.name().to_owned());
                let variables =
                    structure.map_or(Some(vec![bounded]), |s| self.program.holders(s))?;
                for variable in variables.into_iter().filter(|variable| variable.is_stored()) {
                    self.code.patch.declare_representation(Representation::Bounded {
                        contract: variable.contract()?.name().into(),
                        variable: variable.name().into(),
                        limit: Limit { member: member.clone(), most: ceiling.most() },
                    });
                }
            }
        }
        self.code.narrow(widths)
    }

    /// A getter that solc makes would show the new type.
    fn hide(&mut self, variable: Node<'p>) -> Option<()> {
        self.code.patch.claim(Claim::Node(variable.id));
        if variable.is_exposed() {
            let name = hidden_name(variable)?;
            self.add_getter(variable, &name, None)?;
            self.code.rename(variable, &name);
            self.hidden.insert(variable, name);
        }
        Some(())
    }

    fn adopt(&mut self, mapping: Node<'p>, holder: &str) -> Option<()> {
        if mapping.is_exposed() {
            self.add_getter(mapping, holder, Some(field_name(mapping)))?;
        }
        self.guests.insert(mapping);
        self.cut.insert(mapping);
        self.placed.insert(mapping);
        self.code.make_field(mapping, holder, field_name(mapping))
    }

    fn add_getter(&mut self, variable: Node<'p>, holder: &str, member: Option<&str>) -> Option<()> {
        let lines = self.getters.entry(variable.parent()?).or_default();
        lines.push(String::new());
        lines.extend(comments(variable).0.into_iter().filter(|_| has_natspec(variable)));
        lines.extend(getter(self.program, variable, holder, member)?);
        Some(())
    }

    /// A declaration as it is to be, with the comments that stay with it.
    fn lines(&self, declaration: Node<'p>) -> Option<Vec<String>> {
        let (mut lines, beside) = comments(declaration);
        let is_replaced =
            self.hidden.contains_key(&declaration) || self.guests.contains(&declaration);
        if is_replaced && declaration.is_exposed() && has_natspec(declaration) {
            lines.clear();
        }
        let text = match self.hidden.get(&declaration) {
            _ if self.guests.contains(&declaration) => {
                format!(
                    "{} {}",
                    self.code.text(keys_and_leaf(declaration)?.1),
                    field_name(declaration)
                )
            }
            Some(name) => {
                let ty = self.code.text(declaration.child(Role::Type)?);
                let value =
                    declaration.initial_value().map(|v| format!(" = {}", self.code.text(v)));
                let visibility = visibility(&[declaration], declaration.parent()?);
                format!("{ty} {visibility} {name}{}", value.unwrap_or_default())
            }
            None => self.code.text(declaration),
        };
        lines.push(format!("{text};{beside}"));
        Some(lines)
    }

    /// Moves declarations next to those of one contract or struct that stay.
    fn reorder(&mut self, order: &[Node<'p>], moved: &BTreeSet<Node<'p>>) -> Option<()> {
        let own = || order.iter().copied().filter(|one| !self.guests.contains(one));
        let first = own().find(|one| !moved.contains(one)).or(own().next())?;
        let mut anchor = None;
        for &declaration in order {
            if declaration == first || !moved.contains(&declaration) {
                anchor = Some(declaration);
                continue;
            }
            let (lines, beside) = (self.lines(declaration)?, anchor.unwrap_or(first));
            let lines = Vec::from_iter(lines.iter().map(String::as_str));
            let has_own_lines =
                stands_alone(beside) && !beside.file().indent(beside.span().start).is_empty();
            if !has_own_lines && lines.iter().any(|line| line.contains("//")) {
                return None;
            }
            match anchor {
                Some(anchor) => self.code.patch.add_after(anchor, &lines),
                None => self.code.patch.add_before(first, &lines),
            }
            self.cut.insert(declaration);
            self.placed.insert(declaration);
        }
        Some(())
    }

    fn finish(mut self) -> Option<Patch<'p>> {
        for variable in
            Vec::from_iter(self.hidden.keys().copied().filter(|v| !self.placed.contains(v)))
        {
            let (file, start) = (variable.file(), variable.span().start);
            let text = self.lines(variable)?.join(&format!(
                "{}{}",
                file.newline(start),
                file.indent(start)
            ));
            let (from, end) = (lines_with_comments(variable).start, variable.extent().end);
            self.code.patch.splice(
                variable,
                from..file.line_end(end),
                format!("{}{text}", file.indent(start)),
            );
            self.placed.insert(variable);
        }
        let mut runs = Vec::<(Node, std::ops::Range<usize>)>::new();
        for &declaration in &self.cut {
            let lines = lines_with_comments(declaration);
            match runs.last_mut() {
                _ if !stands_alone(declaration) => self.code.patch.remove(declaration),
                Some((first, run))
                    if first.parent() == declaration.parent() && run.end == lines.start =>
                {
                    run.end = lines.end
                }
                _ => runs.push((declaration, lines)),
            }
        }
        for (first, run) in runs {
            self.code.patch.splice(first, with_spare_blank_line(first.file(), run), "");
        }
        for (contract, lines) in &self.getters {
            self.code.patch.add_members(*contract, lines)?;
        }
        self.placed.iter().for_each(|declaration| self.code.patch.reserve(*declaration));
        Some(self.code.finish(&self.placed))
    }
}

/// The contract that declares one of the mappings, and that the others' contracts inherit.
pub fn home_of<'p>(mappings: &[Node<'p>]) -> Option<Node<'p>> {
    let owners = || mappings.iter().filter_map(|mapping| mapping.parent());
    let home =
        owners().find(|home| owners().all(|one| one.linearization().any(|base| base == *home)))?;
    let names_own_type = |mapping: &Node| mapping.subtree().any(|part| part.target().is_some());
    mappings.iter().all(|one| one.parent() == Some(home) || !names_own_type(one)).then_some(home)
}

pub fn field_name(variable: Node<'_>) -> &str {
    let bare = variable.name().trim_matches('_');
    let is_name = bare.starts_with(|c: char| c.is_ascii_alphabetic()) && !is_keyword(bare);
    if is_name { bare } else { variable.name() }
}

pub fn hidden_name(variable: Node) -> Option<String> {
    let (bare, contract) = (variable.name().trim_matches('_'), variable.contract()?);
    let names = [format!("_{bare}"), format!("{bare}_"), format!("_{bare}_")];
    names.into_iter().find(|name| is_unused(contract, name))
}

fn is_editable(declaration: Node) -> bool {
    own_names(declaration).all(|name| name.file().audited && !name.is(Kind::Assembly))
}

fn visibility(variables: &[Node], home: Node) -> &'static str {
    let mut names = variables.iter().flat_map(|variable| own_names(*variable));
    let is_shared = names.any(|name| name.contract().is_some_and(|user| user.id != home.id))
        || variables
            .iter()
            .any(|variable| variable.parent().is_some_and(|owner| owner.id != home.id));
    if is_shared { "internal" } else { "private" }
}

/// Each literal that overwrites an entry of a mapping, with the entry. None if anything else does.
fn assigned_literals(holder: Node<'_>) -> Option<Vec<(Node<'_>, Node<'_>)>> {
    let updates =
        accesses(holder)?.into_iter().filter_map(|(_, entry)| Some((entry, entry.updated_by()?)));
    updates
        .map(|(entry, update)| {
            let literal = update.value.filter(|_| update.target == entry)?.bare();
            let is_plain =
                literal.flavor() == Flavor::StructLiteral && update.node.as_statement().is_some();
            is_plain.then_some((literal, entry))
        })
        .collect()
}

/// The comments above a declaration that has its own lines, and what stands after it.
fn comments(declaration: Node<'_>) -> (Vec<String>, &str) {
    if !stands_alone(declaration) {
        return Default::default();
    }
    let (file, extent) = (declaration.file(), declaration.extent());
    let above = file.tokens(lines_with_comments(declaration).start..extent.start);
    let above = above.map(|comment| comment.text.trim_end_matches('\r').to_owned());
    (above.collect(), &file.text[extent.end..file.line_end(extent.end)])
}

fn has_natspec(declaration: Node) -> bool {
    comments(declaration).0.iter().any(|one| one.starts_with("///") || one.starts_with("/**"))
}
