use alloy_primitives::U256;
use gaswise_schemas::report::Consent;

use crate::{
    Program, Representation,
    analysis::{bounds::constant, place::Place},
    ast::{Kind, Node, Role, Type, Visibility},
    finding::Draft,
    rewrite::{
        names::{constant_name, function_name},
        patch::{Claim, Patch},
        statements::{indent_unit, stands_alone},
    },
};

rule! {
    /// A stored array of constants that nothing writes.
    ///
    /// ```diff
    /// -uint8[] weights = [2, 3, 5, 7];
    /// +bytes4 constant WEIGHTS = hex"02030507";
    ///  …
    /// -sum += seed % weights[i];
    /// +sum += seed % uint8(WEIGHTS[i]);
    /// ```
    ///
    /// Wider values are packed into one word where every index is known to fit, and else come from a `pure`
    /// function. An index past the end fails as before, and a getter is written out. Needs `layout`.
    "constant-table", "1.3"
}

const WORD_BITS: usize = 256;

struct Table<'p> {
    variable: Node<'p>,
    literal: Node<'p>,
    /// The name of an element's type.
    element: &'p str,
    length: usize,
    /// Absent unless the elements are unsigned numbers.
    values: Option<Vec<U256>>,
    reads: Vec<Node<'p>>,
    lengths: Vec<Node<'p>>,
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.stored_variables())
        .filter_map(|variable| {
            let patch = rewrite(program, &table(program, variable)?)?;
            let message =
                format!("`{}` never changes, and can be part of the code", variable.name());
            Some(Draft::new(variable, variable.name(), message, patch).needing(Consent::Layout))
        })
        .collect()
}

fn table<'p>(program: &'p Program, variable: Node<'p>) -> Option<Table<'p>> {
    let Type::Array { dynamic, .. } = *variable.ty() else { return None };
    let literal = variable.initial_value().filter(|v| v.is(Kind::Tuple) && v.is_irregular())?;
    let element = variable.child(Role::Type)?.child(Role::Type)?;
    let length = literal.children().count();
    let values: Option<Vec<_>> = literal.children().map(constant).collect();
    let values = values.filter(|_| matches!(element.ty(), Type::Uint(_)));
    let is_plain = |item: Node| item.is_compile_time() && program.is_total(item);
    let before = program.before_initial_value(variable);
    // Before 0.8 a getter fails past the end as an index does, and since then with no data.
    let has_plain_getter = program.compiler.since(8, 0) && variable.keyword("override").is_none();
    if !element.ty().is_value()
        || !(dynamic || variable.type_name().ends_with(&format!("[{length}]")))
        || !(values.is_some() || literal.children().all(is_plain))
        || !program.may_leave_storage(variable)
        || program.may_read_at_deployment(&before, &Place::whole(variable))
        || (variable.is_exposed() && !has_plain_getter)
    {
        return None;
    }
    let (mut reads, mut lengths) = (Vec::new(), Vec::new());
    for name in variable.references().filter(|name| name.ty().function_kind() != "external") {
        let access = name.accessed_by().filter(|access| access.updated_by().is_none())?;
        let index = access.child(Role::Index);
        // solc refuses a constant index past the end of a constant.
        let is_past = index.and_then(constant).is_some_and(|index| index >= U256::from(length));
        match index {
            _ if !name.is(Kind::Identifier) || name.callable().is_none() || is_past => return None,
            Some(_) => reads.push(access),
            None => lengths.push(access.measured().map(|_| access)?),
        }
    }
    Some(Table { variable, literal, element: element.text(), length, values, reads, lengths })
}

