//! Where a pipeline's blocks come from, and which chain they are of.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{bail, ensure};
use gaswise_bus::{Context, Positions, StageError};
use gaswise_chain::Node;
use gaswise_schemas::{
    Topic,
    block::{BlockEvent, BlockRow},
};

use super::{PipelineOptions, StageName};

pub enum Source {
    Node(Node),
    File {
        rows: Vec<BlockRow>,
        chain_id: u64,
    },
    /// Another process's listener.
    Topic,
}

impl Source {
    /// Reads the whole file first, so that a bad one publishes nothing.
    pub fn open(options: &PipelineOptions) -> anyhow::Result<Self> {
        let listens = options.runs(StageName::Listener);
        match (&options.replay, options.rpc_url.is_empty()) {
            (Some(_), false) => {
                bail!("give either --rpc-url (or GASWISE_RPC_URL) or --replay, not both")
            }
            _ if !listens => Ok(Self::Topic),
            (None, true) => bail!(
                "the listener needs --rpc-url URL or --replay FILE; there is no default node. To look around first, try `gaswise demo`"
            ),
            (None, false) => Ok(Self::Node(options.node()?)),
            (Some(path), true) => {
                let file = gaswise_blockfile::read(path)?;
                file.notes().iter().for_each(|note| tracing::warn!("{note}"));
                if let (Some(own), Some(given)) = (file.chain_id, options.chain_id) {
                    ensure!(
                        own == given,
                        "{} holds blocks of chain {own}, not of --chain-id {given}",
                        path.display()
                    );
                }
                Ok(Self::File {
                    chain_id: options.chain_id.or(file.chain_id).unwrap_or(1),
                    rows: file.rows,
                })
            }
        }
    }

    /// Waits for the node, or for the topic's first block, if only they can tell.
    pub fn chain_id(&self, given: Option<u64>, context: &Context) -> Result<u64, StageError> {
        match (self, given) {
            (Self::File { chain_id, .. }, _) => Ok(*chain_id),
            (Self::Topic, Some(given)) => Ok(given),
            (Self::Topic, None) => chain_on_topic(context),
            (Self::Node(node), _) => {
                let ask =
                    || node.chain_id().map_err(|cause| StageError::Transient(cause.to_string()));
                match (context.health.persist("node", &context.shutdown, ask)?, given) {
                    (own, Some(given)) if own != given => Err(StageError::Fatal(format!(
                        "the node is on chain {own}, not on --chain-id {given}"
                    ))),
                    (own, _) => Ok(own),
                }
            }
        }
    }
}

fn chain_on_topic(context: &Context) -> Result<u64, StageError> {
    let mut follower =
        context.on_bus(|bus| Ok(bus.follow(&[Topic::Blocks], &Positions::default())?))?;
    tracing::info!("there is no --chain-id, so the first blocks on the topic decide it");
    loop {
        let batch = context.on_bus(|_| Ok(follower.poll(Duration::from_millis(200))?))?;
        let chains: BTreeSet<u64> = batch
            .iter()
            .filter_map(|record| Some(record.decode::<BlockEvent>().ok()?.chain_id()))
            .collect();
        match (chains.first(), chains.len()) {
            (None, _) => {}
            (Some(only), 1) => return Ok(*only),
            _ => {
                return Err(StageError::Fatal(format!(
                    "the blocks topic has several chains, {chains:?}; give --chain-id"
                )));
            }
        }
    }
}
