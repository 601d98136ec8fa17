//! Results on disk, by the hash of their input. A cache that cannot be read or written only costs time.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    time::SystemTime,
};

use alloy_primitives::hex;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// The least that a file takes on disk.
const BLOCK_BYTES: u64 = 4096;

/// The size is checked on a process's first write, and once in this many after it.
const WRITES_PER_CHECK: usize = 256;

pub struct Cache {
    folder: PathBuf,
    /// Past this size the entries that were used longest ago are removed.
    max_bytes: u64,
    writes: AtomicUsize,
}

impl Cache {
    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder, max_bytes, writes: AtomicUsize::new(0) }
    }

    /// Names what this version of a program makes of an input.
    pub fn key(version: &str, input: &str) -> String {
        hex::encode(Sha256::new().chain_update(version).chain_update(input).finalize())
    }

    /// The hash of a file's content, which is read again only when the file may have changed.
    pub fn hash_of(&self, file: File) -> io::Result<String> {
        let key = Self::key("file", &identity(&file.metadata()?));
        if let Some(hash) = self.get(&key).and_then(|hash| String::from_utf8(hash).ok()) {
            return Ok(hash);
        }
        let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 20, file), Sha256::new());
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            let count = bytes.len();
            reader.consume(count);
        }
        let hash = hex::encode(hasher.finalize());
        self.put(&key, hash.as_bytes());
        Ok(hash)
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let file = File::open(self.folder.join(key)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        zstd::decode_all(file).ok()
    }

    pub fn put(&self, key: &str, output: &[u8]) {
        let first = self.writes.fetch_add(1, Ordering::Relaxed).is_multiple_of(WRITES_PER_CHECK);
        let written = self.write(key, output);
        if first && let Err(error) = written.and_then(|()| self.shrink()) {
            tracing::warn!("cannot keep a cache in {}: {error}", self.folder.display());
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

    fn shrink(&self) -> io::Result<()> {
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
            kept += bytes.next_multiple_of(BLOCK_BYTES);
            if kept > self.max_bytes {
                // Another process may have removed it first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Any write to a file changes it.
#[cfg(unix)]
fn identity(file: &fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{:?}", (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

#[cfg(not(unix))]
fn identity(file: &fs::Metadata) -> String {
    format!("{:?}", (file.len(), file.created().ok(), file.modified().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), BLOCK_BYTES);
        for key in ["used", "idle"] {
            cache.put(key, b"{}");
            let file = File::open(folder.path().join(key)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        cache.get("used").unwrap();
        cache.shrink().unwrap();
        assert_eq!((cache.get("used"), cache.get("idle")), (Some(b"{}".to_vec()), None));
    }

    #[test]
    fn a_files_hash_follows_its_content() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().join("cache"), 1 << 20);
        let [one, copy, other] = [("a", "1"), ("b", "1"), ("a", "22")].map(|(name, text)| {
            fs::write(folder.path().join(name), text).unwrap();
            cache.hash_of(File::open(folder.path().join(name)).unwrap()).unwrap()
        });
        assert!(one == copy && one != other);
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), BLOCK_BYTES);
        cache.put("key", b"{\"bytecode\":\"6001\"}");
        let mut bytes = fs::read(folder.path().join("key")).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(folder.path().join("key"), bytes).unwrap();
        assert_eq!(cache.get("key"), None);
    }
}
