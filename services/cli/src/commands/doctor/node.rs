//! Each node, method by method.

use std::time::{Duration, Instant};

use alloy_primitives::Address;
use gaswise_bus::now_ms;
use gaswise_chain::{Clock, Node, NodeError, NodeHeader, NodeLimits, TraceApi};
use gaswise_schemas::block::{USUAL_CLOCK_OFFSET_S, clock_trouble};

use super::{Check, Outcome};
use crate::pipeline::{Deployments, PipelineOptions, StageName};

/// A head older than this belongs to a node that is syncing or stuck.
const OLD_HEAD_S: u64 = 300;
const POLL: Duration = Duration::from_millis(500);
const FEE_HISTORY_BLOCKS: u64 = 1024;
/// How far back to look for a transaction to record.
const RECENT_BLOCKS: usize = 16;

/// The chain, as far as it is known, and the checks.
pub fn check(options: &PipelineOptions) -> (Option<u64>, Vec<Check>) {
    let (mut chain_id, mut checks) = (options.chain_id, Vec::new());
    let listens = options.runs(StageName::Listener);
    if options.rpc_url.is_empty() || !(listens || options.runs_relay()) {
        let mend = "To follow a chain, give --rpc-url to the process that runs the listener.";
        return (chain_id, vec![Check::new(Outcome::Skipped, "node", "none is used", mend)]);
    }
    for (index, url) in options.rpc_url.iter().enumerate() {
        let name = if index == 0 { "node".into() } else { format!("spare node {index}") };
        match reach(url, options.listener.rpc_rate) {
            Err(cause) => {
                let mend = "Check --rpc-url and the key in it, and that the node is running.";
                checks.push(Check::new(Outcome::Failed, &name, cause, mend));
            }
            Ok((_, own, _)) if *chain_id.get_or_insert(own) != own => {
                let cause = format!("it is on chain {own}, not {}", chain_id.unwrap_or(own));
                let mend = "Every --rpc-url, and --chain-id, must be of one chain.";
                checks.push(Check::new(Outcome::Failed, &name, cause, mend));
            }
            Ok((node, own, head)) => {
                let (head, offset_s) = read_clock(&node, head);
                checks.push(freshness(&name, own, &head, offset_s));
                checks.push(clock(&head, offset_s));
                if !listens {
                    continue;
                }
                checks.extend(for_advice(&node, &head, options.history_blocks()));
                checks.extend(for_deployments(&node, &head, options.listener.deployments));
                if options.listener.deployments != Deployments::Off {
                    checks.extend(for_usage(&node, &head, options.listener.sample_after > 0));
                }
            }
        }
    }
    (chain_id, checks)
}

fn reach(url: &str, calls_per_second: Option<f64>) -> Result<(Node, u64, NodeHeader), NodeError> {
    let node = Node::new(&[url.into()], NodeLimits { calls_per_second, calls_per_day: None })?;
    let (chain_id, head) = (node.chain_id()?, node.head()?);
    Ok((node, chain_id, head))
}

/// By the node's clock, if that is known.
fn age_s(head: &NodeHeader, offset_s: Option<i64>) -> u64 {
    let now_s = (now_ms() / 1000).saturating_add_signed(offset_s.unwrap_or(0));
    now_s.saturating_sub(head.row.timestamp.unwrap_or_default())
}

/// Only a new block tells a clock that is behind from a halt, so an old head is watched for a while.
fn read_clock(node: &Node, mut head: NodeHeader) -> (NodeHeader, Option<i64>) {
    let parent = node.header_by_hash(head.parent_hash).ok().and_then(|parent| parent.row.timestamp);
    let interval_s = parent.zip(head.row.timestamp).map(|(parent, own)| own.saturating_sub(parent));
    let give_up = Instant::now() + Clock::watch_for(interval_s.unwrap_or(0) as f64);
    let mut clock = Clock::default();
    loop {
        let offset_s = clock.offset_s(node, &head, now_ms());
        if offset_s.is_some()
            || age_s(&head, None) <= USUAL_CLOCK_OFFSET_S
            || Instant::now() > give_up
        {
            return (head, offset_s);
        }
        node.wait_for_head(POLL, POLL);
        head = node.head().unwrap_or(head);
    }
}

fn clock(head: &NodeHeader, offset_s: Option<i64>) -> Check {
    let name = "  clock";
    match offset_s.and_then(clock_trouble) {
        Some(cause) => {
            let mend = "Advice allows for it, but a deadline that is a time is read by this machine's \
                        clock. Set both clocks by NTP.";
            Check::new(Outcome::Warning, name, cause, mend)
        }
        None if age_s(head, offset_s) <= USUAL_CLOCK_OFFSET_S => {
            Check::ok(name, "it agrees with this machine's")
        }
        None => {
            let mend =
                "If the chain is building blocks, check the node, and the clocks of both machines.";
            Check::new(Outcome::Skipped, name, "no new block came to read it from", mend)
        }
    }
}

