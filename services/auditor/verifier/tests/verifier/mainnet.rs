//! How much of real contracts the search reaches.

use gaswise_compiler::{LoadOptions, Project};
use gaswise_verifier::{Baseline, Effort, Options};

use crate::solc;

#[test]
#[ignore = "slow: run by tests/run --full"]
fn most_functions_of_mainnet_contracts_succeed_with_real_or_made_up_arguments() {
    let Some(folder) = gaswise_testkit::shared("data/contracts") else { return };
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    // With real arguments, then without: contracts that reach half, functions run, and all functions.
    let mut totals = [[0; 3]; 2];
    for path in &paths {
        let project = Project::load(path, &LoadOptions::default()).unwrap();
        let (build, contracts) = solc::build_project(&project);
        let target = project.deployment.target.as_ref().unwrap();
        let contract =
            contracts.iter().find(|id| id.name == *target || id.to_string() == *target).unwrap();
        let real = project.deployment.constructor_arguments.as_ref().map(|bytes| bytes.to_vec());
        for (constructor_arguments, total) in [real, None].into_iter().zip(&mut totals) {
            let options = Options { constructor_arguments, ..solc::options(Effort::Quick) };
            let functions = Baseline::explore(&build, contract, &options).unwrap().functions();
            let missed: Vec<_> =
                functions.iter().filter(|f| !f.exercised).map(|f| &f.signature).collect();
            let ran = functions.len() - missed.len();
            println!("{target}: {ran} of {}, not {missed:?}", functions.len());
            *total = [
                total[0] + usize::from(2 * ran >= functions.len()),
                total[1] + ran,
                total[2] + functions.len(),
            ];
        }
    }
    for (arguments, [contracts, ran, all]) in ["real", "made-up"].into_iter().zip(totals) {
        println!(
            "{arguments} arguments: {contracts} of {} contracts reach half; {ran} of {all} functions",
            paths.len()
        );
        assert!(contracts * 5 >= paths.len() * 4);
    }
}
