use crate::{
    Program,
    finding::Draft,
    rewrite::reuse::{Sort, repeats},
};

rule! {
    /// A function finds the same struct or array in storage again, hashing its key or checking its index
    /// each time.
    ///
    /// ```diff
    /// -if (orders[i].open) total += orders[i].amount;
    /// +Order storage order = orders[i];
    /// +if (order.open) total += order.amount;
    /// ```
    "repeated-lookup", "1.2"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (repeats(program).into_iter())
        .filter(|repeat| repeat.sort == Sort::Lookup)
        .filter_map(|repeat| repeat.draft(program, "is looked up"))
        .collect()
}
