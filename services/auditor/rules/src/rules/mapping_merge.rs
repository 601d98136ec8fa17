use gaswise_schemas::report::Consent;

use crate::{
    Program,
    analysis::layout::storage_of,
    ast::{Node, Type},
    finding::Draft,
    plan::{Problem, guests, narrowing_note, unbounded},
    rewrite::{
        names::listed,
        relayout::{Relayout, home_of},
    },
};

rule! {
    /// Mappings are used with the same key in one transaction, and their values fit one slot.
    ///
    /// ```diff
    /// -mapping(address => uint32) private refillAt;
    /// -mapping(address => uint8) private level;
    /// +struct AccountData {
    /// +    uint32 refillAt;
    /// +    uint8 level;
    /// +}
    /// +
    /// +mapping(address => AccountData) private _accountData;
    /// ```
    ///
    /// The mappings may lie in a contract and its bases. A number is narrowed to make room if
    /// [every write to it is bounded](storage.md#bounds), and getters are written out. With a workload,
    /// its transactions say which keys are the same. Needs `layout`.
    "mapping-merge", "1.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    let (mut drafts, mut seen) = (Vec::new(), Vec::new());
    for contract in program.products().filter(|contract| contract.is_deployable()) {
        let mappings = storage_of(contract).filter(|variable| {
            *variable.ty() == Type::Mapping
                && variable.parent().is_some_and(|c| program.may_lay_out(c))
        });
        let mut families = guests(program, mappings);
        families.retain(|_, items| items.len() > 1);
        let traces = if families.is_empty() { Vec::new() } else { program.traces(contract) };
        for items in families.into_values() {
            let may_merge = |mappings: &[Node]| home_of(mappings).is_some();
            let problem = Problem::new(items, &traces, |touch| touch.keys.clone(), may_merge);
            let best = problem.improve(problem.as_it_is());
            drafts.extend(problem.out_of_reach(&best, unbounded));
            for mut mappings in problem.rows(&best).into_iter().filter(|row| row.len() > 1) {
                mappings.sort();
                let mut widths = problem.narrowed(&best);
                widths.retain(|(mapping, _)| mappings.contains(mapping));
                if !seen.contains(&mappings) {
                    drafts.extend(merge(program, &mappings, &widths));
                    seen.push(mappings);
                }
            }
        }
    }
    drafts
}

fn merge<'p>(
    program: &'p Program,
    mappings: &[Node<'p>],
    widths: &[(Node<'p>, usize)],
) -> Option<Draft<'p>> {
    let patch = Relayout::new(program).merge(mappings, widths)?;
    let (names, note) = (listed(mappings), narrowing_note(program, widths));
    let message = format!("{names} are used with the same key, and can share a slot{note}");
    Some(Draft::new(*mappings.last()?, &names, message, patch).needing(Consent::Layout))
}
