//! The signed transactions: one file for each, which only this user can read.
//!
//! They are not in LMDB, since that leaves a deleted value in its file until the page is reused.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use alloy_primitives::{B256, keccak256};
use gaswise_bus::StageError;

use crate::signed::Signed;

pub struct Vault {
    folder: PathBuf,
}

impl Vault {
    /// Deletes every file that is not `needed`: a kill can leave one behind.
    pub fn open(folder: &Path, needed: &HashSet<B256>) -> Result<Self, StageError> {
        let sweep = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            for file in fs::read_dir(folder)? {
                let file = file?;
                let hash = file.file_name().to_str().and_then(|name| name.parse::<B256>().ok());
                if !hash.is_some_and(|hash| needed.contains(&hash)) {
                    fs::remove_file(file.path())?;
                }
            }
            folder.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
        };
        sweep().map_err(|cause| StageError::Fatal(describe(folder, &cause)))?;
        Ok(Self { folder: folder.into() })
    }

    /// Returns once the file and its name are on disk.
    pub fn put(&self, signed: &Signed) -> Result<(), StageError> {
        let write = || {
            let mut options = File::options();
            let options = options.write(true).create(true).truncate(true).mode(0o600);
            let mut file = options.open(self.path(signed.hash))?;
            file.write_all(&signed.bytes)?;
            file.sync_all()?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(|cause| {
            self.remove(signed.hash);
            StageError::Transient(describe(&self.folder, &cause))
        })
    }

    /// Nothing if the file is missing or damaged.
    pub fn get(&self, hash: B256) -> Result<Option<Signed>, StageError> {
        match fs::read(self.path(hash)) {
            Ok(bytes) if keccak256(&bytes) == hash => Ok(Signed::decode(bytes).ok()),
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(StageError::Transient(describe(&self.folder, &cause)))
            }
            _ => Ok(None),
        }
    }

    pub fn remove(&self, hash: B256) {
        match fs::remove_file(self.path(hash)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                tracing::warn!("relay: the file of {hash} stays until the next start: {cause}");
            }
            _ => {}
        }
    }

    fn path(&self, hash: B256) -> PathBuf {
        self.folder.join(hash.to_string())
    }
}

fn describe(folder: &Path, cause: &io::Error) -> String {
    format!("cannot use {}: {cause}", folder.display())
}
