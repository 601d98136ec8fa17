//! The backtest beside the NumPy reference, and on ten times the blocks.

use gaswise_testkit::{fees, shared, tool};

use crate::{gaswise, usage::Usage};

const STUDY_BLOCKS: usize = 316_800;

pub fn run() {
    let backtest = |file: &std::path::Path| Usage::of(gaswise().arg("backtest").arg(file));
    let study = shared("data/blocks/ethereum-18908895-19225694.csv.gz");
    if let Some((file, script)) = study.zip(shared("reference/fee_reference.py")) {
        let reference = Usage::of(std::process::Command::new(tool("numpy")).arg(script).arg(&file));
        let ours = backtest(&file);
        println!("the study's period, reference: {reference}");
        println!("the study's period, gaswise:   {ours}");
        println!(
            "{:.1} times as fast (aim: 5 or more, under 500 MB)",
            reference.seconds / ours.seconds
        );
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("blocks.csv");
    let [once, tenfold] = [STUDY_BLOCKS, 10 * STUDY_BLOCKS].map(|blocks| {
        fees::write_csv(&file, &fees::reverting(blocks, 1));
        let usage = backtest(&file);
        println!("{blocks} simulated blocks: {usage}");
        usage.seconds
    });
    println!("ten times the blocks takes {:.1} times as long (aim: 12 or less)", tenfold / once);
}
