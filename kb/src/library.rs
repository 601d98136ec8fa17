//! Where a knowledge base lives. Processes take turns with it, so each opens it only briefly.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use gaswise_store::{Store, StoreError};

use crate::{Embed, Error, KnowledgeBase};

const FORMAT: u32 = 1;
/// How long another process may keep the base before this one gives up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Library {
    pub folder: PathBuf,
    pub embedder: Arc<dyn Embed>,
    /// A new entry is refused when its cosine to another is above this.
    pub redundancy: f32,
}

impl Library {
    /// Waits for its turn. Nothing is embedded, or downloaded, until something needs a vector.
    pub fn open(&self) -> Result<KnowledgeBase, Error> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            match Store::open(&self.folder, FORMAT) {
                Err(StoreError::InUse(_)) if Instant::now() < give_up => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                store => return KnowledgeBase::new(store?, self.clone()),
            }
        }
    }
}