fn freshness(name: &str, chain_id: u64, head: &NodeHeader, offset_s: Option<i64>) -> Check {
    let age_s = age_s(head, offset_s);
    let detail = format!("chain {chain_id}, at block {}, which is {age_s} s old", head.row.number);
    if age_s > OLD_HEAD_S {
        let mend =
            "Advice would be stale. The chain is idle or has halted, or the node is syncing.";
        Check::new(Outcome::Warning, name, detail, mend)
    } else if head.row.base_fee_wei == 0 {
        let mend = "This chain has no base fee, so the advice will always be to submit.";
        Check::new(Outcome::Warning, name, detail, mend)
    } else {
        Check::ok(name, detail)
    }
}

fn for_advice(node: &Node, head: &NodeHeader, history_blocks: u64) -> [Check; 3] {
    let oldest = head.row.number.saturating_sub(history_blocks);
    [
        Check::of(
            "  fee history",
            node.fee_history(FEE_HISTORY_BLOCKS, None)
                .map(|blocks| format!("eth_feeHistory gives {} blocks", blocks.len())),
            Outcome::Warning,
            "Without it, advice starts from few blocks and saves less. Use a node that offers eth_feeHistory.",
        ),
        Check::of(
            "  tip",
            node.suggested_tip().and_then(|tip| {
                let none = || NodeError::Unsupported("it has no eth_maxPriorityFeePerGas".into());
                Ok(format!("it suggests {} gwei", tip.ok_or_else(none)?.gwei()))
            }),
            Outcome::Warning,
            "The tip is then that of recent blocks, or --tip-gwei on a quiet chain. Set that to what the pool asks.",
        ),
        Check::of(
            "  old headers",
            node.headers(oldest..=oldest).map(|_| format!("it has block {oldest}")),
            Outcome::Warning,
            "The stopping policy learns from past headers. Lower --history-blocks, or use a node that keeps more.",
        ),
    ]
}

fn for_deployments(node: &Node, head: &NodeHeader, deployments: Deployments) -> Vec<Check> {
    if deployments == Deployments::Off {
        return Vec::new();
    }
    // Nodes behind one URL often lack the very newest block's receipts.
    let block = node.header_by_hash(head.parent_hash).unwrap_or_else(|_| head.clone());
    let or_off = "Use a node that offers it, or run with --deployments off.";
    let traces =
        node.creations_from_traces(&block, TraceApi::Parity).map(|_| "trace_block").or_else(|_| {
            node.creations_from_traces(&block, TraceApi::Geth).map(|_| "debug_traceBlockByHash")
        });
    vec![
        Check::of(
            "  receipts",
            node.block_receipts(&block)
                .or_else(|_| node.creating_receipts(&block))
                .map(|_| format!("block {} was read", block.row.number)),
            Outcome::Failed,
            or_off,
        ),
        Check::of(
            "  code",
            node.code(Address::ZERO).map(|_| "eth_getCode"),
            Outcome::Failed,
            or_off,
        ),
        Check::of(
            "  logs",
            node.upgraded_in(block.hash).map(|_| "eth_getLogs"),
            Outcome::Warning,
            "Without eth_getBlockReceipts, upgrades of proxies are found by eth_getLogs. Use a node that offers either.",
        ),
        Check::of(
            "  traces",
            traces,
            if deployments == Deployments::Traces { Outcome::Failed } else { Outcome::Skipped },
            "Only --deployments traces needs them: enable the node's trace or debug API, or use --deployments receipts.",
        ),
    ]
}

fn for_usage(node: &Node, head: &NodeHeader, samples: bool) -> Vec<Check> {
    let parent = |block: &NodeHeader| node.header_by_hash(block.parent_hash).ok();
    // Nodes behind one URL often lack the very newest block.
    let older = std::iter::successors(parent(head), parent).take(RECENT_BLOCKS);
    let block = older.chain([head.clone()]).find(|block| !block.transactions.is_empty());
    let block = block.unwrap_or_else(|| head.clone());
    let usage = Check::of(
        "  usage",
        node.block_receipts(&block).map(|_| "eth_getBlockReceipts"),
        Outcome::Warning,
        "Without it no contract's gas is counted, and none is ranked by saving. Use a node that offers it.",
    );
    let record = || match block.transactions.last() {
        Some(&hash) => node.record(hash).map(|_| "debug_traceTransaction with the prestateTracer"),
        None => node
            .creations_from_traces(&block, TraceApi::Geth)
            .map(|_| "it has the debug API, and no recent transaction to try it on"),
    };
    let mend = "Without it no contract is audited on its traffic. Enable the node's debug API, or give --sample-after 0.";
    let recording = samples.then(|| Check::of("  recording", record(), Outcome::Warning, mend));
    [usage].into_iter().chain(recording).collect()
}
