//! The node of a command that downloads from one.

use gaswise_chain::{Node, NodeLimits};

#[derive(clap::Args)]
pub struct NodeOptions {
    /// The node, over HTTP or WebSocket. Further URLs serve when the first fails
    #[arg(long, value_name = "URL", required = true, value_delimiter = ',')]
    rpc_url: Vec<String>,
    /// The most calls a second to make to the node [default: no limit]
    #[arg(long, value_name = "CALLS", value_parser = clap::value_parser!(u32).range(1..))]
    rpc_rate: Option<u32>,
}

impl NodeOptions {
    pub fn node(&self) -> anyhow::Result<Node> {
        let calls_per_second = self.rpc_rate.map(f64::from);
        Ok(Node::new(&self.rpc_url, NodeLimits { calls_per_second, calls_per_day: None })?)
    }
}
