use crate::{Program, finding::Draft, rewrite::reuse::repeats};

rule! {
    /// A proxy finds its implementation more than once for each call that it forwards.
    ///
    /// ```diff
    /// -require(_implementation() != address(0));
    /// -_delegate(_implementation());
    /// +address implementation = _implementation();
    /// +require(implementation != address(0));
    /// +_delegate(implementation);
    /// ```
    "implementation-lookup", "5.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (repeats(program).into_iter())
        .filter(|repeat| repeat.finds_implementation(program))
        .filter_map(|repeat| repeat.draft(program, "is looked up, to forward one call,"))
        .collect()
}
