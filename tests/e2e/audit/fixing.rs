//! What `--fix` writes, and what it leaves alone.

use std::{fs, os::unix::fs::PermissionsExt};

use gaswise_schemas::report::{Consent, Status};
use gaswise_testkit::solidity::{contents, fixture, project};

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
fn a_lock_that_stores_other_values_needs_the_layout_consent() {
    let source = "pragma solidity 0.8.30;
        contract Gate {
            uint256 private shut;
            function pass(address to) external {
                require(shut == 0);
                shut = 1;
                (bool ok,) = to.call('');
                shut = 0;
                require(ok);
            }
        }";
    let folder = project(&[("Gate.sol", source)]);
    let report = report(&folder, &["--fix", "--rule=zero-one-lock"]);
    let lock = finding(&report, "zero-one-lock");
    assert_eq!((lock.status, &lock.needs[..]), (Status::Verified, &[Consent::Layout][..]));
    assert_eq!(read(folder.path().join("Gate.sol")), source);
}
