//! Respells the uses of values that get another name, place or width, so that each expression
//! keeps its type and its result.

use std::collections::{BTreeMap, BTreeSet};

use super::{inline::render, patch::Patch};
use crate::{
    Program,
    analysis::{
        accesses::{accesses, argument_for, keys_and_leaf, literals_of, own_names},
        ranges::window::written_by,
    },
    ast::{Flavor, Kind, Node, Role, Type, Update},
};

/// How one node's text changes, from the inside out.
#[derive(Default)]
struct Spelling<'p> {
    form: Form<'p>,
    member: Option<String>,
    /// Back to its old type.
    widened: bool,
    /// To this many bytes.
    narrowed: Option<usize>,
    before: String,
    after: String,
}

#[derive(Default)]
enum Form<'p> {
    #[default]
    Same,
    Text(String),
    /// A struct literal whose arguments get names.
    Named,
    /// An update that works out the new value in the old type and then narrows it to these bytes,
    /// by way of a local with this declaration and name if later code needs it whole.
    SpelledOut(Update<'p>, usize, Option<(String, String)>),
}

pub struct Respelling<'p> {
    program: &'p Program,
    pub patch: Patch<'p>,
    spellings: BTreeMap<Node<'p>, Spelling<'p>>,
    /// The new bytes of each narrowed declaration, and of each access to one.
    widths: BTreeMap<Node<'p>, usize>,
}

impl<'p> Respelling<'p> {
    pub fn new(program: &'p Program) -> Self {
        let (patch, spellings, widths) = Default::default();
        Self { program, patch, spellings, widths }
    }

