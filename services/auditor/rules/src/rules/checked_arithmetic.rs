use crate::{
    Program,
    analysis::flow::{is_on_revert_path, skippers},
    ast::{Kind, Node, Role},
    finding::Draft,
    rewrite::{
        patch::{Claim, Patch},
        reuse::anchor_of,
        statements::indent_unit,
    },
};

rule! {
    /// Arithmetic is checked for an overflow that a guard or the types rule out.
    ///
    /// ```diff
    ///  require(amount <= held);
    /// -held -= amount;
    /// +unchecked {
    /// +    held -= amount;
    /// +}
    /// ```
    ///
    /// The guard must be on every path, with nothing after it that may change an operand. Also covers
    /// sums and products of narrow values, and counters of 128 bits or more that only ever grow by one.
    /// `unchecked` never goes around a call or an `emit`: an argument is worked out in a local first.
    "checked-arithmetic", "2.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let mut drafts = Vec::new();
    for statement in
        program.live_nodes().filter(|node| !matches!(node.role(), Role::Init | Role::Step))
    {
        let code = match statement.kind() {
            Kind::ExpressionStatement | Kind::Declaration | Kind::Return | Kind::Emit => {
                Some(statement)
            }
            Kind::If => statement.child(Role::Condition),
            _ => None,
        };
        let Some(code) = code else { continue };
        let Some(first) = program.checked_operations(code).find(|op| !op.is_compile_time()) else {
            continue;
        };
        if is_on_revert_path(first) {
            continue;
        }
        let draft = |operation: Node<'_>, patch| {
            let operation = program.tree.node(operation.id);
            let message =
                format!("`{}` is checked for overflow, and cannot overflow", operation.excerpt());
            Draft::new(operation, operation.text(), message, patch)
        };
        let is_all_safe = is_safe(program, code);
        if is_all_safe && can_enclose(program, statement) {
            let mut patch = Patch::default();
            patch.uncheck(statement);
            drafts.push(draft(first, patch));
        } else if let Some((operation, patch)) = program
            .checked_operations(code)
            .filter(|operation| operation.name() == "-" || (is_all_safe && !statement.is(Kind::If)))
            .find_map(|operation| Some((operation, extract(program, operation)?)))
        {
            drafts.push(draft(operation, patch));
        }
    }
    drafts
}

fn is_safe<'p>(program: &'p Program, code: Node<'p>) -> bool {
    program.checked_operations(code).all(|operation| program.cannot_overflow(operation))
}

/// Whether code has a call that is more than a part of an operand, as `_msgSender()` is in `held[_msgSender()] -= 1`.
fn has_whole_call(program: &Program, code: Node) -> bool {
    let mut calls = code.subtree().filter(|node| node.is(Kind::Call) && node.converted().is_none());
    calls.any(|call| {
        !program.effects(call).is_inert()
            || program.checked_operations(call).next().is_some()
            || !program.checked_operations(code).any(|operation| operation.contains(call))
    })
}

fn can_enclose(program: &Program, statement: Node) -> bool {
    match statement.kind() {
        _ if has_whole_call(program, statement) => false,
        Kind::If => false,
        Kind::Declaration => statement.declared().zip(statement.child(Role::Value)).is_some_and(
            |(variable, value)| {
                variable.ty().is_value() && !value.file().mentions(value.span(), variable.name())
            },
        ),
        _ => true,
    }
}

/// Works an operation out before a statement that cannot go into `unchecked` as a whole.
fn extract<'p>(program: &'p Program, operation: Node<'p>) -> Option<Patch<'p>> {
    if !operation.is(Kind::Binary)
        || operation.is_compile_time()
        || has_whole_call(program, operation)
        || skippers(operation).next().is_some()
        || !program.is_repeatable(operation)
        || !is_safe(program, operation)
    {
        return None;
    }
    let statement = anchor_of(program, operation)?;
    let mut patch = Patch::default();
    let local = patch.local(program, statement, operation, "unchecked")?;
    let assignment = format!("{}{} = {};", indent_unit(statement), local.name, operation.text());
    patch.add_before(
        statement,
        &[&format!("{};", local.declaration), "unchecked {", &assignment, "}"],
    );
    patch.substitute(operation, &local.name);
    patch.rely_on(Claim::Node(statement.id));
    Some(patch)
}
