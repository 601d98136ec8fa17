//! Inputs that a stage could not use: the `dead-letters` topic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Topic};

/// An input that a stage refused, with where it came from and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub stage: String,
    pub topic: Topic,
    pub partition: i32,
    pub offset: i64,
    pub key: String,
    pub cause: String,
    /// The input's value, spelled as `encoding` says.
    pub input: String,
    pub encoding: InputEncoding,
    /// The input was too large to fit whole. Its own topic still has it, at `offset`.
    pub truncated: bool,
    /// Unix milliseconds.
    pub refused_at_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InputEncoding {
    Text,
    /// For a value that is not UTF-8.
    Hex,
}

impl Event for DeadLetter {
    const TOPIC: Topic = Topic::DeadLetters;

    fn key(&self) -> String {
        self.key.clone()
    }
}
