//! Every decision of the relay. Nothing here reads a clock, a disk or a node.

pub mod admission;
pub mod order;
pub mod pool;
pub mod settlement;
#[cfg(test)]
mod tests;
pub mod timing;
