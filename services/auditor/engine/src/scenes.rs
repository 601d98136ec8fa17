//! A subject's real states, for the fuzzer to go on from.

use gaswise_evm::{Scene, State};
use gaswise_verifier::{Build, ContractId, Remap};
use gaswise_workload::{Replay, Rewrite};

#[derive(Default)]
pub struct Scenes {
    recorded: Vec<Scene>,
    /// The same, with the edits of earlier rounds in place.
    pub current: Vec<Scene>,
}

impl Scenes {
    /// `build` is the contract's as it stands. `earlier` is present after earlier rounds of edits.
    pub fn new(replay: &Replay, id: &ContractId, build: &Build, earlier: Option<&[Remap]>) -> Self {
        let recorded = replay.scenes(id, build);
        let Some(remaps) = earlier else { return Self { current: recorded.clone(), recorded } };
        let states = replay.carry(&recorded, &Rewrite::new(&[build], remaps));
        let both = (recorded.into_iter().zip(states))
            .filter_map(|(scene, state)| Some((scene.clone(), Scene { state: state?, ..scene })));
        let (recorded, current) = both.unzip();
        Self { recorded, current }
    }

    /// The rewrite's state in each scene. `remaps` are those of all rounds.
    pub fn carry(&self, replay: &Replay, rewrite: &Build, remaps: &[Remap]) -> Vec<Option<State>> {
        replay.carry(&self.recorded, &Rewrite::new(&[rewrite], remaps))
    }
}
