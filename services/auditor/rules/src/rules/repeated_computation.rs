use crate::{
    Program,
    finding::Draft,
    rewrite::reuse::{Sort, repeats},
};

rule! {
    /// A function makes the same read-only call, hash, checked calculation or calldata lookup again.
    ///
    /// ```diff
    /// -require(owed(account) > 0);
    /// -emit Due(owed(account));
    /// +uint256 owedResult = owed(account);
    /// +require(owedResult > 0);
    /// +emit Due(owedResult);
    /// ```
    ///
    /// Not reported if anything in between may change an input, or storage that the callee reads.
    "repeated-computation", "4.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (repeats(program).into_iter())
        .filter(|repeat| repeat.sort == Sort::Computation && !repeat.finds_implementation(program))
        .filter_map(|repeat| repeat.draft(program, "is worked out"))
        .collect()
}
