//! Solidity projects to audit, each in a folder of its own that a test may change.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{root, tool};

/// The entries of a folder, in order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.expect("an entry").path()).collect();
    paths.sort();
    paths
}

/// The bytes of every file at or below a path, by its path from there.
pub fn contents(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut pending = vec![path.to_owned()];
    while let Some(next) = pending.pop() {
        if next.is_dir() {
            pending.extend(entries(&next));
        } else {
            let name = next.strip_prefix(path).expect("it lies below").to_owned();
            files.insert(name, fs::read(&next).unwrap_or_else(|error| panic!("{next:?}: {error}")));
        }
    }
    files
}

/// Writes a file, and the folders that lead to it.
pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
    fs::write(path, bytes).unwrap_or_else(|error| panic!("{path:?}: {error}"));
}

/// Copies a file or a folder. The copy is writable.
pub fn copy(from: &Path, to: &Path) {
    for (name, bytes) in contents(from) {
        write(if from.is_dir() { to.join(name) } else { to.into() }, bytes);
    }
}

/// A project of these files.
pub fn project(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().expect("a folder");
    for (name, text) in files {
        write(folder.path().join(name), text);
    }
    folder
}

/// A copy of a project in `tests/fixtures/audit`.
pub fn fixture(name: &str) -> TempDir {
    let folder = project(&[]);
    copy(&root().join("tests/fixtures/audit").join(name), folder.path());
    folder
}

/// What a tool may see of a benchmark case: neither its scenario nor its labels.
pub fn copy_case(case: &Path, to: &Path) {
    for part in ["foundry.toml", "src"] {
        copy(&case.join(part), &to.join(part));
    }
}

/// Projects as their authors published them on npm.
#[derive(Clone, Copy, Debug)]
pub enum Published {
    TRex,
    Sushiswap,
    /// With its Hardhat build-info.
    Safe,
    /// With its tests, as a Foundry project.
    Solmate,
}

impl Published {
    pub fn copy(self) -> TempDir {
        let (packages, folder) = (tool("projects"), project(&[]));
        let take = |from: &str, to: &str| copy(&packages.join(from), &folder.path().join(to));
        match self {
            Self::TRex => {
                take("@tokenysolutions/t-rex/contracts", "contracts");
                take(
                    "@onchain-id/solidity/contracts",
                    "node_modules/@onchain-id/solidity/contracts",
                );
                take("@openzeppelin", "node_modules/@openzeppelin");
            }
            Self::Sushiswap => {
                take("@sushiswap/core/contracts", "contracts");
                take("openzeppelin-3", "node_modules/@openzeppelin/contracts");
            }
            Self::Safe => take("@safe-global/safe-contracts", ""),
            Self::Solmate => {
                take("solmate/src", "src");
                copy(&root().join("tests/fixtures/audit/solmate"), folder.path());
            }
        }
        folder
    }
}
