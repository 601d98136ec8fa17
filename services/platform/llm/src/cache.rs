//! Answers on disk, one file each. A cache that cannot be read or written is only slower.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

pub(crate) struct Entry(PathBuf);

impl Entry {
    pub fn new(folder: &Path, request: &str) -> Self {
        let hash: String = Sha256::digest(request).iter().map(|b| format!("{b:02x}")).collect();
        Self(folder.join(&hash[..2]).join(&hash[2..]))
    }

    pub fn read(&self) -> Option<String> {
        fs::read_to_string(&self.0).ok()
    }

    /// Also drops the old answers beside it, which bounds the cache.
    pub fn write(&self, answer: &str) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(answer.as_bytes())?;
        file.persist(&self.0)?;
        for other in fs::read_dir(folder)? {
            let other = other?;
            if other.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                fs::remove_file(other.path())?;
            }
        }
        Ok(())
    }
}
