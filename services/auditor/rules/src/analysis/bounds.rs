//! The range of an unsigned expression, and the order of two.

use alloy_primitives::U256;

use super::{
    effects::Mark,
    facts::{Facts, Relation, Side, number_key, unwidened},
    value::same,
};
use crate::ast::{Kind, Location, Mutability, Node, Role, Type};

/// How many guards one conclusion may rest on in a chain.
const HOPS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: U256,
    pub high: U256,
}

impl Bounds {
    fn up_to(high: U256) -> Self {
        Self { low: U256::ZERO, high }
    }

    /// Of `self operator other`; none if the result may not fit a word.
    pub fn apply(self, operator: &str, other: Self) -> Option<Self> {
        let (a, b) = (self, other);
        let (low, high) = match operator {
            "+" => (a.low.checked_add(b.low)?, a.high.checked_add(b.high)?),
            "-" => (a.low.checked_sub(b.high)?, a.high.checked_sub(b.low)?),
            "*" => (a.low.checked_mul(b.low)?, a.high.checked_mul(b.high)?),
            "/" => (a.low / b.high.max(U256::ONE), a.high / b.low.max(U256::ONE)),
            "%" => (U256::ZERO, a.high.min(b.high.saturating_sub(U256::ONE))),
            "&" => (U256::ZERO, a.high.min(b.high)),
            ">>" => (U256::ZERO, a.high >> b.low.saturating_to::<usize>().min(256)),
            "**" if !a.low.is_zero() => (a.low.checked_pow(b.low)?, a.high.checked_pow(b.high)?),
            _ => return None,
        };
        Some(Self { low, high })
    }
}

/// The value of a constant expression that is not negative.
pub fn constant(expression: Node) -> Option<U256> {
    evaluate(expression, &mut 200)
}

/// Whether a value is the one that its type starts with.
pub fn is_zero(value: Node) -> bool {
    matches!(value.text(), "false" | "\"\"" | "''")
        || constant(value).is_some_and(|number| number.is_zero())
}

/// `budget` ends the work on constants that are built from each other many times over.
fn evaluate(expression: Node, budget: &mut u32) -> Option<U256> {
    *budget = budget.checked_sub(1)?;
    let node = expression.bare();
    if let Type::Number(value) = node.ty() {
        return *value;
    }
    let value = if let Some(variable) = node.variable() {
        let is_constant = variable.mutability() == Mutability::Constant;
        evaluate(variable.initial_value().filter(|_| is_constant)?, budget)?
    } else if let Some(inner) = node.converted() {
        evaluate(inner, budget)?
    } else if node.is(Kind::Member)
        && node.name() == "max"
        && node.inner()?.call_kind() == "metatype"
    {
        node.ty().max()?
    } else {
        let (a, b) = node.operands().filter(|_| node.is(Kind::Binary))?;
        let exactly = |value| Bounds { low: value, high: value };
        let (a, b) = (evaluate(a, budget)?, evaluate(b, budget)?);
        let fails = b.is_zero() && matches!(node.name(), "/" | "%");
        let result = exactly(a).apply(node.name(), exactly(b)).filter(|_| !fails)?;
        (result.low == result.high).then_some(result.low)?
    };
    let fits = match node.ty() {
        Type::Int(bits) => value.bit_len() < *bits,
        // Shorter bytes lie at the left of a word, so a conversion shifts them.
        Type::FixedBytes(size) => *size == 32 || value.is_zero(),
        Type::Address => value.bit_len() <= 160,
        ty => ty.max().is_none_or(|max| value <= max),
    };
    fits.then_some(value)
}

impl<'p> Facts<'p> {
    /// None if the expression is not an unsigned integer.
    pub fn bounds(&self, expression: Node<'p>) -> Option<Bounds> {
        self.bounds_within(expression, HOPS)
    }

