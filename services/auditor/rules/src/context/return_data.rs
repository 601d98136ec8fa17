//! Assembly that reads the answer of the last call, whichever that was.

use super::{Hazard, HazardKind, calls::outgoing};
use crate::{
    analysis::paths::{Guards, guards, spelling},
    ast::{Mutability, Node},
};

pub fn hazard<'p>(old: Node<'p>, new: Node<'p>) -> Option<Hazard> {
    let reads_ours = |code: Node<'p>| {
        // Only a call just before the block, which always runs, hides the earlier ones.
        let follows_call = |block: Node<'p>| {
            let last = calls(code).into_iter().rfind(|call| *call < block);
            last.is_some_and(|call| {
                call.call_kind() != "internal" && guards(call).is_subset(&guards(block))
            })
        };
        code.subtree().any(|block| reads_earlier(block) && (code == old || !follows_call(block)))
    };
    let described = |code| -> Vec<(String, Guards)> {
        calls(code).into_iter().map(|call| (spelling(call), guards(call))).collect()
    };
    let mut around = old.with_callers().into_iter().flat_map(Node::with_callees);
    (around.any(reads_ours) && described(old) != described(new))
        .then(|| HazardKind::ReturnData.at(old))
}

/// What may replace the return data in this code: its own calls, and those of its callees.
fn calls(code: Node<'_>) -> Vec<Node<'_>> {
    let leads_out = |node: &Node| {
        let run = node.callees().into_iter().flat_map(Node::with_callees);
        run.flat_map(Node::subtree).chain([*node]).any(goes_out)
    };
    let call = |node: Node<'_>| node.parent().filter(|p| p.inner() == Some(node)).map(|p| p.id);
    let nodes = code.subtree().skip(1).filter(leads_out);
    nodes.map(|node| call(node).map_or(node, |id| code.at(id))).collect()
}

fn goes_out(node: Node) -> bool {
    let constant = node.variable().filter(|v| v.mutability() == Mutability::Constant);
    matches!(node.call_kind(), "sha256" | "ripemd160" | "ecrecover" | "delegatecall")
        || outgoing([node]).iter().any(|call| call.node == node)
        || node.assembly().is_some_and(|block| CALLS.iter().any(|opcode| block.uses(opcode)))
        || constant.is_some_and(|constant| constant.subtree().skip(1).any(goes_out))
}

const CALLS: [&str; 6] = ["call", "callcode", "staticcall", "delegatecall", "create", "create2"];

/// Whether it is a block that may read return data before it has made a call of its own.
fn reads_earlier(node: Node) -> bool {
    node.assembly().is_some_and(|block| {
        let is_read = |at: &usize| {
            block.words[*at].text.starts_with("returndata") && block.words[*at].variable.is_none()
        };
        let Some(read) = (0..block.words.len()).find(is_read) else { return false };
        // Arguments run from right to left, so a call in the same statement may come first.
        let statement = |at| std::iter::successors(Some(at), |&at| block.passed_to(at)).last();
        let mut calls = CALLS.iter().flat_map(|opcode| block.readings(opcode));
        let is_argument = |call| {
            std::iter::successors(Some(read), |&at| block.passed_to(at)).any(|at| at == call)
        };
        !calls.any(|call| {
            let depth = block.words[..call]
                .iter()
                .map(|w| i32::from(&*w.text == "{") - i32::from(&*w.text == "}"));
            let always_runs = depth.sum::<i32>() == 1;
            always_runs && !is_argument(call) && statement(call) <= statement(read)
        })
    })
}
