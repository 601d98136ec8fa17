//! Changes one instruction of a real contract at a time. Where the fuzzer tells the result from the
//! original, the prover must not call it proved.

use std::collections::BTreeMap;

use alloy_primitives::hex;
use gaswise_bytecode::{Instruction, instructions, metadata};
use gaswise_compiler::{LoadOptions, Project};
use gaswise_evm::revm::bytecode::opcode as op;
use gaswise_testkit::{shared, solidity::entries};
use gaswise_verifier::{Baseline, Check, Options};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{Z3, build_project, kind, prove};

const MUTANTS: usize = 1_000;
/// The mainnet contracts with the shortest sources, whose runs are the quickest.
const CONTRACTS: usize = 16;

/// Each opcode may become another of its group, which takes and leaves as many values.
const GROUPS: [&[u8]; 6] = [
    &[op::ADD, op::SUB, op::MUL, op::DIV, op::AND, op::OR, op::SHL, op::SHR],
    &[op::LT, op::GT, op::SLT, op::SGT, op::EQ],
    &[op::ISZERO, op::NOT, op::JUMPDEST, op::SLOAD, op::MLOAD, op::CALLDATALOAD],
    &[op::CALLER, op::ADDRESS, op::CALLVALUE, op::TIMESTAMP],
    &[op::DUP1, op::DUP2, op::DUP3, op::DUP4, op::DUP5],
    &[op::SWAP1, op::SWAP2, op::SWAP3],
];

/// A place in the code, and its new byte.
fn mutation(one: &Instruction, rng: &mut StdRng) -> Option<(usize, u8)> {
    match (one.opcode, one.operand) {
        (op::PUSH1, &[value]) => Some((one.pc + 1, value ^ 1 << rng.random_range(0..6))),
        (op::JUMPDEST, _) => None,
        (opcode, _) => {
            let group = GROUPS.iter().find(|group| group.contains(&opcode))?;
            Some((one.pc, *group.choose(rng)?)).filter(|&(_, new)| new != opcode)
        }
    }
}

#[test]
#[ignore = "slow: run by tests/run --full"]
fn no_mutant_that_the_fuzzer_tells_apart_is_proved() {
    let Some(folder) = shared("data/contracts") else { return };
    let mut paths = entries(&folder);
    paths.sort_by_key(|path| path.metadata().unwrap().len());
    let (rng, mut counts) = (&mut StdRng::seed_from_u64(14), BTreeMap::<_, usize>::new());
    for (done, path) in paths.iter().take(CONTRACTS).enumerate() {
        let project = Project::load(path, &LoadOptions::default()).unwrap();
        let (output, original, contracts) = build_project(&project);
        let target = project.deployment.target.as_ref().unwrap();
        let id =
            contracts.iter().find(|id| id.name == *target || id.to_string() == *target).unwrap();
        let constructor_arguments =
            project.deployment.constructor_arguments.as_ref().map(|all| all.to_vec());
        let baseline = Baseline::explore(
            &original,
            id,
            &Options { constructor_arguments, ..Options::default() },
        )
        .unwrap();
        let runtime = original.artifacts[id].runtime.as_ref().unwrap();
        let code = runtime.link(|_| Default::default()).unwrap();
        let all = Vec::from_iter(instructions(metadata::split(&code).0));
        while counts.values().sum::<usize>() < MUTANTS * (done + 1) / CONTRACTS {
            let Some((at, byte)) = mutation(all.choose(rng).unwrap(), rng) else { continue };
            let (mut changed, mut artifact) =
                (runtime.hex.clone(), output["contracts"][&id.file][&id.name].clone());
            changed.replace_range(2 * at..2 * at + 2, &hex::encode([byte]));
            for part in ["bytecode", "deployedBytecode"] {
                let object = &mut artifact["evm"][part]["object"];
                *object = object.as_str().unwrap().replace(&runtime.hex, &changed).into();
            }
            let mut mutant = original.clone();
            mutant.add_contract(id.clone(), &artifact).unwrap();
            if let Some(difference) = baseline.check(&mutant, &Check::default()).unwrap().difference
            {
                let verdict = prove([&original, &mutant], id, &[], &Z3);
                assert_ne!(kind(&verdict), "proved", "{id} with {byte:#x} at {at}:\n{difference}");
                *counts.entry(kind(&verdict)).or_default() += 1;
            }
        }
        println!("after {target}: {counts:?}");
    }
}
