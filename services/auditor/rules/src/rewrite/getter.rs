//! Writes out the getter that solc makes for a public state variable.

use super::statements::indent_unit;
use crate::{
    Program,
    ast::{Kind, Node, Role, Type},
};

/// The lines of a function with the getter's name, types and reverts. It reads the variable
/// `holder`, and there takes `member` if one is given.
pub fn getter(
    program: &Program,
    variable: Node,
    holder: &str,
    member: Option<&str>,
) -> Option<Vec<String>> {
    let mut ty = variable.child(Role::Type)?;
    let structure = ty.subtree().filter_map(Node::target).filter(|one| one.is(Kind::Struct)).last();
    let fields = structure.into_iter().flat_map(Node::children);
    let fields =
        Vec::from_iter(fields.filter(|f| !matches!(f.ty(), Type::Mapping | Type::Array { .. })));
    let mut taken = Vec::from_iter(fields.iter().map(|field| field.name().to_owned()));
    taken.extend([holder.to_owned(), variable.name().to_owned()]);
    let mut free_name = |stem: &str| {
        let mut names = [stem.to_owned()].into_iter().chain((2..).map(|n| format!("{stem}{n}")));
        let name = names.find(|name| !taken.contains(name)).unwrap_or_default();
        taken.push(name.clone());
        name
    };

    let (mut parameters, mut body, mut value) = (Vec::new(), Vec::new(), holder.to_owned());
    while matches!(ty.ty(), Type::Mapping | Type::Array { .. }) {
        let (first, last) = (ty.child(Role::Type)?, ty.all(Role::Type).last()?);
        let (key_type, name) = if *ty.ty() == Type::Mapping {
            let given = ty.file().code(first.span().end..last.span().start).next()?.text;
            let stem = if *first.ty() == Type::Address { "account" } else { "key" };
            let name = free_name(if given.starts_with('=') { stem } else { given });
            (first.ty().is_value().then(|| first.text())?, name)
        } else {
            // Before 0.8, the getter of an array fails in another way.
            let name = program.compiler.since(8, 0).then(|| free_name("index"))?;
            body.push(format!("require({name} < {value}.length);"));
            ("uint256", name)
        };
        parameters.push(format!("{key_type} {name}"));
        (value, ty) = (format!("{value}[{name}]"), last);
    }
    let mut results = Vec::new();
    if structure.is_some() {
        let pointer = free_name("stored");
        body.push(format!("{} storage {pointer} = {value};", ty.text()));
        for field in fields {
            results.push(format!("{} {}", result_type(field)?, field.name()));
            body.push(format!("{0} = {pointer}.{0};", field.name()));
        }
    } else {
        results.push(ty.text().to_owned());
        body.push(format!(
            "return {value}{};",
            member.map_or(String::new(), |name| format!(".{name}"))
        ));
    }

    let (name, overrides) = (variable.name(), override_specifier(variable));
    let (parameters, results) = (parameters.join(", "), results.join(", "));
    let mut lines = vec![format!(
        "function {name}({parameters}) external view{overrides} returns ({results}) {{"
    )];
    lines.extend(body.iter().map(|line| format!("{}{line}", indent_unit(variable))));
    lines.push("}".into());
    Some(lines)
}

/// Spelled so that it means the same outside the struct's own contract.
fn result_type(field: Node) -> Option<String> {
    let name = field.type_name();
    let name =
        ["struct ", "enum ", "contract "].iter().fold(&*name, |n, word| n.trim_start_matches(word));
    match field.ty() {
        Type::Struct(..) | Type::Bytes(_) => Some(format!("{name} memory")),
        ty => ty.is_value().then(|| name.to_owned()),
    }
}

/// With a space before it, and the contracts that it names.
fn override_specifier(variable: Node) -> String {
    let Some(word) = variable.keyword("override") else { return String::new() };
    let file = variable.file();
    let mut rest = file.code(word.end..variable.span().end).peekable();
    let has_list = rest.peek().is_some_and(|token| token.text == "(");
    let close = rest.find(|token| has_list && token.text == ")");
    format!(" {}", &file.text[word.start..close.map_or(word.end, |token| token.span().end)])
}