    fn bounds_within(&self, expression: Node<'p>, hops: usize) -> Option<Bounds> {
        let node = unwidened(expression);
        if matches!(node.ty(), Type::Number(_) | Type::Uint(_))
            && let Some(value) = constant(node)
        {
            return Some(Bounds { low: value, high: value });
        }
        let any = Bounds::up_to(node.ty().max()?);
        if !self.take_step() {
            return Some(any);
        }
        let shaped = self.by_shape(node, any, hops).filter(|b| b.high <= any.high).unwrap_or(any);
        Some(number_key(node).map_or(shaped, |key| self.narrow(&key, shaped, hops)))
    }

    fn by_shape(&self, node: Node<'p>, any: Bounds, hops: usize) -> Option<Bounds> {
        let of = |part: Option<Node<'p>>| self.bounds_within(part?, hops);
        match node.kind() {
            Kind::Binary => {
                let (a, b) = (of(node.child(Role::Left))?, of(node.child(Role::Right))?);
                let checked = self.program.compiler.since(8, 0) && !node.in_unchecked();
                a.apply(node.name(), b).or_else(|| match node.name() {
                    "-" if checked => Some(Bounds::up_to(a.high.saturating_sub(b.low))),
                    "+" if checked => Some(Bounds { low: a.low.max(b.low), ..any }),
                    _ => None,
                })
            }
            Kind::Conditional => {
                let (a, b) = (of(node.child(Role::Then))?, of(node.child(Role::Else))?);
                Some(Bounds { low: a.low.min(b.low), high: a.high.max(b.high) })
            }
            Kind::Call => of(node.converted()),
            Kind::Member => match node.measured()? {
                array if !array.ty().is_in(Location::Storage) => {
                    // Assembly can give it any length.
                    let is_raw = |code| self.program.effects(code).has(Mark::RawMemory);
                    let is_named = |v: Node| v.references().any(|name| name.is(Kind::Assembly));
                    let is_forged = array.variable().is_some_and(is_named)
                        || (array.ty().is_in(Location::Memory)
                            && array.callable().is_some_and(is_raw));
                    (!is_forged).then(|| Bounds::up_to(U256::from(u64::MAX)))
                }
                array if self.whole_program => {
                    self.program.longest(array.variable()?).map(Bounds::up_to)
                }
                _ => None,
            },
            Kind::Identifier => {
                Some(Bounds { low: super::counting::rising_from(node.variable()?)?, ..any })
            }
            _ => None,
        }
    }

