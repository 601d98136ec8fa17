//! Writes out the code of a function or a modifier where it is called.

use super::patch::Patch;
use crate::{
    Program,
    analysis::value::Bindings,
    ast::{Kind, Node, Role, Type, Visibility},
};

/// What stands for a node in place of its own text, if anything.
pub type Replacer<'a, 'p> = &'a dyn Fn(Node<'p>, &Bindings<'p>) -> Option<String>;

/// The one body that an internal call or a modifier's invocation runs, in every deployed contract.
pub fn sole_callee(call: Node<'_>) -> Option<Node<'_>> {
    let name = match call.kind() {
        Kind::Invocation => call,
        _ => call.inner().filter(|_| call.call_kind() == "internal")?,
    };
    let [callee] = Vec::from_iter(name.targets()?)[..] else { return None };
    let is_plain = callee.is_code()
        && !callee.is_constructor()
        && callee.body().is_some()
        && callee.child(Role::Modifier).is_none();
    (is_plain && Some(callee) == call.callee() && Some(callee) != call.callable()).then_some(callee)
}

/// What a function returns, if its body does nothing else.
pub fn returned(function: Node<'_>) -> Option<Node<'_>> {
    let [result] = Vec::from_iter(function.all(Role::Result))[..] else { return None };
    let [statement] = Vec::from_iter(function.body()?.children())[..] else { return None };
    let value = match statement.update() {
        Some(update) if update.operator == "=" && update.target.variable() == Some(result) => {
            update.value?
        }
        _ => statement.inner().filter(|_| statement.is(Kind::Return))?,
    };
    let is_plain = result.ty().is_value()
        && value.type_name() == result.type_name()
        && !result.references().any(|name| value.contains(name));
    is_plain.then(|| value.bare())
}

/// Whether an argument may be written out at each use of its parameter: it is cheap, cannot fail,
/// and has the parameter's own type, so that arithmetic keeps its width.
pub fn can_stand_for(program: &Program, argument: Node, parameter: Node) -> bool {
    let node = argument.bare();
    let is_atom = match node.kind() {
        Kind::Identifier => node.variable().is_some(),
        Kind::Member => node.inner().is_some_and(|base| base.is_builtin("msg")),
        Kind::Call => {
            let is_plain = node.inner().is_some_and(|name| name.is(Kind::Identifier));
            node.is_this() || (is_plain && node.arguments().is_empty())
        }
        _ => false,
    };
    is_atom
        && parameter.ty().is_value()
        && node.type_name() == parameter.type_name()
        && !parameter.is_reassigned()
        && program.is_repeatable(node)
        && program.is_total(node)
}

/// Adds a call's arguments to the bindings of the code that it stands in, if each can stand for its
/// parameter.
pub fn bind<'p>(
    program: &Program,
    call: Node<'p>,
    outer: &Bindings<'p>,
) -> Option<Vec<(Node<'p>, Node<'p>)>> {
    let mut bindings = outer.to_vec();
    for (argument, parameter) in call.bindings()? {
        let is_new = outer.iter().all(|(_, known)| *known != parameter);
        (is_new && can_stand_for(program, argument, parameter)).then_some(())?;
        bindings.push((argument_for(argument, outer).unwrap_or(argument.bare()), parameter));
    }
    Some(bindings)
}

fn argument_for<'p>(name: Node<'p>, bindings: &Bindings<'p>) -> Option<Node<'p>> {
    let variable = name.variable()?;
    bindings.iter().find(|(_, parameter)| *parameter == variable).map(|(argument, _)| *argument)
}

/// Whether the text of some code means the same at `site`, its own function's variables aside.
pub fn is_portable(code: Node, site: Node) -> bool {
    let (Some(from), Some(to), Some(function)) =
        (code.contract(), site.contract(), site.callable())
    else {
        return false;
    };
    let same_file = code.file().path == site.file().path;
    let picks_coder = |node: Node| {
        ["abicoder", "ABIEncoderV2"].iter().any(|pragma| node.file().text.contains(pragma))
    };
    let keeps_meaning = |node: Node| {
        let Some(name) = node.file().code(node.span()).next() else { return false };
        let name = name.text.split('.').next().unwrap_or_default();
        let (theirs, ours) = (members_named(from, name), members_named(to, name));
        let is_visible = match theirs.is_empty() {
            true => same_file || (node.target().is_none() && !site.file().symbols.contains(name)),
            false => theirs.iter().all(|member| member.visibility() != Visibility::Private),
        };
        !function.subtree().any(|local| local.is(Kind::Variable) && local.name() == name)
            && (from == to || (theirs == ours && is_visible && name != "super"))
    };
    to.linearization().any(|base| base == from)
        && (same_file || !(picks_coder(code) || picks_coder(site)))
        && !site.in_unchecked()
        && code.subtree().all(|node| match node.kind() {
            Kind::Assembly => false,
            Kind::Literal => !node.text().contains('\n'),
            Kind::Identifier => node.target().is_some_and(Node::is_local) || keeps_meaning(node),
            Kind::TypeName => node.target().is_none() || keeps_meaning(node),
            // `using for` holds in one contract only.
            Kind::Member if node.target().is_some_and(|target| target.is(Kind::Function)) => {
                from == to
                    || node.ty().function_kind() == "external"
                    || node.inner().is_some_and(|base| *base.ty() == Type::Name)
            }
            _ => true,
        })
}

fn members_named<'p>(contract: Node<'p>, name: &str) -> Vec<Node<'p>> {
    let members = contract.linearization().flat_map(Node::children);
    members.filter(|member| member.name() == name).collect()
}