    fn at(&mut self, node: Node<'p>) -> &mut Spelling<'p> {
        self.spellings.entry(node).or_default()
    }

    pub fn rename(&mut self, variable: Node<'p>, name: &str) {
        own_names(variable).for_each(|old| self.at(old).form = Form::Text(name.into()));
    }

    /// Makes `mapping[key]` into `holder[key].member`.
    pub fn make_field(&mut self, mapping: Node<'p>, holder: &str, member: &str) -> Option<()> {
        self.rename(mapping, holder);
        for (_, entry) in accesses(mapping)? {
            self.at(entry).member = Some(member.into());
        }
        Some(())
    }

    /// Frees a struct literal from the order of the fields.
    pub fn name_arguments(&mut self, literal: Node<'p>, structure: Node<'p>) -> Option<()> {
        if !literal.is_irregular() {
            self.at(literal).form = Form::Named;
            for field in structure.children() {
                self.at(argument_for(literal, field)?).before = format!("{}: ", field.name());
            }
        }
        Some(())
    }

    /// Has a literal that is assigned to `entry` keep what a new field holds there.
    pub fn keep_field(&mut self, literal: Node<'p>, entry: Node<'p>, member: &str) -> Option<()> {
        let last = *literal.arguments().last()?;
        let argument = format!(",{}{member}: {}.{member}", line_break(last), self.text(entry));
        self.at(last).after += &argument;
        Some(())
    }

    /// Gives declarations fewer bytes, which all their values must fit. Names come first.
    pub fn narrow(&mut self, widths: &[(Node<'p>, usize)]) -> Option<()> {
        let mut uses = Vec::new();
        for &(declaration, bytes) in widths {
            let own = accesses(declaration)?.into_iter().map(|(_, access)| (access, bytes));
            uses.extend(own);
            self.widths.insert(declaration, bytes);
            self.patch.retype(declaration);
            self.at(keys_and_leaf(declaration)?.1).form = Form::Text(uint(bytes));
        }
        for &(access, bytes) in &uses {
            let update = access.updated_by().map(|update| update.node);
            self.widths.extend(update.into_iter().chain([access]).map(|node| (node, bytes)));
        }
        for &(declaration, bytes) in widths {
            declaration.initial_value().into_iter().for_each(|value| self.convert(value, bytes));
            let structure = declaration.parent().filter(|owner| owner.is(Kind::Struct));
            for literal in structure.into_iter().flat_map(literals_of) {
                self.convert(argument_for(literal, declaration)?, bytes);
            }
        }
        let (writes, reads): (Vec<_>, Vec<_>) =
            uses.into_iter().partition(|(access, _)| access.updated_by().is_some());
        reads.into_iter().for_each(|(access, _)| self.widen(access));
        writes.into_iter().try_for_each(|(access, bytes)| self.write(access, bytes))
    }

    fn convert(&mut self, value: Node<'p>, bytes: usize) {
        let fits = match value.ty() {
            Type::Uint(bits) => self.widths.get(&value).copied().unwrap_or(bits / 8) <= bytes,
            ty => matches!(ty, Type::Number(_)),
        };
        if !fits {
            self.at(value).narrowed = Some(bytes);
        }
    }

    fn widen(&mut self, value: Node<'p>) {
        if !self.widens_by_itself(value) {
            self.at(value).widened = true;
        }
    }

    /// Whether the code around a narrower number treats it as it did the wide one.
    fn widens_by_itself(&self, value: Node<'p>) -> bool {
        let node = value.wrapped();
        let Some(parent) = node.parent() else { return false };
        let other = parent.children().find(|other| *other != node).map(Node::bare);
        match (parent.kind(), parent.name()) {
            (Kind::Binary, "==" | "!=" | "<" | "<=" | ">" | ">=") => other
                .is_some_and(|other| matches!(other.ty(), Type::Uint(_) | Type::Number(Some(_)))),
            (Kind::Binary, "+" | "-" | "*" | "/" | "%") => other.is_some_and(|other| {
                other.ty() == value.ty()
                    && (node.role() == Role::Right || !self.widths.contains_key(&other))
            }),
            (
                Kind::Assignment | Kind::Declaration | Kind::Variable | Kind::Return | Kind::Index,
                _,
            )
            | (Kind::ExpressionStatement, _) => true,
            (Kind::Tuple, _) => {
                *parent.ty() == Type::Other && parent.parent().is_some_and(|up| up.is(Kind::Return))
            }
            (Kind::Call | Kind::Invocation, _) if node.role() == Role::Argument => {
                match parent.flavor() {
                    Flavor::Conversion => parent.ty().max().is_some(),
                    Flavor::StructLiteral => true,
                    _ => parent.callee().is_some_and(has_no_overloads),
                }
            }
            _ => false,
        }
    }

    fn write(&mut self, access: Node<'p>, bytes: usize) -> Option<()> {
        let update = access.updated_by().filter(|update| update.target == access)?;
        let statement = update.node.as_statement();
        let window = statement.and_then(|statement| self.program.window_around(statement));
        if let Some((statement, window)) = statement.zip(window) {
            return self.write_before_check(statement, &window.statements, bytes);
        }
        match (update.operator, update.value) {
            (_, None) => self.widen(update.node),
            _ if statement.is_none() => return None,
            ("=" | "+", Some(value)) => self.convert(value, bytes),
            ("-", Some(value)) if value.ty().max().is_none_or(|max| max.byte_len() <= bytes) => {}
            // More may be taken than the narrow type holds, and that must still revert.
            ("-", Some(value)) => {
                let program = self.program;
                let may_repeat = program.is_repeatable(access)
                    && !program.disturbs(program.effects(value), access)
                    && (program.failures(access).is_empty() || program.effects(value).is_inert())
                    && program.failures(access).commute_with(program.failures(value));
                self.at(update.node).form =
                    may_repeat.then_some(Form::SpelledOut(update, bytes, None))?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Until a check refuses it, the variable may hold less than it was given.
    fn write_before_check(
        &mut self,
        statement: Node<'p>,
        window: &[Node<'p>],
        bytes: usize,
    ) -> Option<()> {
        let (variable, update) = written_by(statement)?;
        let later = window.iter().filter(|other| **other > statement).flat_map(|one| one.subtree());
        let reads = Vec::from_iter(later.filter(|node| node.target() == Some(variable)));
        let given = update.value.filter(|_| update.operator == "=");
        let holder =
            given.and_then(Node::variable).filter(|v| v.is_local() && v.ty() == variable.ty());
        let mut name = holder.map(|holder| holder.name().to_owned());
        match given.filter(|_| holder.is_some() || reads.is_empty()) {
            Some(value) => {
                self.at(value).narrowed = (!matches!(value.ty(), Type::Number(_))).then_some(bytes)
            }
            None if reads.is_empty() => {
                self.at(update.node).form = Form::SpelledOut(update, bytes, None)
            }
            None => {
                let local = self.patch.local(self.program, statement, update.target, "new")?;
                name = Some(local.name.clone());
                self.at(update.node).form =
                    Form::SpelledOut(update, bytes, Some((local.declaration, local.name)));
            }
        }
        for read in reads {
            let spelling = self.at(read);
            (spelling.form, spelling.widened) = (Form::Text(name.clone()?), false);
        }
        Some(())
    }

    /// Some code as it is to be.
    pub fn text(&self, node: Node<'p>) -> String {
        let inside = || {
            render(node, &[], &|part, _| {
                (part != node && self.spellings.contains_key(&part)).then(|| self.text(part))
            })
        };
        let Some(spelling) = self.spellings.get(&node) else { return inside() };
        let mut text = match &spelling.form {
            Form::Same => inside(),
            Form::Text(text) => text.clone(),
            Form::Named => {
                let (call, name) = (inside(), node.inner().map_or("", Node::text));
                let arguments = call[name.len()..call.len() - 1].replacen('(', "({", 1);
                format!("{name}{arguments}}})")
            }
            Form::SpelledOut(update, bytes, local) => {
                self.spelled_out(*update, *bytes, local.as_ref())
            }
        };
        text.extend(spelling.member.iter().map(|member| format!(".{member}")));
        let types = spelling.widened.then(|| node.type_name()).into_iter();
        let text =
            types.chain(spelling.narrowed.map(uint)).fold(text, |text, ty| format!("{ty}({text})"));
        format!("{}{text}{}", spelling.before, spelling.after)
    }

    fn spelled_out(
        &self,
        update: Update<'p>,
        bytes: usize,
        local: Option<&(String, String)>,
    ) -> String {
        let (target, narrow) = (self.text(update.target), uint(bytes));
        let value =
            with_operator(update, &format!("{}({target})", update.target.type_name()), |v| {
                self.text(v)
            });
        match local {
            None => format!("{target} = {narrow}({value})"),
            Some((declaration, name)) => {
                format!(
                    "{declaration} = {value};{}{target} = {narrow}({name})",
                    line_break(update.node)
                )
            }
        }
    }

    /// Edits all that changes outside these declarations, whose text the caller has placed.
    pub fn finish(mut self, placed: &BTreeSet<Node<'p>>) -> Patch<'p> {
        let mut last: Option<Node> = None;
        for &node in self.spellings.keys() {
            let is_placed = node.enclosing(|outer| placed.contains(&outer)).is_some();
            if !is_placed && !last.is_some_and(|last| last.contains(node)) {
                let text = self.text(node);
                self.patch.replace(node, text);
                self.patch.reserve(node.statement().unwrap_or(node));
                last = Some(node);
            }
        }
        self.patch
    }
}

/// The value that an update stores, given the text of the old one.
pub fn with_operator<'p>(
    update: Update<'p>,
    old: &str,
    text: impl Fn(Node<'p>) -> String,
) -> String {
    match (update.operator, update.value) {
        ("=", Some(value)) => text(value),
        (operator, Some(value))
            if matches!(value.kind(), Kind::Binary | Kind::Conditional | Kind::Assignment) =>
        {
            format!("{old} {operator} ({})", text(value))
        }
        (operator, value) => format!("{old} {operator} {}", value.map_or("1".into(), text)),
    }
}

/// What parts this code from more like it: a new line if it has its own, or else a space.
pub fn line_break(node: Node) -> String {
    let (file, start) = (node.file(), node.span().start);
    if file.starts_line(start) {
        format!("{}{}", file.newline(start), file.indent(start))
    } else {
        " ".into()
    }
}

fn uint(bytes: usize) -> String {
    format!("uint{}", 8 * bytes)
}

/// A narrower argument could fit another declaration of the name.
fn has_no_overloads(callee: Node) -> bool {
    let mut namesakes = callee.tree().declarations().filter(|other| other.name() == callee.name());
    !callee.is(Kind::Variable)
        && namesakes
            .all(|other| other.is(Kind::Variable) || other.signature() == callee.signature())
}
