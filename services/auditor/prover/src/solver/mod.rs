//! Asks z3 whether some literals can hold together. Its limits count z3's own steps, so the answers
//! do not depend on the machine's speed.

mod guess;
mod model;
mod script;

use std::{collections::BTreeSet, rc::Rc};

use alloy_primitives::map::{HashMap, HashSet};
pub use model::Model;

use crate::{
    facts::Literal,
    term::{Node, Symbol, Term, Terms},
    z3::{Process, Z3},
};

/// In z3's resource units: for one question, and for all of one proof.
const QUESTION_LIMIT: u64 = 150_000;
const PROOF_LIMIT: u64 = 1_500_000;
/// What asking costs, beside z3's own count: at least, and for each term.
const QUESTION_COST: u64 = 500;
const TERM_COST: u64 = 20;
/// What a guess costs for each literal.
const GUESS_COST: u64 = 10;
const MAX_TERMS: usize = 4_000;

pub struct Solver<'a> {
    z3: &'a Z3,
    process: Option<Process>,
    pub spent: u64,
    /// Why it answers no more, if a question has come since.
    pub trouble: Option<String>,
    /// Its process crashed or hung, which it might not do another time.
    pub has_failed: bool,
    /// Sets of literals that cannot hold together, and sets that may.
    impossible: Vec<Vec<Literal>>,
    open: HashSet<Vec<Literal>>,
    guessed: HashMap<Vec<Literal>, bool>,
    unknowns: HashMap<Term, Rc<[Term]>>,
}

enum Answer {
    Possible,
    Impossible,
    Unknown,
}

/// What a call or a part of memory depends on is left out of questions, as it is large.
fn is_open(node: &Node) -> bool {
    !matches!(node, Node::Opaque(Symbol::Answer | Symbol::Slice | Symbol::Store | Symbol::Data, ..))
}

impl<'a> Solver<'a> {
    pub fn new(z3: &'a Z3) -> Self {
        let (process, spent, trouble, impossible, open, guessed, unknowns) = Default::default();
        Self { z3, process, spent, trouble, has_failed: false, impossible, open, guessed, unknowns }
    }

    /// From earlier answers alone.
    pub fn has_ruled_out(&self, literals: &[Literal]) -> bool {
        self.impossible.iter().any(|set| set.iter().rev().all(|one| literals.contains(one)))
    }

    pub fn rules_out(&mut self, terms: &Terms, literals: &[Literal]) -> bool {
        if self.has_ruled_out(literals) {
            return true;
        }
        if !self.open.insert(literals.to_vec()) {
            return false;
        }
        let all = terms.below(literals.iter().map(|literal| literal.0), is_open);
        let Answer::Impossible = self.check(terms, &all, is_open, literals) else { return false };
        let core = self.ask("(get-unsat-core)").unwrap_or_default();
        let named =
            |name: &str| literals.get(name.strip_prefix('f')?.parse::<usize>().ok()?).copied();
        let core = core.trim().trim_matches(['(', ')']).split_whitespace().map(named);
        let core = core.collect::<Option<Vec<_>>>().filter(|core| !core.is_empty());
        self.impossible.push(core.unwrap_or_else(|| literals.to_vec()));
        true
    }

    /// A guess may give two names of one value different values, so this can miss what z3 would find.
    pub fn rules_out_after_guessing(&mut self, terms: &Terms, literals: &[Literal]) -> bool {
        if self.has_ruled_out(literals) {
            return true;
        }
        let can_hold = self.guessed.entry(literals.to_vec()).or_insert_with(|| {
            self.spent += GUESS_COST * literals.len() as u64;
            guess::can_hold(terms, literals)
        });
        !*can_hold && self.rules_out(terms, literals)
    }

    /// Looks only at the facts that are about the same unknowns, or are next to one that is.
    pub fn rules_out_nearby(&mut self, terms: &Terms, facts: &[Literal], literal: Literal) -> bool {
        let mut unknowns = BTreeSet::from_iter(self.unknowns(terms, literal.0).iter().copied());
        let mut near = Vec::new();
        for _ in 0..2 {
            near = facts.to_vec();
            near.retain(|fact| {
                self.unknowns(terms, fact.0).iter().any(|one| unknowns.contains(one))
            });
            near.iter().for_each(|fact| unknowns.extend(self.unknowns(terms, fact.0).iter()));
        }
        near.push(literal);
        !unknowns.is_empty() && self.rules_out_after_guessing(terms, &near)
    }

    fn unknowns(&mut self, terms: &Terms, test: Term) -> Rc<[Term]> {
        let find = || {
            let all = terms.below([test].into_iter(), guess::is_computed);
            all.into_iter().filter(|&term| !guess::is_computed(terms.node(term))).collect()
        };
        self.unknowns.entry(test).or_insert_with(find).clone()
    }

    fn check(
        &mut self,
        terms: &Terms,
        all: &[Term],
        open: fn(&Node) -> bool,
        literals: &[Literal],
    ) -> Answer {
        if self.spent > PROOF_LIMIT {
            self.trouble.get_or_insert_with(|| "the solver has reached its limit".into());
        }
        if all.len() > MAX_TERMS || self.trouble.is_some() {
            return Answer::Unknown;
        }
        let script = script::write(terms, all, open, literals);
        let count = "(get-info :rlimit)";
        let question = format!("(pop)(push)\n{script}{count}(check-sat){count}");
        let Some(answer) = self.ask(&question) else { return Answer::Unknown };
        let units =
            |line: &str| line.strip_prefix("(:rlimit ")?.strip_suffix(')')?.parse::<u64>().ok();
        self.spent += QUESTION_COST + TERM_COST * all.len() as u64;
        match Vec::from_iter(answer.lines())[..] {
            [before, answer, after]
                if let (Some(before), Some(after)) = (units(before), units(after)) =>
            {
                self.spent += after.saturating_sub(before);
                match answer {
                    "sat" => Answer::Possible,
                    "unsat" => Answer::Impossible,
                    _ => Answer::Unknown,
                }
            }
            _ => {
                self.trouble = Some("z3 gave an answer that makes no sense".into());
                Answer::Unknown
            }
        }
    }

    fn ask(&mut self, commands: &str) -> Option<String> {
        let answer = match &mut self.process {
            Some(process) => process.ask(commands),
            None => self.z3.start().and_then(|process| {
                let options = "(set-option :produce-unsat-cores true)(set-option :rlimit";
                self.process
                    .insert(process)
                    .ask(&format!("{options} {QUESTION_LIMIT})(push){commands}"))
            }),
        };
        self.has_failed |= answer.is_err() && self.z3.why_missing().is_none();
        answer.map_err(|cause| self.trouble = Some(cause)).ok()
    }
}
