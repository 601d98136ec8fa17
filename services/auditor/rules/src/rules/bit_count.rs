use alloy_primitives::U256;

use crate::{
    Program,
    analysis::{
        bounds::{constant, is_zero},
        counting::{counting_loop, start_of},
    },
    ast::{Kind, Node, Role, Type},
    finding::Draft,
    rewrite::patch::Patch,
};

rule! {
    /// A loop counts the bits that are set by looking at every bit.
    ///
    /// ```diff
    /// -for (uint256 i; i < 64; ++i) {
    /// -    count += rest & 1;
    /// -    rest >>= 1;
    /// +while (rest != 0) {
    /// +    ++count;
    /// +    rest &= rest - 1;
    ///  }
    /// ```
    ///
    /// Clearing the lowest set bit takes one trip for each. The loop must do nothing else, and a guard or a
    /// type must show that it looks at all bits of the value.
    "bit-count", "2.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let loops = program.live_nodes().filter(|node| matches!(node.kind(), Kind::For | Kind::While));
    loops.filter_map(|of| clear_lowest(program, of)).collect()
}

fn clear_lowest<'p>(program: &'p Program, of: Node<'p>) -> Option<Draft<'p>> {
    let body = of.body()?;
    let statements = if body.is(Kind::Block) { body.children().collect() } else { vec![body] };
    let (count, bit) = counted(*statements.first()?)?;
    let closing = of.file().code(of.span().start..body.span().start).last()?;
    let (head, mut patch) = (of.span().start..closing.span().end, Patch::default());
    let bits = match statements[1..] {
        [shift] => {
            let bits = unsigned_local(lowest_bit_of(bit)?).filter(|bits| halves(shift, *bits))?;
            let name = bits.name();
            if of.is(Kind::While) {
                let condition = of.child(Role::Condition)?.bare();
                let (tested, zero) = condition.operands()?;
                let until_empty = matches!(condition.name(), "!=" | ">") && is_zero(zero);
                (until_empty && tested.variable() == Some(bits)).then_some(())?;
            } else {
                covering_counter(program, of, lowest_bit_of(bit)?)?;
                patch.splice(of, head, format!("while ({name} != 0)"));
            }
            patch.splice(shift, shift.extent(), format!("{name} &= {name} - 1;"));
            bits
        }
        [] => {
            let (value, position) = bit_at(bit)?;
            let (bits, counter) = (unsigned_local(value)?, covering_counter(program, of, value)?);
            (position.variable() == Some(counter)).then_some(())?;
            let local = patch.local(program, of, value, "remaining")?;
            let (rest, start) = (local.name, format!("{} = {}", local.declaration, bits.name()));
            patch.splice(of, head, format!("for ({start}; {rest} != 0; {rest} &= {rest} - 1)"));
            bits
        }
        _ => return None,
    };
    if count == bits || of.contains(count) || of.contains(bits) {
        return None;
    }
    patch.splice(of, statements[0].extent(), format!("++{};", count.name()));
    patch.reserve(of);
    let message = format!("the loop looks at every bit of `{}` to count those set", bits.name());
    Some(Draft::new(of, bits.name(), message, patch))
}

fn unsigned_local(name: Node<'_>) -> Option<Node<'_>> {
    name.variable().filter(|local| local.is_local() && matches!(local.ty(), Type::Uint(_)))
}

fn is(value: Node, number: u8) -> bool {
    constant(value) == Some(U256::from(number))
}

/// The local that a statement adds one to if a bit is set, and the expression that masks that bit.
fn counted(statement: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    let Some(condition) = statement.child(Role::Condition) else {
        let update = statement.update().filter(|update| update.operator == "+")?;
        let value = update.value?.bare();
        let bit = value.converted().filter(|_| value.ty().max().is_some()).unwrap_or(value);
        return lowest_bit_of(bit).and(unsigned_local(update.target)).map(|count| (count, bit));
    };
    let is_plain = statement.is(Kind::If) && statement.child(Role::Else).is_none();
    let mut then = statement.child(Role::Then).filter(|_| is_plain)?;
    if then.is(Kind::Block) && then.children().count() == 1 {
        then = then.children().next()?;
    }
    let update = then.update().filter(|update| update.adds_one())?;
    let (bit, other) = condition.bare().operands()?;
    let is_set = match condition.bare().name() {
        "!=" | ">" => is(other, 0),
        "==" => is(other, 1) && lowest_bit_of(bit).is_some(),
        _ => false,
    };
    unsigned_local(update.target).filter(|_| is_set).map(|count| (count, bit))
}

/// The `x` of `x & 1` or `x % 2`.
fn lowest_bit_of(bit: Node<'_>) -> Option<Node<'_>> {
    let (value, mask) = bit.operands().filter(|_| bit.is(Kind::Binary))?;
    ((bit.name() == "&" && is(mask, 1)) || (bit.name() == "%" && is(mask, 2))).then_some(value)
}

/// The `x` and the `i` of `(x >> i) & 1` or `x & (1 << i)`.
fn bit_at(bit: Node<'_>) -> Option<(Node<'_>, Node<'_>)> {
    if let Some(shifted) = lowest_bit_of(bit) {
        return shifted.operands().filter(|_| shifted.name() == ">>");
    }
    let (value, mask) = bit.operands().filter(|_| bit.name() == "&")?;
    let (one, position) = mask.operands().filter(|_| mask.name() == "<<")?;
    (is(one, 1) && *mask.ty() == Type::Uint(256)).then_some((value, position))
}

/// Whether a statement drops the lowest bit of a local.
fn halves(statement: Node, bits: Node) -> bool {
    let step = statement.update().filter(|update| update.target.variable() == Some(bits));
    let step = step.and_then(|update| match (update.operator, update.value?.bare()) {
        ("=", value) if value.is(Kind::Binary) => {
            let (old, by) = value.operands()?;
            (old.variable() == Some(bits)).then_some((value.name(), by))
        }
        (operator, by) => Some((operator, by)),
    });
    step.is_some_and(|(operator, by)| {
        (operator == ">>" && is(by, 1)) || (operator == "/" && is(by, 2))
    })
}

/// The loop's own counter, if it goes from zero through every bit that the value may have set.
fn covering_counter<'p>(program: &'p Program, of: Node<'p>, value: Node<'p>) -> Option<Node<'p>> {
    let (counting, init) = (counting_loop(of)?, of.child(Role::Init)?);
    let trips =
        constant(counting.limit).filter(|trips| Some(*trips) <= counting.counter.ty().max())?;
    let highest = program.facts_at(init).bounds(value)?.high;
    let covers = init.declared() == Some(counting.counter)
        && of.child(Role::Step).is_some()
        && start_of(counting.counter)?.is_zero()
        && U256::from(highest.bit_len()) <= trips;
    covers.then_some(counting.counter)
}
