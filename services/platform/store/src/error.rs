use std::{io, path::PathBuf};

/// Why a store cannot be opened, read or written. None of these is transient.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is in use by another gaswise process; stop that one, or choose another --data-dir", .0.display())]
    InUse(PathBuf),
    #[error("cannot open the store in {}: {cause}", .folder.display())]
    Open { folder: PathBuf, cause: String },
    #[error("{} is in format version {found}, and this gaswise reads version {known}; use the release that wrote it, or a newer one", .folder.display())]
    Format { folder: PathBuf, found: String, known: u32 },
    #[error("{} belongs to {what} {stored}, not to {what} {given}; choose another --data-dir", .folder.display())]
    Foreign { folder: PathBuf, what: String, stored: String, given: String },
    #[error(
        "cannot write to the data folder, most likely because the disk is full ({0}); free some space and start again: all that was acknowledged is kept"
    )]
    DiskFull(io::Error),
    #[error("the store failed: {0}")]
    Lmdb(heed::Error),
    #[error("the vector index failed: {0}")]
    Index(String),
}

/// LMDB reports a short write, which is what a full disk gives first, as EIO.
const EIO: i32 = 5;

impl From<heed::Error> for StoreError {
    fn from(error: heed::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error {
            heed::Error::Io(cause)
                if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge)
                    || cause.raw_os_error() == Some(EIO) =>
            {
                Self::DiskFull(cause)
            }
            other => Self::Lmdb(other),
        }
    }
}

impl From<arroy::Error> for StoreError {
    fn from(error: arroy::Error) -> Self {
        match error {
            arroy::Error::Heed(cause) => cause.into(),
            other => Self::Index(other.to_string()),
        }
    }
}
