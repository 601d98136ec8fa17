use gaswise_schemas::report::Consent;

use crate::{Program, analysis::construction::Fixed, finding::Draft, rewrite::patch::Patch};

rule! {
    /// A state variable that keeps a value known at compile time.
    ///
    /// A `constant` takes no slot, so deployment stores nothing and a read loads nothing.
    ///
    /// ```diff
    /// -uint256 public fee = 30;
    /// +uint256 public constant fee = 30;
    /// ```
    ///
    /// A literal that the constructor assigns moves to the declaration. Writes in child contracts, through
    /// storage pointers and in assembly all count. Needs `layout`.
    "constant-variable", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.stored_variables())
        .filter(|variable| program.fixed(*variable) == Some(Fixed::Constant))
        .filter_map(|variable| {
            let message = format!("`{}` never changes, and can be constant", variable.name());
            let mut patch = Patch::fix_variable(variable, "constant")?;
            if let Some(statement) = program.only_assignment(variable) {
                patch.insert(
                    variable,
                    variable.span().end,
                    format!(" = {}", statement.update()?.value?.text()),
                );
                patch.remove(statement);
            }
            Some(Draft::new(variable, variable.name(), message, patch).needing(Consent::Layout))
        })
        .collect()
}
