//! Code that `forge fmt` accepts, it still accepts after the fixes.

use std::{fs, path::Path, process::Command};

use gaswise_solidity::reflow;
use gaswise_testkit::{solidity::project, tool};

use crate::fixture::{Fixture, fixtures};

/// forge's default.
const LINE_LENGTH: usize = 120;

/// What `forge fmt` prints, if it fails.
fn forge_fmt(folder: &Path, options: &[&str]) -> Result<(), String> {
    let mut forge = Command::new(tool("forge"));
    let output = forge.arg("fmt").args(options).current_dir(folder).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(printed) }
}

#[test]
fn forge_fmt_finds_nothing_new_after_the_fixes() {
    let mut all = fixtures();
    all.retain(|fixture| fixture.path().with_extension("fixed").exists());
    let folder = project(&[("foundry.toml", "[profile.default]\nsrc = \".\"")]);
    let path = |fixture: &Fixture| folder.path().join(format!("{}.sol", fixture.name));
    for fixture in &all {
        let unmarked = fixture.text.lines().map(|line| line.split(" //~").next().unwrap_or(line));
        fs::write(path(fixture), Vec::from_iter(unmarked).join("\n")).unwrap();
    }
    forge_fmt(folder.path(), &[]).unwrap();
    for fixture in &all {
        let formatted =
            Fixture { text: fs::read_to_string(path(fixture)).unwrap(), ..fixture.clone() };
        let fixed = formatted.fixed().0.text;
        assert_ne!(fixed, formatted.text, "{}", fixture.name);
        fs::write(path(fixture), reflow(&formatted.text, &fixed, Some(LINE_LENGTH))).unwrap();
    }
    if let Err(differences) = forge_fmt(folder.path(), &["--check"]) {
        panic!("{differences}");
    }
}