/// The text of some code with arguments in place of parameters, and with what `replace` gives.
pub fn render<'p>(code: Node<'p>, bindings: &Bindings<'p>, replace: Replacer<'_, 'p>) -> String {
    if let Some(text) = replace(code, bindings) {
        return text;
    }
    if let Some(argument) = argument_for(code, bindings).filter(|_| code.is(Kind::Identifier)) {
        return grouped(render(argument, &[], replace), argument, code);
    }
    let (source, span) = (&code.file().text, code.span());
    let (mut text, mut done) = (String::new(), span.start);
    for part in code.children() {
        // solc's ranges for the name of an elementary type are not always nested.
        if done <= part.span().start && part.span().end <= span.end {
            text += &source[done..part.span().start];
            text += &render(part, bindings, replace);
            done = part.span().end;
        }
    }
    text + &source[done..span.end]
}

impl Patch<'_> {
    /// For a patch that writes a call out. An argument that another finding narrowed would narrow the
    /// callee's arithmetic too.
    pub fn rely_on_call(&mut self, call: Node) -> Option<()> {
        self.rely_on_text_of(call.callee()?);
        self.rely_on_text_of(call);
        Some(())
    }
}

/// The text of `value` as it must stand in place of `site`.
pub fn grouped(text: String, value: Node, site: Node) -> String {
    let compares =
        value.is(Kind::Binary) && matches!(value.name(), "==" | "!=" | "<" | ">" | "<=" | ">=");
    let is_operand = site.parent().is_some_and(|parent| match parent.kind() {
        Kind::Binary if matches!(parent.name(), "&&" | "||") => !compares,
        Kind::Conditional if compares => false,
        Kind::Binary | Kind::Unary | Kind::Conditional => true,
        Kind::Member | Kind::Index | Kind::Slice | Kind::Call => site.role() == Role::Inner,
        _ => false,
    });
    if is_operand && !is_primary(&text) { format!("({text})") } else { text }
}

/// Whether no operator stands outside brackets. The text decides, since a call may have been written out.
fn is_primary(text: &str) -> bool {
    let mut depth = 0;
    !text.contains(['"', '\''])
        && !text.contains("/*")
        && !text.contains("//")
        && text.chars().all(|c| {
            depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
            depth > 0 || c.is_alphanumeric() || "_$.)]".contains(c)
        })
}

/// Code on one line, unless a comment or a string may need its line end.
pub fn on_one_line(text: &str) -> String {
    if text.contains("//") || text.contains('\\') {
        return text.into();
    }
    text.lines().map(str::trim).fold(String::new(), |line, next| {
        let touches =
            line.is_empty() || line.ends_with(['(', '[']) || next.starts_with([')', ']', '.']);
        format!("{line}{}{next}", if touches { "" } else { " " })
    })
}
