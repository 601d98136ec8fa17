//! Replays through the whole pipeline, beside the listener alone writing the same blocks.

use std::path::Path;

use gaswise_testkit::{fees, shared};

use crate::{gaswise, usage::Usage};

fn replay(file: &Path, arguments: &[&str]) -> Usage {
    let data = tempfile::tempdir().unwrap();
    let mut run = gaswise();
    run.args(["run", "--listen", "127.0.0.1:0", "--exit-when-done"]).args(arguments);
    Usage::of(run.arg("--replay").arg(file).arg("--data-dir").arg(data.path()))
}

pub fn run() {
    let show = |what: &str, blocks: usize, usage: Usage| {
        println!(
            "{what}, {blocks} blocks: {usage}, {:.0} blocks a second",
            blocks as f64 / usage.seconds
        );
    };
    if let Some(file) = shared("data/blocks/ethereum-18908895-19225694.csv.gz") {
        show("the listener alone", 316_800, replay(&file, &["--stages", "listener"]));
        show("every stage", 316_800, replay(&file, &[]));
        println!("(aim: 20,000 a second or more, under 500 MB)");
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("blocks.csv");
    for blocks in [250_000, 1_000_000] {
        fees::write_csv(&file, &fees::reverting(blocks, 1));
        show("every stage, simulated", blocks, replay(&file, &[]));
    }
}
