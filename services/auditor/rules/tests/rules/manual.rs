//! docs/rules.md is generated from the rules' doc comments.

use gaswise_rules::rules;

const INTRODUCTION: &str = "\
# Rules

<!-- Generated from services/auditor/rules/src/rules by `UPDATE=1 cargo test -p gaswise-rules manual`. -->

Each rule finds one kind of waste in solc's typed AST, from solc 0.5 on, and most propose a rewrite.
[Auditing](auditing.md) says how a rewrite is then run and measured. `--rule NAME` picks rules.

What holds for all of them:

- They share one analysis of what code may read, write, call or revert on. An external call, a function
  pointer, `sstore`, and a virtual function with no deployed derived contract among the audited files may do anything.
- A few findings are guesses that only real calls can settle, such as the order of a condition. They are made
  only with a [workload](workloads.md), for code that it runs.
- New names follow the contract's own: a leading or trailing underscore, snake case, `uint` for `uint256`. In a Foundry
  project that `forge fmt` has formatted, changed statements are wrapped as it wraps them, at `fmt.line_length`.
- Functions that no audited contract can run get no findings.
- Advice that is known to save nothing is not given: `++i`, `!= 0`, caching a calldata length, or `external` alone.
- A rewrite that would drop a comment, edit a dependency or likely overflow the stack is not proposed.
- Storage never moves in a contract that looks upgradeable (an initializer by name or by shape, a gap, an
  `Upgradeable` base, a check that it runs at another address, state that only other code can have
  written), delegates or is delegated to, or is addressed by slot
  number in assembly. Where that is a guess, the report's notes say so, and the comment
  `// gaswise-own-storage` above a contract overrules it. Nothing in a project shows that a stranger
  delegates to it, which is one reason why moving storage needs `--allow layout`.
- An edit with a [hazard](#hazards) is reported, and never verified.

| Pattern | Rule | Finds |
|---|---|---|
";

const ADDING: &str = "
## Hazards

A rewrite must hold wherever its code can run, not only when an account calls it with plenty of gas. One
analysis reads from the whole project where that is, and errs towards \"it may\". It then compares the code before
and after an edit, so it judges a rule's, a model's and `gaswise verify`'s rewrites alike.

| Hazard | Where it applies | What an edit may not do there |
|---|---|---|
| `gas-budget` | `receive`, `fallback`, hooks (well-known ones, names like `on…` or `…Callback`, functions that answer with a selector), callees of a gas limit, callers that keep only a reserve, and all that they call | Make any path cost more, part variables that share a slot, stop warming a slot that it reads, or optimise less |
| `static-call` | A function that does not always write, and has a result or is called statically | Add a write to a path that had none; or change code that writes, if the project calls that function statically |
| `foreign-storage` | Contracts that look upgradeable, libraries, and all that a `delegatecall` or a clone factory of the project may mean. For `this`, also contracts with no state. | Move storage, change an initial value, stop asking `this`, or drop a check that only the contract's own writes make needless |
| `recursion` | A function on a cycle of calls, or on the same stack as one | Add a local, or turn an external call into an internal one |
| `memory-growth` | A loop or a recursion, and all that it calls | Allocate in more places |
| `termination` | A recursion, or a loop that does not count up to a limit | Drop it, skip it, or add a way out |
| `dirty-bits` | A value narrower than a word, on its way to assembly | Change where its high bits come from |
| `return-data` | Assembly that reads the answer of an earlier call | Change the calls |
| `calldata-validation` | Arrays and structs with narrow items or nested offsets, under ABI coder v2 | Leave them in calldata unless every call reads every item, or change which items a path reads. Malformed calldata may be refused with other revert data. |
| `storage-alias` | `sload`, `sstore`, and pointers whose slot is unknown or near another's | Drop or reorder a write and a read that may meet |
| `gas-read` | Every call that reaches `gasleft()`, other than to pass gas on, across the project's contracts | Anything |
| `code-read` | Contracts whose code, size or hash the project reads, or whose `CREATE2` address it derives, examines or has mined | Anything. For a hash, nothing in any imported file either, since the metadata covers them. |
| `memory-layout` | Every call that reaches `msize`, or assembly that writes at a fixed address in the heap, reads fixed or free memory that it did not write, reads at a fixed offset in an array without its length, or takes a call's answer without its length | Anything |
| `memory-layout` | Every call that reaches assembly which is not self-contained: it computes addresses, takes or gives them as numbers, writes into an array, or names calldata | Change code that runs it or handles arrays, change a struct that it may hold in memory, add an immutable to its construction, or switch the generator |
| `code-generator` | Operands, initial values and modifiers whose effects the legacy generator and the IR pipeline order differently; code that a release is known to miscompile | Switch the generator, or bring out the bug. Anything, if the bug depends on the code around it. |
| `shared-file` | A file that several compilations hold | Change a struct, an enum or a constant that the others may name. Anything, if they may lie on both sides of solc 0.8, since only one checks arithmetic. |
| `shadowing` | A function in which a local hides another name | Write that name. Anything, if the function uses both meanings. |

Calls between contracts are matched by function name, across compiler versions. Tests and scripts are no
context. `// gaswise-own-storage` also overrules a `foreign-storage` hazard that is a guess.

An edit that would have a `foreign-storage` hazard for relying on `this` or on the contract's own writers, in a
contract with no sign of being delegated to, needs `--allow layout` instead.

A call that ran out of gas may now fit, since saving gas is the aim. The exception is the 2,300 gas of `transfer`
and `send`, where [the verifier](verification.md#other-contexts) counts that as a difference.

## Adding a rule

In `services/auditor/rules`, add a file to `src/rules`, its lines to `src/rules/mod.rs`, and a fixture
`tests/fixtures/NAME.sol` in which `//~ NAME` marks each line that must get the finding.
`UPDATE=1 cargo test -p gaswise-rules` compiles and verifies every fix, records the fixed text beside
the fixture, and regenerates this page. `FIXTURE=NAME` narrows the run. A rule needs no guard of its own
against a hazard; `//~ NAME !HAZARD` marks an edit that must get one.
";

#[test]
fn the_manual_matches_the_doc_comments() {
    let mut sorted: Vec<_> = rules().collect();
    sorted.sort_by_key(|rule| (rule.pattern, rule.name));
    let mut page = INTRODUCTION.to_string();
    for rule in &sorted {
        page += &format!(
            "| {} | [`{name}`](#{name}) | {} |\n",
            rule.pattern,
            rule.summary(),
            name = rule.name
        );
    }
    for rule in &sorted {
        page += &format!("\n## {}\n\n{}", rule.name, rule.documentation());
    }
    let path = gaswise_testkit::root().join("docs/rules.md");
    assert!(crate::is_current(&path, &(page + ADDING)), "run this test with UPDATE=1");
}
