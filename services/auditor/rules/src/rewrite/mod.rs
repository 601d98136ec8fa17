//! Turns a rule's decision into text edits that keep comments, line ends and indentation, and holds
//! the rewrites that several rules share.

pub mod calldata;
pub mod hoist;
pub mod localize;
pub mod names;
pub mod packing;
pub mod patch;
pub mod pointer;
pub mod reuse;
pub mod statements;