    /// Narrows the bounds of the value with this key by what guards said of it.
    pub(super) fn narrow(&self, key: &str, mut bounds: Bounds, hops: usize) -> Bounds {
        let of = |side: &Side<'p>| match (&side.key, hops.checked_sub(1)) {
            (Some(_), Some(hops)) => self.bounds_within(side.node, hops),
            _ if !matches!(side.node.ty(), Type::Number(_) | Type::Uint(_)) => None,
            _ => constant(side.node).map(|value| Bounds { low: value, high: value }).or(side
                .node
                .ty()
                .max()
                .map(Bounds::up_to)),
        };
        for on_left in [true, false] {
            for (relation, side) in self.opposite(key, on_left) {
                let Some(other) = of(side) else { continue };
                let gap = U256::from(relation == Relation::Less);
                if relation == Relation::Unequal {
                    bounds.low = bounds.low.max(U256::from(other.high.is_zero()));
                } else if on_left {
                    bounds.high = bounds.high.min(other.high.saturating_sub(gap));
                } else {
                    bounds.low = bounds.low.max(other.low.saturating_add(gap));
                }
            }
        }
        bounds
    }

    /// The most that the value with this key can be.
    pub(super) fn ceiling(&self, key: &str) -> U256 {
        self.narrow(key, Bounds::up_to(U256::MAX), HOPS).high
    }

    /// Whether `a relation b` must hold.
    pub fn hold(&self, a: Node<'p>, relation: Relation, b: Node<'p>) -> bool {
        // A name means one value on both sides only if neither side changes it.
        let effects = self.program.effects_of_all([a, b]);
        [a, b].iter().all(|side| !self.program.disturbs(&effects, *side))
            && self.hold_within(unwidened(a), relation, unwidened(b), HOPS)
    }

    fn hold_within(&self, a: Node<'p>, relation: Relation, b: Node<'p>, hops: usize) -> bool {
        let repeatable = |node: Node| node.is(Kind::Variable) || self.program.is_repeatable(node);
        let key_of = |node| number_key(node).filter(|_| repeatable(node));
        let (key_a, key_b) = (key_of(a), key_of(b));
        if let (Some(a), Some(b)) = (&key_a, &key_b)
            && (self.state(a, relation, b) || (a == b && relation == Relation::AtMost))
        {
            return true;
        }
        let (Some(x), Some(y)) = (self.bounds(a), self.bounds(b)) else { return false };
        let by_bounds = match relation {
            Relation::Less => x.high < y.low,
            Relation::AtMost => x.high <= y.low,
            Relation::Unequal => return x.high < y.low || y.high < x.low,
            Relation::Equal => return false,
        };
        let Some(hops) = hops.checked_sub(1).filter(|_| !by_bounds && self.take_step()) else {
            return by_bounds;
        };
        // Go through a value that `a` is known not to exceed, or that `b` is known to reach.
        let rest = |link| if link == Relation::Less { Relation::AtMost } else { relation };
        let links = |key: &Option<String>, on_left| -> Vec<_> {
            (key.iter().flat_map(|key| self.opposite(key, on_left)))
                .filter(|(link, side)| *link != Relation::Unequal && side.key.is_some())
                .map(|(link, side)| (rest(link), side.node))
                .collect()
        };
        links(&key_a, true).into_iter().any(|(rest, over)| self.hold_within(over, rest, b, hops))
            || links(&key_b, false)
                .into_iter()
                .any(|(rest, under)| self.hold_within(a, rest, under, hops))
            || self
                .at_least_as_large(a)
                .into_iter()
                .any(|over| self.hold_within(over, relation, b, hops))
            || (self.is_checked(b, "+")
                && b.children().any(|term| self.hold_within(a, relation, unwidened(term), hops)))
    }

    fn is_checked(&self, node: Node, operator: &str) -> bool {
        node.is(Kind::Binary)
            && node.name() == operator
            && self.program.compiler.since(8, 0)
            && !node.in_unchecked()
    }

    /// The parts of an expression that it cannot exceed: `x` in `x / 2`, or in `x * 3 / 100`.
    fn at_least_as_large(&self, node: Node<'p>) -> Vec<Node<'p>> {
        let Some((a, b)) = node.operands().filter(|_| node.is(Kind::Binary)) else {
            return minimum_of(node)
                .filter(|_| self.program.is_repeatable(node))
                .map(Vec::from)
                .unwrap_or_default();
        };
        let mut parts = Vec::new();
        if matches!(node.name(), "/" | "%" | ">>" | "&") || self.is_checked(node, "-") {
            parts.push(unwidened(a));
        }
        if let Some((x, y)) = a.operands().filter(|_| node.name() == "/" && self.is_checked(a, "*"))
        {
            for (whole, share) in [(x, y), (y, x)] {
                if self.hold_within(unwidened(share), Relation::AtMost, unwidened(b), 0) {
                    parts.push(unwidened(whole));
                }
            }
        }
        parts
    }
}

/// The two values of `a < b ? a : b`, however it is turned.
fn minimum_of(node: Node<'_>) -> Option<[Node<'_>; 2]> {
    let condition = node.child(Role::Condition)?.bare();
    let (then, otherwise) = (node.child(Role::Then)?, node.child(Role::Else)?);
    match (condition.name(), condition.operands()?) {
        ("<" | "<=", (a, b)) | (">" | ">=", (b, a)) if same(a, then) && same(b, otherwise) => {
            Some([unwidened(a), unwidened(b)])
        }
        _ => None,
    }
}
