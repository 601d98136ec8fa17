//! solc's outputs on disk, by input hash. A cache that cannot be read or written only costs time.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    time::SystemTime,
};

use alloy_primitives::hex;
use semver::Version;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// Past this size the entries that were used longest ago are removed.
const MAX_BYTES: u64 = 512 << 20;

/// The size is checked on a process's first write, and once in this many after it.
const WRITES_PER_CHECK: usize = 256;

pub struct Cache {
    folder: PathBuf,
    writes: AtomicUsize,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, writes: AtomicUsize::new(0) }
    }

    pub fn key(version: &Version, input: &str) -> String {
        hex::encode(Sha256::new().chain_update(version.to_string()).chain_update(input).finalize())
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let file = File::open(self.folder.join(key)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        zstd::decode_all(file).ok()
    }

    pub fn put(&self, key: &str, output: &[u8]) {
        let first = self.writes.fetch_add(1, Ordering::Relaxed).is_multiple_of(WRITES_PER_CHECK);
        let written = self.write(key, output);
        if first && let Err(error) = written.and_then(|()| self.shrink_to(MAX_BYTES)) {
            tracing::warn!("cannot cache builds in {}: {error}", self.folder.display());
        }
    }

    fn write(&self, key: &str, output: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut encoder = zstd::Encoder::new(NamedTempFile::new_in(&self.folder)?, 1)?;
        encoder.include_checksum(true)?;
        encoder.write_all(output)?;
        encoder.finish()?.persist(self.folder.join(key))?;
        Ok(())
    }

    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        let mut entries: Vec<(SystemTime, u64, PathBuf)> = fs::read_dir(&self.folder)?
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        entries.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > max_bytes {
                // Another process may have removed it first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        for key in ["used", "idle"] {
            cache.put(key, b"{}");
            let file = File::open(folder.path().join(key)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        cache.get("used").unwrap();
        cache.shrink_to(fs::metadata(folder.path().join("used")).unwrap().len()).unwrap();
        assert_eq!((cache.get("used"), cache.get("idle")), (Some(b"{}".to_vec()), None));
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        cache.put("key", b"{\"bytecode\":\"6001\"}");
        let mut bytes = fs::read(folder.path().join("key")).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(folder.path().join("key"), bytes).unwrap();
        assert_eq!(cache.get("key"), None);
    }
}
