use gaswise_schemas::report::Consent;

use crate::{Program, analysis::construction::Fixed, finding::Draft, rewrite::patch::Patch};

rule! {
    /// A state variable that only its contract's constructor sets.
    ///
    /// An `immutable` is written into the code, so a read loads nothing from storage.
    ///
    /// ```diff
    /// -address public owner;
    /// +address public immutable owner;
    ///  constructor() { owner = msg.sender; }
    /// ```
    ///
    /// From solc 0.6.5. Before 0.8.21 the variable must be assigned once, on every path, and before
    /// 0.8.8 construction must not read it. Needs `layout`.
    "immutable-variable", "1.3"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.stored_variables())
        .filter(|variable| program.fixed(*variable) == Some(Fixed::Immutable))
        .filter_map(|variable| {
            let message =
                format!("`{}` is set only at deployment, and can be immutable", variable.name());
            let patch = Patch::fix_variable(variable, "immutable")?;
            Some(Draft::new(variable, variable.name(), message, patch).needing(Consent::Layout))
        })
        .collect()
}
