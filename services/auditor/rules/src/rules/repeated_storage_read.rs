use crate::{
    Program,
    finding::Draft,
    rewrite::reuse::{Sort, repeats},
};

rule! {
    /// A function loads the same value from storage again.
    ///
    /// ```diff
    /// -require(balances[from] >= amount);
    /// -balances[from] -= amount;
    /// +uint256 cachedBalance = balances[from];
    /// +require(cachedBalance >= amount);
    /// +balances[from] = cachedBalance - amount;
    /// ```
    ///
    /// Not reported across anything that may write it: another key of the same mapping, a storage pointer,
    /// a callee, assembly, or an external call that could re-enter.
    "repeated-storage-read", "1.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (repeats(program).into_iter())
        .filter(|repeat| repeat.sort == Sort::Read && !repeat.finds_implementation(program))
        .filter_map(|repeat| repeat.draft(program, "is loaded from storage"))
        .collect()
}
