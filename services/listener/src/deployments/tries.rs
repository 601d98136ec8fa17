//! When to stop asking a node for something that it may have pruned.

use gaswise_chain::NodeError;

/// Failed tries at one block take a minute or so.
const TRIES: u32 = 20;

/// The tries at one kind of data, such as traces.
#[derive(Default)]
pub struct Tries {
    failed: u32,
    /// The last block was given up on.
    gave_up: bool,
}

/// Whether the node is up, and says that it has no such thing.
pub fn is_denial(error: &NodeError) -> bool {
    matches!(error, NodeError::Refused(_) | NodeError::Missing(_))
}

impl Tries {
    pub fn begin_block(&mut self) {
        self.failed = 0;
    }

    pub fn succeed(&mut self) {
        self.gave_up = false;
    }

    /// Counts a failure, and tells whether it was the last try. Pruned blocks come in runs, and
    /// a minute for each would never catch up with the chain.
    pub fn fail(&mut self, error: &NodeError) -> bool {
        self.failed += 1;
        self.failed >= TRIES || (self.gave_up && is_denial(error))
    }

    pub fn give_up(&mut self) {
        self.gave_up = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_denials_gets_one_try_a_block() {
        let (denied, busy) = (NodeError::Refused("pruned".into()), NodeError::Busy("429".into()));
        let count = |tries: &mut Tries, error| {
            tries.begin_block();
            let count = (1..100).find(|_| tries.fail(error));
            tries.give_up();
            count
        };
        let mut tries = Tries::default();
        let counts = [&denied, &denied, &busy].map(|error| count(&mut tries, error));
        assert_eq!(counts, [Some(20), Some(1), Some(20)]);
        tries.succeed();
        assert_eq!(count(&mut tries, &denied), Some(20));
    }
}
