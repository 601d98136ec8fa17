use crate::{
    Program,
    analysis::{arithmetic::arithmetic_of, facts::Relation},
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// On solc 0.8, a library function does nothing but arithmetic that the compiler checks anyway.
    ///
    /// ```diff
    /// -fee = amount.mul(rate).div(100);
    /// +fee = amount * rate / 100;
    /// ```
    ///
    /// The library is judged by its code, not its name. A `sub` or `div` that reverts with a message of
    /// its own is replaced only where it cannot fail, since callers see the message.
    "safe-math", "2.1"
}

#[derive(Clone, Copy)]
struct Operation<'p> {
    call: Node<'p>,
    operator: &'p str,
    left: Node<'p>,
    right: Node<'p>,
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.live_callables().filter(|_| program.compiler.since(8, 0)))
        .filter(|callable| arithmetic_of(*callable, 0).is_none())
        .filter_map(|callable| {
            let calls = callable.body()?.subtree().filter(|node| node.call_kind() == "internal");
            let operations: Vec<_> = calls.filter_map(|call| operation(program, call)).collect();
            let mut patch = Patch::default();
            operations.iter().for_each(|operation| inline(*operation, &operations, &mut patch));
            let first = operations.first()?.call;
            let library = first.callee()?.contract()?.name();
            Some(Draft::new(
                first,
                "",
                format!("`{library}` repeats checks that solc 0.8 makes itself"),
                patch,
            ))
        })
        .collect()
}

fn operation<'p>(program: &'p Program, call: Node<'p>) -> Option<Operation<'p>> {
    let (operator, has_message) = arithmetic_of(call.callee()?, 0)?;
    let arguments: Vec<_> = call.bindings()?.into_iter().map(|(argument, _)| argument).collect();
    let (left, right) = (*arguments.first()?, *arguments.get(1)?);
    let cannot_fail = || match operator {
        "-" => program.facts_at(call).hold(right, Relation::AtMost, left),
        _ => program.facts_at(call).bounds(right).is_some_and(|bounds| !bounds.low.is_zero()),
    };
    // Operands and arguments are evaluated in different orders.
    let same = program.effects_of_all([left, right]).is_inert()
        && program.failures(left).commute_with(program.failures(right))
        && [left, right].iter().any(|operand| *operand.ty() == Type::Uint(256))
        && !(matches!(operator, "/" | "%") && right.is_compile_time() && !cannot_fail())
        && arguments[2..].iter().all(|message| message.is(Kind::Literal))
        && !call.in_unchecked();
    (same && (!has_message || cannot_fail())).then_some(Operation { call, operator, left, right })
}

fn inline<'p>(operation: Operation<'p>, all: &[Operation<'p>], patch: &mut Patch<'p>) {
    let Operation { call, operator, left, right } = operation;
    let rank = |node: Node| match (all.iter().find(|other| other.call == node), node.kind()) {
        (Some(other), _) => precedence(other.operator),
        (None, Kind::Binary) => precedence(node.name()),
        (None, Kind::Conditional | Kind::Assignment) => 0,
        _ => u8::MAX,
    };
    let is_operand = all.iter().any(|other| other.left == call || other.right == call);
    let whole = !is_operand
        && call.parent().is_some_and(|parent| match parent.kind() {
            Kind::Binary => rank(parent) + u8::from(call.role() == Role::Right) > rank(call),
            Kind::Unary | Kind::Member => true,
            _ => false,
        });
    patch.claim(Claim::Precedence(call.id));
    patch.rely_on(Claim::Precedence(left.id));
    patch.rely_on(Claim::Precedence(right.id));
    let marks =
        |mark: &str, wanted: &[bool]| mark.repeat(wanted.iter().filter(|wanted| **wanted).count());
    let (first, second) = (rank(left) < rank(call), rank(right) <= rank(call));
    if whole || first || call.span().start < left.span().start {
        patch.splice(call, call.span().start..left.span().start, marks("(", &[whole, first]));
    }
    let middle = format!("{} {operator} {}", marks(")", &[first]), marks("(", &[second]));
    patch.splice(call, left.span().end..right.span().start, middle);
    patch.splice(call, right.span().end..call.span().end, marks(")", &[second, whole]));
}

fn precedence(operator: &str) -> u8 {
    match operator {
        "**" => 4,
        "*" | "/" | "%" => 3,
        "+" | "-" => 2,
        _ => 1,
    }
}
