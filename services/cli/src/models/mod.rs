//! The options for chat models and the knowledge base, which several commands share.

mod chat;
mod library;
mod planner;
mod stages;

use chat::ChatOptions;
pub use library::{LibraryOptions, OwnBase};
pub use planner::PlannerOptions;
pub use stages::ModelOptions;

/// A parser for a number from 0 to 1.
fn share(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=1.0).contains(number));
    number.ok_or_else(|| "it must be a number from 0 to 1".into())
}
