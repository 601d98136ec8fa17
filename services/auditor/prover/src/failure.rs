//! What stops a proof.

use crate::{facts::Literal, storage::Entry};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("{} could not be shown to be the same", .0.what)]
    Mismatch(Box<Mismatch>),
    #[error("it has {0}, which is not modelled")]
    Unmodelled(&'static str),
    /// Storage is used in a way that its layout does not explain.
    #[error("it {0}")]
    Layout(String),
    /// What ties the two sides' storage together may not hold.
    #[error("{0}")]
    Relation(String),
    #[error("it has too many paths")]
    Budget,
    #[error("no call succeeds within the bounds")]
    Vacuous,
}

/// A path on which the two sides may differ.
#[derive(Clone, Debug)]
pub struct Mismatch {
    pub what: String,
    /// They differ when these hold.
    pub literals: Vec<Literal>,
    /// Present if it is storage that differs.
    pub entry: Option<Entry>,
}
