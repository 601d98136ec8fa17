//! Which stored values a real transaction used together.

use std::collections::BTreeSet;

use super::Key;

/// One transaction's use of one account's storage.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The name of the contract that ran on it.
    pub contract: String,
    /// The names of the functions that were called.
    pub functions: BTreeSet<String>,
    /// How often the transaction counts.
    pub times: u64,
    /// All values in the slots that it touched, and the other plain variables that are not zero.
    pub values: Vec<StoredValue>,
}

#[derive(Clone, Debug)]
pub struct StoredValue {
    /// The name of the contract that declares the variable.
    pub declarer: String,
    pub variable: String,
    pub keys: Vec<Key>,
    /// Its slot was read or written.
    pub touched: bool,
    pub changed: bool,
    /// Whether it was zero before the transaction, and after.
    pub is_zero: [bool; 2],
}
