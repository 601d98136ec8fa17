//! `gaswise advise` and `gaswise wait`.

use std::io::Write;

use clap::ValueEnum;
use gaswise_advice_client::{AdviceError, Gateway, RankFromNode, Source};
use gaswise_schemas::{
    Wei,
    advice::{Action, Advice, Reason},
};
use gaswise_timing::Question;

use crate::Exit;

/// Where `gaswise run` listens unless told otherwise.
const LOCAL_SERVER: &str = "http://127.0.0.1:8650";

#[derive(clap::Args)]
pub struct Args {
    /// By when the transaction must be included, up to 24h
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    deadline: String,
    /// How much of the deadline has passed
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    waited: String,
    /// Wait about 10%, 27% or 43% of the deadline on average
    #[arg(long, default_value = "medium", value_parser = ["low", "medium", "high"], ignore_case = true)]
    patience: String,
    /// A running `gaswise run` to ask [default: http://127.0.0.1:8650, without --rpc-url]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The server's token
    #[arg(long)]
    token: Option<String>,
    /// Without --server: a node whose fee history the rank rule reads. A second is a spare
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    rpc_url: Vec<String>,
    /// Needed when the server serves several chains
    #[arg(long, value_name = "N")]
    chain_id: Option<u64>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn advise(self) -> anyhow::Result<Exit> {
        self.run(|source, question| gaswise_advice_client::advise(source, &question))
    }

    pub fn wait(self) -> anyhow::Result<Exit> {
        self.run(gaswise_advice_client::wait)
    }

    fn run(self, ask: fn(Source, Question) -> Result<Advice, AdviceError>) -> anyhow::Result<Exit> {
        let question =
            Question::parse(Some(&self.deadline), Some(&self.waited), Some(&self.patience))?;
        let is_default = self.server.is_none() && self.rpc_url.is_empty();
        let source = if self.server.is_some() || is_default {
            let url = self.server.as_deref().unwrap_or(LOCAL_SERVER);
            Source::Gateway(Gateway::new(url, self.token, self.chain_id)?)
        } else {
            Source::Node(RankFromNode::new(&self.rpc_url, self.chain_id)?)
        };
        let advice = match ask(source, question) {
            Err(error @ AdviceError::Unreachable(_)) if is_default => {
                anyhow::bail!(
                    "{error}\nStart `gaswise run`, or give --server URL or --rpc-url URL."
                )
            }
            other => other?,
        };
        let text = match self.format {
            Format::Text => describe(&advice),
            Format::Json => serde_json::to_string_pretty(&advice)?,
        };
        writeln!(std::io::stdout(), "{text}")?;
        Ok(Exit::Success)
    }
}

pub(super) fn describe(advice: &Advice) -> String {
    let Advice { action, policy, chain_id, block, .. } = advice;
    let why = match (advice.reason, action) {
        (Reason::Policy, Action::Submit) => {
            format!("by the {policy} policy, waiting longer does not pay")
        }
        (Reason::Policy, Action::Wait) => {
            format!("by the {policy} policy, a better block is likely")
        }
        (Reason::Deadline, _) => "the deadline is near".into(),
        (Reason::FlatFee, _) => "the base fee moves too little for waiting to pay".into(),
        (Reason::Stale, _) => "no new block has been seen".into(),
    };
    let gwei = |wei: Wei| {
        let digits = format!("{}.{:09}", wei.0 / 1_000_000_000, wei.0 % 1_000_000_000);
        format!("{} gwei", digits.trim_end_matches('0').trim_end_matches('.'))
    };
    let policies: Vec<String> = advice
        .policies
        .iter()
        .map(|(policy, advice)| format!("{policy}: {}", advice.action))
        .collect();
    let stale = if advice.stale { " (stale)" } else { "" };
    let mut lines = vec![
        format!("{action}: {why}"),
        format!("  newest block   {block} on chain {chain_id}{stale}"),
        format!("  next base fee  {}", gwei(advice.base_fee_wei)),
        format!("  max fee        {}", gwei(advice.max_fee_per_gas_wei)),
        format!("  tip            {}", gwei(advice.max_priority_fee_per_gas_wei)),
        format!("  policies       {}", policies.join(", ")),
    ];
    if *action == Action::Wait {
        lines.push(format!(
            "  wait           about {} s, and {:.0} s at most",
            advice.expected_wait_s,
            advice.wait_at_most_s.floor()
        ));
    }
    if advice.expected_saving_pct != 0.0 {
        lines.push(format!(
            "  saving         {:.1}% on average; some requests pay more than at once",
            advice.expected_saving_pct
        ));
    }
    lines.join("\n")
}
