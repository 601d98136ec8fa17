//! A project's own configuration decides what is fixed, and where code scanning finds it.

use std::{path::Path, process::Command};

use gaswise_testkit::{
    shared,
    solidity::{copy, project, write},
    tool,
};
use serde_json::Value;

use super::{ALLOW_ALL, METER, Ran, audit, command, read, report};

#[test]
fn an_initial_value_that_matters_via_ir_stays_however_that_is_configured() {
    let Some(cases) = shared("cases/projects") else { return };
    for name in ["foundry-extends-settings", "foundry-via-ir-missed"] {
        let folder = project(&[]);
        copy(&cases.join(name), folder.path());
        report(&folder, &["--fix", ALLOW_ALL]);
        assert!(read(folder.path().join("src/Main.sol")).contains("hits = 0;"), "{name}");
    }
    let loaded = report(cases.join("dependency-imports-own-root"), &["--no-verify"]);
    assert_eq!(loaded.contracts[0].name, "A");
}

#[test]
fn fix_edits_the_profile_that_forge_reads_unless_a_variable_overrules_it() {
    let config = "[profile.default]\nsolc = '0.8.30'\n[profile.ci]\noptimizer = false\n";
    let folder =
        project(&[("foundry.toml", config), (".env", "FOUNDRY_PROFILE=ci"), ("src/M.sol", METER)]);
    let fix = || command(&folder, &["--fix", "--allow=settings", "--rule=optimizer-off"]);
    let overruled = Ran::of(fix().env("FOUNDRY_OPTIMIZER", "false")).exits(0);
    assert!(overruled.stdout.contains("forge would not follow"), "{}", overruled.stdout);
    assert_eq!(read(folder.path().join("foundry.toml")), config);
    Ran::of(&mut fix()).exits(0);
    assert!(read(folder.path().join("foundry.toml")).contains("[profile.ci]\noptimizer = true\n"));
}

/// The errors that the SARIF Multitool finds, by the standard's rules and by GitHub's.
fn sarif_errors(sarif: &Value, folder: &Path) -> Vec<String> {
    // This rule would fetch every address in the file.
    let offline = r#"<Properties><Properties Key="SARIF2006.UrisShouldBeReachable.Options">
        <Property Key="RuleEnabled" Value="Disabled" Type="Driver.RuleEnabledState"/>
        </Properties></Properties>"#;
    write(folder.join("offline.xml"), offline);
    write(folder.join("report.sarif"), sarif.to_string());
    let mut command = Command::new(tool("sarif-validator"));
    command.args([
        "validate",
        "report.sarif",
        "--config",
        "offline.xml",
        "--rule-kind",
        "Sarif;Gh",
    ]);
    let ran =
        Ran::of(command.current_dir(folder).env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"));
    assert!(ran.stdout.contains("Analysis completed successfully"), "{}{}", ran.stdout, ran.stderr);
    ran.stdout.lines().filter(|line| line.contains(": error ")).map(String::from).collect()
}

#[test]
fn sarif_is_valid_with_paths_from_the_repository_even_when_partial() {
    let folder = project(&[
        (".git/HEAD", ""),
        ("packages/my core/foundry.toml", "[profile.default]\noptimizer = true"),
        ("packages/my core/src/Meter.sol", METER),
    ]);
    let target = folder.path().join("packages/my core");
    // It comes first, since the evidence of a whole audit would complete it.
    let partial: Value = audit(&target, &["--format=sarif", "--budget=0s"]).exits(2).json();
    let mut whole: Value = audit(&target, &["--format=sarif", "--rule=1.2"]).exits(0).json();
    let place = &whole["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "packages/my%20core/src/Meter.sol");
    let invocation = &partial["runs"][0]["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], true);
    assert_eq!(invocation["toolExecutionNotifications"][0]["level"], "warning");
    for sarif in [&whole, &partial] {
        assert_eq!(sarif_errors(sarif, folder.path()), [""; 0]);
    }
    whole["runs"][0]["results"][0]["ruleIndex"] = 99.into();
    assert_ne!(sarif_errors(&whole, folder.path()), [""; 0]);
}
