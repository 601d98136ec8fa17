//! What `--fix` writes, and what it leaves alone.

use std::{fs, os::unix::fs::PermissionsExt};

use gaswise_schemas::report::{Consent, Status};
use gaswise_testkit::solidity::{contents, fixture, project, write};

use super::{ALLOW_ALL, METER, audit, finding, read, report, verify};

#[test]
fn an_edit_waits_for_its_consent_and_a_second_run_changes_nothing() {
    let (folder, original) = (fixture("ledger"), fixture("ledger"));
    let owned = folder.path().join("src/Owned.sol");
    let without = report(&folder, &["--fix"]);
    assert_eq!(finding(&without, "immutable-variable").needs, [Consent::Layout]);
    assert!(!read(&owned).contains("immutable"));

    fs::set_permissions(&owned, fs::Permissions::from_mode(0o640)).unwrap();
    let fix = report(&folder, &["--fix", "--allow=layout"]).fix.unwrap();
    assert!(read(&owned).contains("address public immutable owner; // für immer"));
    assert!(fix.gas[0].saving > 0);
    assert_eq!(fs::metadata(&owned).unwrap().permissions().mode() & 0o777, 0o640);
    for untouched in ["lib", "test", "foundry.toml"] {
        assert_eq!(
            contents(&folder.path().join(untouched)),
            contents(&original.path().join(untouched))
        );
    }
    verify(&original, &folder).exits(0);

    let fixed = contents(folder.path());
    assert_eq!(report(&folder, &["--fix", "--allow=layout"]).fix.unwrap().applied, [""; 0]);
    assert_eq!(contents(folder.path()), fixed);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_stay() {
    let source = format!("\u{feff}{}", METER.replace('\n', "\r\n"));
    let folder = project(&[("Meter.sol", &source)]);
    audit(folder.path().join("Meter.sol"), &["--fix"]).exits(0);
    let fixed = read(folder.path().join("Meter.sol"));
    assert_ne!(fixed, source);
    assert!(fixed.starts_with("\u{feff}// SPDX"));
    assert_eq!(fixed.matches('\n').count(), fixed.matches("\r\n").count());
}

/// The heir is built with other settings, so the rules do not see it beside its base.
#[test]
fn an_edit_that_breaks_an_heir_elsewhere_is_rejected() {
    let folder = fixture("ledger");
    let config = "[profile.default]\nsolc = '0.8.30'\noptimizer = true\nevm_version = 'cancun'\n\
        additional_compiler_profiles = [{ name = 'tests', optimizer_runs = 1 }]\n\
        compilation_restrictions = [{ paths = 'test/**', optimizer_runs = 1 }]";
    write(folder.path().join("foundry.toml"), config);
    write(
        folder.path().join("test/Harness.sol"),
        "import '../src/Owned.sol'; contract Harness is Owned { function set(address to) external { owner = to; } }",
    );
    let before = contents(folder.path());
    let report = report(&folder, &["--fix", ALLOW_ALL, "--rule=immutable-variable"]);
    let finding = finding(&report, "immutable-variable");
    assert_eq!((finding.status, finding.compiled), (Status::Rejected, Some(false)));
    assert!(finding.reason.as_ref().unwrap().contains("test/Harness.sol"));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn code_that_reads_its_own_gas_or_hash_is_never_fixed() {
    for probe in ["gasleft() % 2 == 0", "uint256(address(this).codehash) % 2 == 0"] {
        let source = METER.replace("if (used > limit)", &format!("if (used > limit || {probe})"));
        let folder = project(&[("Meter.sol", &source)]);
        let report = report(&folder, &["--fix", ALLOW_ALL]);
        assert!(
            report.findings.iter().all(|finding| finding.status != Status::Verified),
            "{probe}"
        );
        assert_eq!(read(folder.path().join("Meter.sol")), source);
    }
}

#[test]
fn a_loose_files_neighbour_that_writes_a_variable_keeps_it_in_storage() {
    let folder = fixture("ledger");
    let base = read(folder.path().join("src/Owned.sol"));
    let heir = "import './Owned.sol'; contract Heir is Owned { function set(address to) external { owner = to; } }";
    let folder = project(&[("Owned.sol", &base), ("Heir.sol", heir)]);
    let report =
        report(folder.path().join("Owned.sol"), &["--no-verify", "--rule=immutable-variable"]);
    assert_eq!(report.findings, []);
}
