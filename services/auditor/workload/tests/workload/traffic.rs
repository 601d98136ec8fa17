//! Mainnet's transactions in `../shared`, beside its judge.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::read::GzDecoder;
use gaswise_compiler::{LoadOptions, Project};
use gaswise_testkit::{shared, solidity, tool};
use gaswise_workload::{ReadError, Replay, Rewrite, check_record};
use serde_json::Value;

use crate::{build, read};

/// This patch merges a mapping under another name. The judge reads its entries as zero, and so takes a
/// branch that costs this much more.
const RENAMES: (&str, i64) = ("0x60e4", 2000);

fn recordings(folder: &Path) -> Vec<PathBuf> {
    let mut files = solidity::entries(folder);
    files.retain(|file| file.extension().is_some_and(|extension| extension == "gz"));
    files
}

fn unpacked(file: &Path) -> String {
    let mut text = String::new();
    GzDecoder::new(fs::File::open(file).unwrap()).read_to_string(&mut text).unwrap();
    text
}

#[test]
fn every_transaction_replays_to_its_receipt() {
    let Some(folder) = shared("data/traffic") else { return };
    let text = String::from_iter(recordings(&folder).iter().map(|file| unpacked(file)));
    for line in text.lines() {
        assert_eq!(check_record(line).unwrap(), (true, Vec::new()), "{}", &line[..100]);
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["receipt"]["gasUsed"] = "0x5208".into();
        assert!(!check_record(&record.to_string()).unwrap().0);
    }
    assert!(text.lines().count() > 100);
}

#[test]
fn a_file_is_read_however_it_was_saved_and_refused_when_it_is_damaged() {
    let Some(folder) = shared("data/traffic") else { return };
    let file =
        recordings(&folder).into_iter().find(|file| unpacked(file).lines().count() == 3).unwrap();
    let (packed, text) = (fs::read(&file).unwrap(), unpacked(&file));
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [&packed, text.trim_end().as_bytes(), windows.as_bytes(), &wide] {
        assert_eq!(read(bytes).unwrap().transactions(), 3);
    }

    let error = |bytes: &[u8]| read(bytes).err().unwrap();
    assert!(matches!(error(&packed[..packed.len() / 2]), ReadError::CutShort { .. }));
    assert!(matches!(error(&packed[..packed.len() - 3]), ReadError::CutShort { .. }));
    assert!(matches!(
        error(&text.as_bytes()[..text.len() - 99]),
        ReadError::CutShort { line: Some(3) }
    ));
    assert!(matches!(error(b" \n"), ReadError::Empty));
    assert!(matches!(error(b"number,timestamp\n"), ReadError::UnknownFormat));
    assert!(matches!(
        error(text.replace("\"receipt\"", "\"r\"").as_bytes()),
        ReadError::Malformed { line: Some(1), .. }
    ));
    let mut polygon: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let indented = error(format!("{polygon:#}").as_bytes()).to_string();
    assert!(indented.contains("on one line"), "{indented}");
    polygon["transaction"]["chainId"] = "0x89".into();
    let mixed = format!("{text}\n{polygon}");
    assert!(matches!(error(mixed.as_bytes()), ReadError::OtherChain { expected: 1, found: 137 }));
}

/// The sources with a patch from `../shared`.
fn patched(project: &Project, patch: &Path) -> Project {
    let folder = solidity::project(&[]);
    let place = |name: &str| folder.path().join(name.trim_start_matches('/'));
    project.files.iter().for_each(|(name, file)| solidity::write(place(name), &*file.text));
    assert!(
        Command::new("git")
            .arg("apply")
            .arg(patch)
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let mut rewritten = project.clone();
    for name in project.files.keys() {
        rewritten.set_text(name, fs::read_to_string(place(name)).unwrap().into());
    }
    rewritten
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn the_reference_patches_save_what_the_judge_says_and_own_gas_is_the_judges() {
    let Some(folder) = shared("data/traffic") else { return };
    for calls in recordings(&folder) {
        let address = &calls.file_name().unwrap().to_str().unwrap()[..42];
        let (source, patch) = (
            folder.join(format!("{address}.json")),
            folder.join(format!("reference/{address}.patch")),
        );
        let mut judge = Command::new("node");
        judge.arg(tool("judge").with_file_name("traffic.mjs")).arg(&source).arg(&calls);
        judge.args(patch.exists().then_some([Path::new("--patch"), &patch]).into_iter().flatten());
        let verdict: Value = serde_json::from_slice(&judge.output().unwrap().stdout).unwrap();
        let figure = |name: &str| verdict[name].as_u64().unwrap();

        let project = Project::load(&source, &LoadOptions::default()).unwrap();
        let replay =
            Replay::new(&read(&fs::read(&calls).unwrap()).unwrap(), &[&build(&project)]).unwrap();
        let profile = replay.profile(str::to_owned);
        let ours = [profile.replayed, profile.gas, profile.own_gas];
        assert_eq!(ours, ["calls", "gas_before", "own_gas_before"].map(figure), "{address}");
        if patch.exists() {
            let compared =
                replay.compare(&Rewrite::new(&[&build(&patched(&project, &patch))], &[])).unwrap();
            println!("{address}: {} saved; {:?}", compared.saving(), compared.storage_difference);
            assert_eq!(compared.difference, None, "{address}");
            let judged = figure("gas_before") as i64 - figure("gas_after") as i64;
            let expected = judged + if address.starts_with(RENAMES.0) { RENAMES.1 } else { 0 };
            assert_eq!(compared.saving(), expected, "{address}");
        }
    }
}
