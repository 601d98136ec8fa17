//! How many mechanical faults an audit's quick check finds, in contracts that were not written for it.

use gaswise_compiler::{LoadOptions, Project};
use gaswise_verifier::{Baseline, Check, Effort};

use crate::{shared_cases, solc};

/// Each of these that a line holds makes one mutant.
const SWAPS: [(&str, &str); 9] = [
    (" <= ", " < "),
    (" < ", " <= "),
    (" >= ", " > "),
    (" > ", " >= "),
    (" += ", " = "),
    (" -= ", " = "),
    (" && ", " || "),
    (" || ", " && "),
    (" / ", " % "),
];

#[test]
#[ignore = "slow: run by tests/run --full"]
fn a_quick_check_finds_nearly_every_swapped_operator() {
    let (mut made, mut found) = (0, 0);
    for case in shared_cases::cases("waste") {
        let project = Project::load(&case, &LoadOptions::default()).unwrap();
        let (original, contracts) = solc::build_project(&project);
        let explore = |id| Baseline::explore(&original, id, &solc::options(Effort::Quick)).unwrap();
        let baselines: Vec<_> = contracts.iter().map(explore).collect();
        for (name, file) in &project.files {
            let places = SWAPS
                .iter()
                .flat_map(|swap| file.text.match_indices(swap.0).map(move |(at, _)| (at, swap)));
            for (at, (old, new)) in places {
                let line = file.text[file.text[..at].rfind('\n').unwrap_or(0)..]
                    .trim_start()
                    .lines()
                    .next()
                    .unwrap();
                if line.starts_with("//") {
                    continue;
                }
                let mut mutant = project.clone();
                mutant.set_text(
                    name,
                    [&file.text[..at], new, &file.text[at + old.len()..]].concat().into(),
                );
                let Ok((rewrite, _)) = solc::try_build_project(&mutant) else { continue };
                let differs = |baseline: &Baseline| {
                    baseline.check(&rewrite, &Check::default()).unwrap().difference.is_some()
                };
                made += 1;
                if baselines.iter().any(differs) {
                    found += 1;
                } else {
                    println!("no difference with{new}for{old}in {name}: {line}");
                }
            }
        }
    }
    // A few swaps change nothing, such as `>=` for `>` in finding a maximum.
    println!("{found} of {made} mutants differ");
    assert!(found * 100 >= made * 90);
}
