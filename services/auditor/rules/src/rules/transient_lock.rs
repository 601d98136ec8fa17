use gaswise_schemas::report::Consent;
use gaswise_solidity::Lock;

use crate::{
    Program, Representation,
    analysis::place::Place,
    ast::Kind,
    finding::Draft,
    rewrite::patch::{Claim, Patch},
};

rule! {
    /// A reentrancy lock lies in storage, although it matters only within one transaction.
    ///
    /// ```diff
    /// -uint256 private status = 1;
    /// +uint256 private transient status;
    ///  modifier guarded() { require(status != 2); status = 2; _; status = 1; }
    /// ```
    ///
    /// From solc 0.8.28, for Cancun or later. Every path that takes the lock must release it. Not reported if
    /// `receive` or `fallback` takes it, since that would then succeed on the 2,300 gas of a `transfer`. Needs `layout`.
    "transient-lock", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let variables = program.stored_variables().filter(|_| program.compiler.transient_variables);
    variables.filter_map(|variable| make_transient(program, &Lock::read(variable)?)).collect()
}

fn make_transient<'p>(program: &'p Program, lock: &Lock<'p>) -> Option<Draft<'p>> {
    let Lock { variable, contract, idle, busy, .. } = *lock;
    let (place, early) = (Place::whole(variable), program.before_initial_value(variable));
    if !program.may_leave_storage(variable)
        || !lock.may_leave_storage()
        || program.names_in_read(&early, &place)
        || program.names_in_write(&early, &place)
    {
        return None;
    }
    let mut patch = Patch::default();
    for (test, value) in lock.idle_tests()? {
        let (left, right) = test.operands()?;
        let gap = left.wrapped().span().end..right.wrapped().span().start;
        patch.splice(test, gap, if test.name() == "==" { " != " } else { " == " });
        // The constant for a taken lock may have no name there.
        let mut locals = test.callable()?.subtree().filter(|node| node.is(Kind::Variable));
        let named = lock.taken_with.contract() == test.contract()
            && locals.all(|local| {
                !lock.taken_with.file().mentions(lock.taken_with.span(), local.name())
            });
        patch.replace(value, if named { lock.taken_with.text().into() } else { busy.to_string() });
    }
    let name = variable.keyword(variable.name())?;
    let end = variable.initial_value().map_or(name.end, |value| value.span().end);
    patch.splice(variable, name.start..end, format!("transient {}", variable.name()));
    patch.claim(Claim::Node(variable.id));
    patch.declare_representation(Representation::Remapped {
        contract: contract.name().into(),
        variable: variable.name().into(),
        values: vec![(busy, idle)],
    });
    let message = format!("`{}` is a lock, and can be transient", variable.name());
    Some(Draft::new(variable, variable.name(), message, patch).needing(Consent::Layout))
}
