use crate::{
    Program,
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A value is converted to another type and straight back, unchanged.
    ///
    /// ```diff
    ///  require(amount <= type(uint128).max);
    /// -total += uint256(uint128(amount));
    /// +total += amount;
    /// ```
    ///
    /// Also covers `abi.decode(abi.encode(x), (T))`. A narrowing that may cut bits off is not reported,
    /// nor a round trip that the optimizer removes.
    "round-trip-cast", "3.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.live_nodes().filter(|node| node.is(Kind::Call) && node.ty().is_value()))
        .filter_map(|outer| {
            let value = through_cast(program, outer).or_else(|| through_abi(outer))?;
            let mut patch = Patch::default();
            let is_operand = outer.parent().is_some_and(|p| {
                matches!(p.kind(), Kind::Binary | Kind::Unary | Kind::Member)
                    || (matches!(p.kind(), Kind::Conditional | Kind::Index)
                        && p.span().start == outer.span().start)
            });
            let is_compound = matches!(
                value.kind(),
                Kind::Binary | Kind::Conditional | Kind::Assignment | Kind::Unary
            );
            let (open, close) = if is_operand && is_compound { ("(", ")") } else { ("", "") };
            patch.splice(outer, outer.span().start..value.span().start, open);
            patch.splice(outer, value.span().end..outer.span().end, close);
            patch.claim(Claim::Precedence(outer.id));
            patch.rely_on(Claim::Precedence(value.id));
            let message = format!("`{}` is converted and converted back", value.excerpt());
            (value.type_name() == outer.type_name())
                .then(|| Draft::new(outer, outer.text(), message, patch))
        })
        .collect()
}

fn through_cast<'p>(program: &'p Program, outer: Node<'p>) -> Option<Node<'p>> {
    let middle = outer.converted()?;
    let value = middle.converted().filter(|value| !value.is_compile_time())?;
    let lossless = match (value.ty(), middle.ty()) {
        (Type::Uint(from), Type::Uint(to)) if from > to => {
            return (program.facts_at(middle).bounds(value)?.high <= middle.ty().max()?)
                .then_some(value);
        }
        (Type::Uint(from), Type::Uint(to)) | (Type::Int(from), Type::Int(to)) => from < to,
        (Type::Address, Type::Uint(bits)) => *bits >= 160,
        _ => false,
    };
    (lossless && !program.compiler.optimizer).then_some(value)
}

fn through_abi(outer: Node<'_>) -> Option<Node<'_>> {
    let encoded = outer.child(Role::Argument).filter(|_| outer.call_kind() == "abidecode")?.bare();
    match encoded.arguments()[..] {
        [value] if encoded.call_kind() == "abiencode" => Some(value),
        _ => None,
    }
}
