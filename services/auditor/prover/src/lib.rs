//! Proves that two bytecodes behave alike, or gives a call that tells them apart.
//!
//! [`prove`] runs both constructors, and then each entry point from any state, on terms in place of
//! values. The two sides go in step and share their terms, so that most paths end in the same
//! expressions. z3 decides what is left, and each model that it gives is replayed in revm.
//!
//! Whatever is not modelled gives `unknown`. Limits count instructions and z3's own steps, so the same
//! input gives the same answer on any machine. The crate knows nothing of sources, rules or gas.

mod calldata;
mod code;
mod context;
mod deployment;
mod entry;
mod explore;
mod facts;
mod failure;
mod machine;
mod memory;
mod proof;
mod replay;
#[cfg(test)]
mod semantics;
mod solver;
mod storage;
mod term;
mod z3;

pub use proof::{Task, Verdict, prove};
pub use replay::Difference;
pub use z3::{VERSION as Z3_VERSION, Z3, Z3Config};
