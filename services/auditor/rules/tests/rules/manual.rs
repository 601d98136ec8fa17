//! docs/rules.md is generated from the rules' doc comments.

use gaswise_rules::rules;

const INTRODUCTION: &str = "\
# Rules

<!-- Generated from services/auditor/rules/src/rules by `UPDATE=1 cargo test -p gaswise-rules manual`. -->

Each rule finds one kind of waste in solc's typed AST, from solc 0.5 on, and most propose a rewrite.
[Auditing](auditing.md) says how a rewrite is then run and measured. `--rule NAME` picks rules.

What holds for all of them:

- They share one analysis of what code may read, write, call or revert on. An external call, a function
  pointer, `sstore`, and a virtual function with no deployed heir among the audited files may do anything.
- Functions that no audited contract can run get no findings.
- Advice that is known to save nothing is not given: `++i`, `!= 0`, caching a calldata length, or `external` alone.
- A rewrite that would drop a comment, edit a dependency or likely overflow the stack is not proposed.
- Storage never moves in a contract that looks upgradeable (an initializer, a gap, an `Upgradeable` base,
  state that only other code can have written), delegates or is delegated to, or is addressed by slot
  number in assembly. A proxy outside the compilation cannot be seen, which is one reason why moving
  storage needs `--allow layout`.

| Pattern | Rule | Finds |
|---|---|---|
";

const ADDING: &str = "
## Adding a rule

In `services/auditor/rules`, add a file to `src/rules`, its lines to `src/rules/mod.rs`, and a fixture
`tests/fixtures/NAME.sol` in which `//~ NAME` marks each line that must get the finding.
`UPDATE=1 cargo test -p gaswise-rules` compiles and verifies every fix, records the fixed text beside
the fixture, and regenerates this page. `FIXTURE=NAME` narrows the run.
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
