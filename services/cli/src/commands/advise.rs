//! `gaswise advise` and `gaswise wait`.

use std::io::Write;

use clap::ValueEnum;
use gaswise_advice_client::{AdviceError, FromNode, Gateway, Source};
use gaswise_bus::now_ms;
use gaswise_schemas::{
    Wei,
    advice::{Action, Advice, Reason},
};
use gaswise_timing::{Question, QuestionText};

use crate::Exit;

/// Where `gaswise run` listens unless told otherwise.
pub(super) const LOCAL_SERVER: &str = "http://127.0.0.1:8650";
/// A shell runs `cast send $(…)` even if the inner command fails, and with no flags cast would send
/// at fees of its own. This one it refuses.
const DO_NOT_SEND: &str = "--gaswise-says-do-not-send";

#[derive(clap::Args)]
pub struct Args {
    /// By when the transaction must be included, within 24h: a duration, or an RFC 3339 time
    #[arg(long, default_value = "10m", value_name = "DURATION|TIME")]
    deadline: String,
    /// How much of the deadline has passed
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    waited: String,
    /// Wait about 10%, 27% or 43% of the deadline on average
    #[arg(long, default_value = "medium", value_parser = ["low", "medium", "high"], ignore_case = true)]
    patience: String,
    /// A ceiling on the max fee. While the fee is above it, the advice is to wait
    #[arg(long, value_name = "GWEI")]
    max_fee_gwei: Option<String>,
    /// A running `gaswise run` to ask [default: http://127.0.0.1:8650, without --rpc-url]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The server's token
    #[arg(long)]
    token: Option<String>,
    /// A node to advise from; with --server, while that fails or is stale. A second is a spare
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    rpc_url: Vec<String>,
    /// Needed when the server serves several chains
    #[arg(long, value_name = "N")]
    chain_id: Option<u64>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// The fees, as flags for `cast send`
    Cast,
}

type Ask = fn(Source, Question) -> Result<Advice, AdviceError>;

impl Args {
    pub fn advise(self) -> anyhow::Result<Exit> {
        // Waiting is an answer like any other, except that it has no fees to send with.
        let must_send = self.format == Format::Cast;
        self.run(|source, question| gaswise_advice_client::advise(source, &question), must_send)
    }

    pub fn wait(self) -> anyhow::Result<Exit> {
        self.run(gaswise_advice_client::wait, true)
    }

    fn run(self, ask: Ask, must_send: bool) -> anyhow::Result<Exit> {
        let (format, mut out) = (self.format, std::io::stdout());
        let advice = self.advice(ask);
        let can_send = advice.as_ref().is_ok_and(|advice| advice.reason != Reason::Ceiling);
        if format == Format::Cast && !can_send {
            writeln!(out, "{DO_NOT_SEND}")?;
        }
        let advice = advice?;
        let (max_fee, tip) = (advice.max_fee_per_gas_wei, advice.max_priority_fee_per_gas_wei);
        match format {
            Format::Text => writeln!(out, "{}", describe(&advice))?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&advice)?)?,
            Format::Cast if can_send => {
                writeln!(out, "--gas-price {max_fee} --priority-gas-price {tip}")?
            }
            Format::Cast => {}
        }
        if must_send && !can_send {
            let (base_fee, ceiling) = (gwei(advice.base_fee_wei), gwei(max_fee));
            eprintln!(
                "do not send: with the tip, a base fee of {base_fee} is above the ceiling of {ceiling}"
            );
            return Ok(Exit::CheckFailed);
        }
        Ok(Exit::Success)
    }

    fn advice(self, ask: Ask) -> anyhow::Result<Advice> {
        let text = QuestionText {
            deadline: Some(&self.deadline),
            waited: Some(&self.waited),
            patience: Some(&self.patience),
            max_fee_gwei: self.max_fee_gwei.as_deref(),
        };
        let question = Question::parse(text, now_ms())?;
        let is_default = self.server.is_none() && self.rpc_url.is_empty();
        let node = (!self.rpc_url.is_empty()).then(|| FromNode::new(&self.rpc_url, self.chain_id));
        let source = match (self.server.as_deref(), node.transpose()?) {
            (None, Some(node)) => Source::Node(node),
            (url, node) => {
                let url = url.unwrap_or(LOCAL_SERVER);
                Source::Gateway(Gateway::new(url, self.token, self.chain_id)?.into(), node)
            }
        };
        match ask(source, question) {
            Err(error @ AdviceError::Unreachable(_)) if is_default => {
                anyhow::bail!(
                    "{error}\nStart `gaswise run`, or give --server URL or --rpc-url URL."
                )
            }
            other => Ok(other?),
        }
    }
}

fn gwei(wei: Wei) -> String {
    let digits = format!("{}.{:09}", wei.0 / 1_000_000_000, wei.0 % 1_000_000_000);
    format!("{} gwei", digits.trim_end_matches('0').trim_end_matches('.'))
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
        (Reason::Ceiling, _) if advice.late => {
            "the deadline has passed, and the fee is above the ceiling".into()
        }
        (Reason::Ceiling, _) => "the fee is above the ceiling".into(),
        (Reason::Deadline, _) if advice.late => "the deadline has passed".into(),
        (Reason::Deadline, _) => "the deadline is near".into(),
        (Reason::FlatFee, _) => "the base fee moves too little for waiting to pay".into(),
        (Reason::Stale, _) => "no new block has been seen".into(),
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
    if *action == Action::Wait && advice.reason != Reason::Ceiling {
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
