//! The one new representation that a model may declare: a lock with other values, or a transient one.
//!
//! The verifier compares storage through the declaration, and tries no made-up values in that
//! variable. So a declaration is taken only where the source shows that this can hide nothing.

use gaswise_llm::one_line;
use gaswise_solidity::Lock;
use serde::Deserialize;

use crate::{
    Edit, Recoding,
    code::{Code, View},
    edits,
};

#[derive(Deserialize)]
pub(crate) struct Declaration {
    /// Empty for none.
    #[serde(default)]
    pub variable: String,
    #[serde(default)]
    pub transient: bool,
    pub idle: Option<u64>,
    pub busy: Option<u64>,
}

impl Declaration {
    /// For a transient lock, also the whole rewrite: nothing compares transient storage, so the
    /// code that uses the lock must stay as it is. An error is written for the model.
    pub fn check(&self, code: &Code, view: &View) -> Result<(Recoding, Option<Edit>), String> {
        let name = one_line(&self.variable, 80);
        let is_named = |&&piece: &&usize| {
            let node = code.pieces[piece].node;
            code.pieces[piece].is_editable && node.is_stored() && node.name() == self.variable
        };
        let [&piece] = Vec::from_iter(view.iter().filter(is_named))[..] else {
            return Err(format!("the lock `{name}` is not the name of one editable variable"));
        };
        let lock = Lock::read(code.pieces[piece].node).ok_or_else(|| {
            format!("`{name}` is not a lock: each use must set it to a constant and release it")
        })?;
        let recoding = |values| Recoding {
            contract: lock.contract.name().into(),
            variable: self.variable.clone(),
            values,
        };
        if !self.transient {
            let new = self.idle.zip(self.busy).filter(|(idle, busy)| idle != busy);
            let (idle, busy) = new.ok_or("a lock's `idle` and `busy` must be two numbers")?;
            return Ok((recoding(vec![(lock.idle, idle), (lock.busy, busy)]), None));
        }
        if !code.unit.settings.has_transient_variables(code.unit.version)
            || !lock.may_leave_storage()
            || lock.idle_tests().is_none_or(|tests| !tests.is_empty())
        {
            return Err(format!("`{name}` cannot be transient here"));
        }
        // From the name to the end of any initial value.
        let tokens = code.pieces[piece].tokens.clone();
        let value = tokens.clone().find(|&at| code.tokens[at].text == "=");
        let semicolon = tokens.end - 1;
        let old = value.unwrap_or(semicolon) - 1..semicolon;
        let edit = edits::replace(code, &old, &format!("transient {}", self.variable));
        Ok((recoding(vec![(lock.busy, lock.idle)]), Some(edit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::tests::with_code;

    const TEXT: &str = "contract A {
        uint constant IDLE = 1; uint constant BUSY = 2;
        bool flag = false; uint status; uint strict = 1; bool paused; bool early; bool maybe;
        uint count; uint fee;
        constructor() { status = IDLE; }
        modifier a() { require(!flag); flag = true; _; flag = false; }
        modifier b() { require(status != BUSY); status = BUSY; _; status = IDLE; }
        modifier c() { require(strict == 1); strict = 2; _; strict = 1; }
        modifier d() { count++; _; count--; }
        function pause() public { paused = true; }
        function resume() public { paused = false; }
        function leave(bool x) public { early = true; if (x) return; early = false; }
        function keep(bool x) public { maybe = true; if (x) maybe = false; }
        function set(uint to) public { fee = to; fee = 0; }
    }
    contract B {
        bool stuck;
        function f() public { stuck = true; assembly { if callvalue() { stop() } } stuck = false; }
    }";

    #[test]
    fn a_declaration_is_taken_only_for_a_lock_and_only_if_it_keeps_the_states_apart() {
        with_code(TEXT, None, |code, view| {
            let declare = |variable: &str, transient, busy| {
                let declared =
                    Declaration { variable: variable.into(), transient, idle: Some(1), busy };
                let (recoding, edit) = declared.check(code, &view)?;
                let edit = edit.map(|edit| format!("{} => {}", &TEXT[edit.range], edit.text));
                Ok::<_, String>((recoding.values, edit))
            };
            assert_eq!(declare("flag", false, Some(2)), Ok((vec![(0, 1), (1, 2)], None)));
            assert!(declare("flag", false, Some(1)).unwrap_err().contains("two numbers"));
            for other in ["paused", "early", "maybe", "count", "fee"] {
                assert!(declare(other, false, Some(2)).unwrap_err().contains("not a lock"));
            }
            assert!(declare("absent", false, Some(2)).unwrap_err().contains("not the name"));

            let moved = |values, edit: &str| Ok((values, Some(edit.to_owned())));
            assert_eq!(
                declare("flag", true, None),
                moved(vec![(1, 0)], "flag = false => transient flag")
            );
            assert_eq!(
                declare("status", true, None),
                moved(vec![(2, 1)], "status => transient status")
            );
            for other in ["strict", "stuck"] {
                assert!(declare(other, true, None).unwrap_err().contains("cannot be transient"));
            }
        });
    }
}
