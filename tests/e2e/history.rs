//! `gaswise history` against anvil.

use std::{fs, path::Path};

use gaswise_testkit::{ANVIL_CHAIN, Anvil};

fn history(node: &Anvil, file: &Path, options: &[&str]) -> Result<(), String> {
    let mut command = crate::gaswise();
    let output =
        command.arg("history").arg(file).args(["--rpc-url", &node.url]).args(options).output();
    let output = output.unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn a_file_cut_mid_row_and_then_reorged_resumes_to_the_same_bytes_as_a_new_one() {
    let node = Anvil::start(&[]);
    node.mine(150);
    (1..=5).for_each(|gwei| node.mine_at(gwei * 1_000_000_000));
    let folder = tempfile::tempdir().unwrap();
    let (resumed, fresh) = (folder.path().join("resumed.csv"), folder.path().join("fresh.csv"));
    history(&node, &resumed, &["--blocks", "146"]).unwrap();
    let file = gaswise_blockfile::read(&resumed).unwrap();
    assert_eq!((file.rows[0].number, file.rows.len(), file.chain_id), (10, 146, Some(ANVIL_CHAIN)));
    assert_eq!(file.rows[145].base_fee_wei, 5_000_000_000);

    let whole = fs::read(&resumed).unwrap();
    fs::write(&resumed, &whole[..whole.len() - 9]).unwrap();
    node.reorg(4);
    node.mine(10);
    history(&node, &resumed, &["--blocks", "146"]).unwrap();
    history(&node, &fresh, &["--from", "10"]).unwrap();
    assert_eq!(fs::read_to_string(&resumed).unwrap(), fs::read_to_string(&fresh).unwrap());
    let after = gaswise_blockfile::read(&resumed).unwrap();
    assert_eq!(after.rows.len(), 156);
    assert_ne!(after.rows[144], file.rows[144]);
}

#[test]
fn a_file_that_cannot_be_continued_is_left_as_it_is() {
    let node = Anvil::start(&[]);
    node.mine(5);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("blocks.csv");
    history(&node, &file, &["--from", "2"]).unwrap();
    let ours = fs::read_to_string(&file).unwrap();
    for (content, options, cause) in [
        ("my notes\n".to_owned(), &[][..], "did not write it"),
        (ours.replace(",31337\n", ",1\n"), &[], "the node is on chain 31337"),
        (ours.clone(), &["--from", "1"], "it starts at block 2"),
        (ours.clone(), &["--to", "6"], "the node's 0 to 5"),
    ] {
        fs::write(&file, &content).unwrap();
        let message = history(&node, &file, options).unwrap_err();
        assert!(message.contains(cause), "{message}");
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
}
