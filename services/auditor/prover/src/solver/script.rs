//! Terms in SMT-LIB, as integers from 0 to 2^256 - 1.
//!
//! Sums, comparisons, masks and shifts by constants are exact and linear, which z3 decides a hundred
//! times as fast as it does bit vectors this wide. Any other operation is a function of which only a
//! few true things are said. So `unsat` can be trusted, and a model has to be checked.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::{U256, aliases::U512};

use crate::{
    facts::Literal,
    term::{Node, Op, Range, Term, Terms, magnitude, mask, wraps},
};

/// A sum that can wrap in fewer ways than this is written case by case.
const MAX_CASES: i64 = 5;

struct Script<'a> {
    terms: &'a Terms,
    text: String,
    functions: BTreeSet<String>,
    /// For each term that pieces are taken from, the bits at which it is cut.
    cuts: BTreeMap<Term, BTreeSet<usize>>,
}

/// Declares `all`, which lists children first, and asserts the literals as `f0`, `f1` and so on.
pub fn write(terms: &Terms, all: &[Term], open: fn(&Node) -> bool, literals: &[Literal]) -> String {
    let (text, functions, cuts) = Default::default();
    let mut script = Script { terms, text, functions, cuts };
    for &term in all {
        if let Node::Concat(pieces) = terms.node(term) {
            for piece in pieces.iter().filter(|piece| terms.value(piece.source).is_none()) {
                let cuts = script.cuts.entry(piece.source).or_insert([0, 256].into());
                cuts.extend([piece.from, piece.from + piece.width]);
            }
        }
    }
    for &term in all.iter().filter(|&&term| terms.value(term).is_none()) {
        script.declare(&script.name(term), terms.range(term));
        if open(terms.node(term)) {
            script.define(term);
        }
        script.cut(term);
    }
    for (index, &(test, holds)) in literals.iter().enumerate() {
        let test = script.name(test);
        script.assert(&format!("(! (= {test} {}) :named f{index})", u8::from(holds)));
    }
    script.text
}

pub fn name(term: Term) -> String {
    format!("t{}", term.index())
}

fn power(bits: usize) -> U512 {
    U512::ONE << bits
}

fn signed(value: U256) -> String {
    if value.bit(255) { format!("(- {})", magnitude(value)) } else { value.to_string() }
}