fn rewrite<'p>(program: &'p Program, table: &Table<'p>) -> Option<Patch<'p>> {
    let Table { variable, element, length, .. } = *table;
    let (contract, name) = (variable.contract()?, variable.name());
    let mut users = table.reads.iter().chain(&table.lengths);
    let is_inherited = users.any(|user| user.contract() != Some(contract));
    let visibility = match variable.visibility() {
        Visibility::Internal if variable.keyword("internal").is_none() => "",
        _ if is_inherited => "internal ",
        _ => "private ",
    };
    let unit = indent_unit(variable);
    let function = |name: &str, visibility: &str, lines: &[String]| {
        let head =
            format!("function {name}(uint256 index) {visibility} pure returns ({element}) {{");
        let body = lines.iter().map(|line| format!("{unit}{line}"));
        [String::new(), head].into_iter().chain(body).chain(["}".into()]).collect::<Vec<_>>()
    };
    let (data, lookup) = (constant_name(contract, name)?, function_name(contract, name, "at")?);
    let lookup_visibility = if is_inherited { "internal" } else { "private" };

    let (mut constants, mut functions) = (Vec::new(), Vec::new());
    let bits = table.values.iter().flatten().map(U256::bit_len).max().unwrap_or(WORD_BITS);
    let bits = bits.max(1).next_multiple_of(8);
    let fits = bits * length <= WORD_BITS;
    let digits = |value: &U256| format!("{value:064x}")[(WORD_BITS - bits) / 4..].to_owned();
    // What stands before and after an index.
    let (open, close) = match &table.values {
        Some(values) if fits && bits == 8 => {
            let bytes = String::from_iter(values.iter().map(digits));
            constants.push(format!("bytes{length} {visibility}constant {data} = hex\"{bytes}\";"));
            match element {
                "uint8" => (format!("uint8({data}["), "])"),
                _ => (format!("{element}(uint8({data}["), "]))"),
            }
        }
        Some(values)
            if fits && table.reads.iter().all(|read| is_within(program, *read, length)) =>
        {
            let shifted = values.iter().enumerate().map(|(at, value)| match at {
                0 => value.to_string(),
                _ => format!("({value} << {})", at * bits),
            });
            let word = Vec::from_iter(shifted).join(" | ");
            constants.push(format!("uint256 {visibility}constant {data} = {word};"));
            let line = format!("return uint{bits}({data} >> ({bits} * index));");
            functions.extend(function(&lookup, lookup_visibility, &[line]));
            (format!("{lookup}("), ")")
        }
        _ => {
            (!variable.file().mentions(table.literal.span(), "index")).then_some(())?;
            let line = format!("return {}[index];", table.literal.text());
            functions.extend(function(&lookup, lookup_visibility, &[line]));
            (format!("{lookup}("), ")")
        }
    };

    let mut patch = Patch::default();
    for read in &table.reads {
        let index = read.child(Role::Index)?.span();
        patch.splice(*read, read.span().start..index.start, &open);
        patch.splice(*read, index.end..read.span().end, close);
    }
    if !table.lengths.is_empty() {
        // A literal would change the type of the arithmetic around it.
        let count = constant_name(contract, &format!("{name}Length"))?;
        constants.push(format!("uint256 {visibility}constant {count} = {length};"));
        table.lengths.iter().for_each(|access| patch.replace(*access, &count));
    }
    if variable.is_exposed() {
        let lines = [format!("require(index < {length});"), format!("return {open}index{close};")];
        functions.extend(function(name, "external", &lines));
    }
    (stands_alone(variable) && !variable.file().text[..variable.span().start].ends_with('\n'))
        .then_some(())?;
    match constants.split_first() {
        Some((first, others)) => {
            patch.splice(variable, variable.extent(), first);
            patch.add_after(variable, &Vec::from_iter(others.iter().map(String::as_str)));
            patch.undocument(variable);
        }
        None => patch.remove_declaration(variable),
    }
    patch.add_members(contract, &functions)?;
    patch.claim(Claim::Node(variable.id));
    patch.declare_representation(Representation::Removed {
        contract: contract.name().into(),
        variable: name.into(),
    });
    Some(patch)
}

fn is_within<'p>(program: &'p Program, read: Node<'p>, length: usize) -> bool {
    let bounds = read.child(Role::Index).and_then(|index| program.facts_at(read).bounds(index));
    bounds.is_some_and(|bounds| bounds.high < U256::from(length))
        || program.is_in_bounds(read) == Some(true)
}
