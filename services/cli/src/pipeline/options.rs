//! The options of `gaswise run`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use alloy_primitives::Address;
use clap::ValueEnum;
use gaswise_chain::{Node, NodeError, NodeLimits};
use gaswise_gateway::Access;
use humantime::parse_duration;

use super::{BusOptions, ExplorerOptions};

pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8650);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum StageName {
    Listener,
    Advisor,
    Resolver,
    Auditor,
    Gateway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Deployments {
    Off,
    /// Contracts that a transaction creates directly
    Receipts,
    /// Those that factories create, too
    Traces,
}

#[derive(clap::Parser)]
pub struct PipelineOptions {
    /// The node, over HTTP or WebSocket. A further URL takes over when the first fails
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub rpc_url: Vec<String>,
    /// A block file to play in place of a node
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
    /// The chain [default: the node's; the file's, or 1; else the one on the blocks topic]
    #[arg(long, value_name = "N")]
    pub chain_id: Option<u64>,
    /// The stages that this process runs [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub stages: Vec<StageName>,
    /// Exit once the file, or the chain up to its head, has passed through these stages
    #[arg(long)]
    pub exit_when_done: bool,
    #[command(flatten)]
    pub bus: BusOptions,
    #[command(flatten)]
    pub listener: ListenerOptions,
    #[command(flatten)]
    pub advisor: AdvisorFlags,
    #[command(flatten)]
    pub relay: RelayOptions,
    #[command(flatten)]
    pub explorers: ExplorerOptions,
    #[command(flatten)]
    pub audits: AuditOptions,
    #[command(flatten)]
    pub compilers: crate::options::SolcOptions,
    #[command(flatten)]
    pub http: HttpOptions,
    #[command(flatten)]
    pub models: crate::models::ModelOptions,
    /// Let source from POST /v1/audits teach the shared knowledge base, which shows its diff to all
    #[arg(long, help_heading = "Knowledge base")]
    pub learn_from_pasted: bool,
    /// The most tokens that this process's audits may use in a UTC day
    #[arg(
        long,
        value_name = "TOKENS",
        default_value_t = 20_000_000,
        help_heading = "Language models"
    )]
    pub llm_tokens_per_day: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Listener")]