impl Script<'_> {
    fn name(&self, term: Term) -> String {
        self.terms.value(term).map_or_else(|| name(term), |value| value.to_string())
    }

    fn assert(&mut self, formula: &str) {
        self.text += &format!("(assert {formula})\n");
    }

    fn declare(&mut self, name: &str, Range { low, high }: Range) {
        self.text += &format!("(declare-const {name} Int)(assert (<= {low} {name} {high}))\n");
    }

    fn cut(&mut self, term: Term) {
        let Some(cuts) = self.cuts.get(&term).map(|cuts| Vec::from_iter(cuts.clone())) else {
            return;
        };
        let (whole, mut parts) = (name(term), String::new());
        for pair in cuts.windows(2) {
            let most = (self.terms.range(term).high >> pair[0]).min(mask(pair[1] - pair[0]));
            self.declare(&format!("{whole}_{}", pair[0]), Range::up_to(most));
            parts += &format!(" (* {} {whole}_{})", power(pair[0]), pair[0]);
        }
        self.assert(&format!("(= {whole} (+ 0{parts}))"));
    }

    fn define(&mut self, term: Term) {
        let t = name(term);
        let value = match self.terms.node(term) {
            Node::Constant(_) => return,
            Node::Sum(sum) => {
                let part = |&(part, factor): &(Term, U256)| {
                    format!(" (* {} {})", signed(factor), name(part))
                };
                let parts = String::from_iter(sum.parts.iter().map(part));
                let raw = format!("(+ {}{parts})", sum.constant);
                let less = |times: i64| {
                    format!("(- {raw} (* {} (- {} {})))", power(256), times.max(0), -times.min(0))
                };
                match wraps(sum, &mut |part| self.terms.range(part)) {
                    Some([low, high]) if high - low < MAX_CASES => {
                        let cases = (low..=high).map(|times| format!(" (= {t} {})", less(times)));
                        return self.assert(&format!("(or false{})", String::from_iter(cases)));
                    }
                    _ => format!("(mod {raw} {})", power(256)),
                }
            }
            Node::Concat(pieces) => {
                let (mut parts, mut at) = (String::new(), 0);
                for piece in pieces.iter() {
                    let source = self.name(piece.source);
                    match self.cuts.get(&piece.source) {
                        Some(cuts) => parts.extend(
                            cuts.range(piece.from..piece.from + piece.width).map(|cut| {
                                format!(" (* {} {source}_{cut})", power(at + cut - piece.from))
                            }),
                        ),
                        None => parts += &format!(" (* {} {source})", power(at)),
                    }
                    at += piece.width;
                }
                format!("(+ 0{parts})")
            }
            Node::Opaque(_, arguments, _) if arguments.is_empty() => return,
            Node::Opaque(symbol, arguments, range) => {
                self.function(&format!("{symbol:?} {}", range.high.bit_len()), arguments)
            }
            Node::Apply(op, operands) => self.operation(&t, *op, operands),
        };
        self.assert(&format!("(= {t} {value})"));
    }

    fn function(&mut self, label: &str, arguments: &[Term]) -> String {
        let name = format!("|{label} {}|", arguments.len());
        if self.functions.insert(name.clone()) {
            self.text +=
                &format!("(declare-fun {name} ({}) Int)\n", "Int ".repeat(arguments.len()));
        }
        format!(
            "({name} {})",
            Vec::from_iter(arguments.iter().map(|&one| self.name(one))).join(" ")
        )
    }

    fn operation(&mut self, t: &str, op: Op, operands: &[Term]) -> String {
        let [a, b, c] =
            [0, 1, 2].map(|at| operands.get(at).map_or_else(String::new, |&one| self.name(one)));
        let as_signed =
            |x: &str| format!("(ite (< {x} {}) {x} (- {x} {}))", power(255), power(256));
        let is_by_constant = operands.get(1).is_some_and(|&by| self.terms.value(by).is_some());
        let are_boolean = operands.iter().all(|&one| self.terms.is_boolean(one));
        let known = match op {
            Op::Lt => return format!("(ite (< {a} {b}) 1 0)"),
            Op::Slt => return format!("(ite (< {} {}) 1 0)", as_signed(&a), as_signed(&b)),
            Op::Eq => return format!("(ite (= {a} {b}) 1 0)"),
            Op::Ite => return format!("(ite (= {a} 0) {c} {b})"),
            Op::Div if is_by_constant => return format!("(div {a} {b})"),
            Op::Mod if is_by_constant => return format!("(mod {a} {b})"),
            Op::And if are_boolean => return format!("(ite (= {a} 0) 0 {b})"),
            Op::Or if are_boolean => return format!("(ite (= {a} 0) {b} 1)"),
            Op::SignExtend if let Some(bytes) = self.terms.small(operands[0]) => {
                let (half, signs) = (power(8 * bytes + 7), !mask(8 * bytes + 8));
                return format!("(ite (< {b} {half}) {b} (+ {b} {signs}))");
            }
            Op::Mul => format!(
                "(=> (or (= {a} 0) (= {b} 0)) (= {t} 0)) (=> (= {a} 1) (= {t} {b})) (=> (= {b} 1) (= {t} {a}))"
            ),
            Op::Fits => {
                let half = power(128);
                format!(
                    "(=> (or (<= {a} 1) (<= {b} 1) (and (< {a} {half}) (< {b} {half}))) (= {t} 1))"
                )
            }
            Op::Div => format!(
                "(<= {t} {a}) (= (= {t} 0) (or (= {b} 0) (< {a} {b}))) (=> (= {b} 1) (= {t} {a}))"
            ),
            Op::Mod => {
                format!("(<= {t} {a}) (or (< {t} {b}) (= {t} 0)) (=> (< {a} {b}) (= {t} {a}))")
            }
            Op::And => format!("(<= {t} {a}) (<= {t} {b})"),
            Op::Or => format!("(<= {a} {t}) (<= {b} {t}) (<= {t} (+ {a} {b}))"),
            Op::Xor => format!("(<= {t} (+ {a} {b})) (= (= {t} 0) (= {a} {b}))"),
            Op::Shr => format!("(<= {t} {b})"),
            _ => String::new(),
        };
        self.assert(&format!("(and true {known})"));
        self.function(&format!("{op:?}"), operands)
    }
}
