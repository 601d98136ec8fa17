//! Starts the stages that `run` and `demo` ask for, each on its own thread.

mod connection;
mod options;
mod relay;
mod source;
mod threads;
mod wiring;

pub use connection::{BusOptions, ExplorerOptions};
pub use options::{Deployments, PipelineOptions, StageName};
pub use threads::STACK_BYTES;
pub use wiring::{Pipeline, SCANNER_FOLDER};