pub struct ListenerOptions {
    /// How to find new contracts
    #[arg(long, value_enum, default_value = "receipts")]
    pub deployments: Deployments,
    /// Audit only contracts at these addresses, or that these senders or factories create
    #[arg(long, value_name = "ADDRESSES", value_delimiter = ',')]
    pub watch: Vec<Address>,
    /// Audit a contract again, on a sample of its own transactions, once it has this many in 24 hours. 0 for never
    #[arg(long, value_name = "TRANSACTIONS", default_value_t = 100)]
    pub sample_after: u64,
    /// The block at which a first start begins [default: the head]
    #[arg(long, value_name = "BLOCK")]
    pub from_block: Option<u64>,
    /// The most blocks to fetch for --from-block, or after an outage
    #[arg(long, value_name = "BLOCKS", default_value_t = 50_000)]
    pub max_backfill: u64,
    /// How many past headers to fetch in the background, for the stopping policy to learn from
    /// [default: 28800, or none with --exit-when-done]
    #[arg(long, value_name = "BLOCKS")]
    pub history_blocks: Option<u64>,
    /// How often to ask an HTTP node for its head [default: 1s, or 50ms on loopback; longer if the budget needs it]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub poll_interval: Option<Duration>,
    /// The most calls a second to make to the node [default: no limit]
    #[arg(long, value_name = "CALLS", value_parser = rate)]
    pub rpc_rate: Option<f64>,
    /// The most calls a UTC day. Headers go first [default: no limit]
    #[arg(long, value_name = "CALLS")]
    pub rpc_daily_budget: Option<NonZeroU64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Advisor")]
pub struct AdvisorFlags {
    /// The tip to advise when the source suggests none, as on a replay
    #[arg(long, value_name = "GWEI", default_value = "1.5", value_parser = gwei_as_wei)]
    pub tip_gwei: u64,
    /// How many blocks before a deadline the advice turns to submit
    #[arg(long, value_name = "BLOCKS", default_value_t = 3, value_parser = clap::value_parser!(u32).range(..=100))]
    pub margin_blocks: u32,
    /// Decide on, and score, every block of a replay, not only the newest
    #[arg(long)]
    pub decide_every_block: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Relay")]
pub struct RelayOptions {
    /// Hold signed transactions, and send them on the advice. It runs in the gateway's process
    #[arg(long)]
    pub relay: bool,
    /// The most transactions that may be held, or sent and without a receipt
    #[arg(long, value_name = "N", default_value = "20000")]
    pub relay_max_held: NonZeroUsize,
    /// The same for one sender
    #[arg(long, value_name = "N", default_value = "1000")]
    pub relay_max_per_sender: NonZeroUsize,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Audits")]
pub struct AuditOptions {
    /// The pauses before asking again for source that was missing
    #[arg(long, value_name = "TIMES", value_delimiter = ',', value_parser = period, default_value = "5s,15s,40s,5m,1h,6h,1d,3d")]
    pub source_retries: Vec<Duration>,
    /// The most of a chain's jobs that are on the topic at once. Keep it above twice the workers
    #[arg(long, value_name = "JOBS", default_value = "12")]
    pub audit_window: NonZeroUsize,
    /// How many audits this process runs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    pub audit_workers: u8,
    /// The threads of one audit [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub audit_threads: Option<u16>,
    /// An audit's process is ended after this long. At four fifths of it, it reports what it has
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = period)]
    pub audit_timeout: Duration,
    /// An audit's process is ended when it and its compilers use more than this
    #[arg(long, value_name = "MB", default_value_t = 4096)]
    pub audit_memory_mb: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpOptions {
    /// Where to serve [default: 127.0.0.1:8650 for the gateway; without it, nowhere]
    #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
    pub listen: Option<SocketAddr>,
    /// Requests must carry this as `Authorization: Bearer`. Needed beyond loopback
    #[arg(long)]
    pub token: Option<String>,
    /// Host names under which the server may be called, besides localhost
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub allowed_hosts: Vec<String>,
    /// The most requests a second from one address [default: 100, and no limit for loopback]
    #[arg(long, value_name = "REQUESTS")]
    pub rate_limit: Option<NonZeroU32>,
    /// The most audits that users may have waiting
    #[arg(long, value_name = "AUDITS", default_value_t = 100)]
    pub max_queued_audits: u64,
}

/// Four days of Ethereum.
const HISTORY_BLOCKS: u64 = 28_800;

impl PipelineOptions {
    pub fn history_blocks(&self) -> u64 {
        self.listener.history_blocks.unwrap_or(if self.exit_when_done { 0 } else { HISTORY_BLOCKS })
    }

    pub fn runs(&self, stage: StageName) -> bool {
        self.stages.is_empty() || self.stages.contains(&stage)
    }

    pub fn runs_relay(&self) -> bool {
        self.relay.relay && self.runs(StageName::Gateway)
    }

    pub fn node(&self) -> Result<Node, NodeError> {
        let calls_per_day = self.listener.rpc_daily_budget.map(Into::into);
        Node::new(
            &self.rpc_url,
            NodeLimits { calls_per_second: self.listener.rpc_rate, calls_per_day },
        )
    }

    /// Where the HTTP server listens, if there is one.
    pub fn address(&self) -> Option<SocketAddr> {
        self.http.listen.or(self.runs(StageName::Gateway).then_some(DEFAULT_LISTEN))
    }
}

impl HttpOptions {
    pub fn access(&self) -> Access {
        Access {
            token: self.token.clone(),
            allowed_hosts: self.allowed_hosts.clone(),
            requests_per_second: self.rate_limit,
        }
    }
}

pub(super) fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|calls| (0.001..=1e6).contains(calls))
        .ok_or("it must be a number from 0.001 to 1000000")
}

fn period(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|cause| cause.to_string())?;
    let within = (Duration::from_millis(1)..=Duration::from_secs(366 * 86_400)).contains(&time);
    within.then_some(time).ok_or_else(|| "it must be from 1ms to a year".into())
}

fn gwei_as_wei(text: &str) -> Result<u64, &'static str> {
    let gwei = text.parse::<f64>().ok().filter(|gwei| (0.0..=1e6).contains(gwei));
    gwei.map(|gwei| (gwei * 1e9).round() as u64).ok_or("it must be a number from 0 to 1000000")
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "it must be an address and a port, such as 127.0.0.1:8650")
}
