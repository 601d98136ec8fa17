//! Turns a rule's decision into text edits that keep comments, line ends and indentation, and holds
//! the rewrites that several rules share.

pub mod branches;
pub mod calldata;
pub mod getter;
pub mod hoist;
pub mod inline;
pub mod localize;
pub mod members;
pub mod names;
pub mod packing;
pub mod patch;
pub mod pointer;
pub mod relayout;
pub mod respell;
pub mod reuse;
pub mod statements;
