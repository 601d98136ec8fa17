//! The planner's prompts: the same facts, under three wordings of the task.

use gaswise_llm::{Message, json_in};
use gaswise_timing::backtest::Situation;
use serde::Deserialize;
use serde_json::{Value, json};

/// How many of the latest fees are shown.
const RECENT_FEES: usize = 20;
/// The blocks ahead at which an analog's path is shown.
const HORIZONS: [usize; 3] = [5, 20, 50];

pub(crate) struct Wording {
    pub name: &'static str,
    task: &'static str,
}

pub(crate) const WORDINGS: [Wording; 3] = [
    Wording {
        name: "neutral",
        task: "You time a transaction under EIP-1559. It pays the base fee of the block that it is \
               submitted to, plus a fixed tip, and is submitted for you when no blocks are left. \
               Decide whether to submit now or to wait, so that it pays as little as it can.",
    },
    Wording {
        name: "saving",
        task: "You hunt for cheap gas on behalf of a wallet. Base fees rise and fall from block to \
               block, and the transaction must go out before the blocks left run out. Is a better \
               price likely to come in time? If so, wait. If this is as good as it will get, submit.",
    },
    Wording {
        name: "risk",
        task: "A user's transaction is pending, and its deadline forces it out at whatever the base \
               fee is then. Holding it back risks a higher fee, and sending it gives up a lower \
               one. Weigh the two risks, and choose submit or wait.",
    },
];

impl Wording {
    /// Neither a block number nor a date is shown, since a model may remember that day's fees.
    pub fn messages(
        &self,
        situation: &Situation,
        block_time_s: f64,
        retrieval: bool,
    ) -> [Message; 2] {
        let recent = &situation.recent_base_fees_gwei;
        let recent = recent[recent.len().saturating_sub(RECENT_FEES)..].iter();
        let mut facts = json!({
            "base_fee_gwei": short(situation.base_fee_gwei),
            "base_fee_when_requested_gwei": short(situation.arrival_base_fee_gwei),
            "blocks_left": situation.blocks_left,
            "recent_base_fees_gwei_oldest_first": recent.copied().map(short).collect::<Vec<_>>(),
            "seconds_a_block": short(block_time_s),
            "share_of_past_fees_at_or_below_this": short(situation.rank.into()),
            "tip_gwei": short(situation.tip_gwei),
        });
        let mut system = self.task.to_owned();
        if retrieval {
            let analogs = situation.analogs.iter().map(|analog| {
                let changes =
                    HORIZONS.iter().filter_map(|ahead| analog.followed_pct.get(ahead - 1));
                json!({
                    "best_saving_pct": tenths(analog.best_saving_pct),
                    "fee_change_pct": changes.copied().map(tenths).collect::<Vec<_>>(),
                })
            });
            facts["similar_past_moments"] = analogs.collect();
            system += &format!(
                " For each of the most similar past moments you are given the most that waiting \
                 would have saved, and the fee's change after {HORIZONS:?} blocks."
            );
        }
        system += r#" Answer with JSON alone: {"action": "submit"} or {"action": "wait"}."#;
        [Message::System(system), Message::User(facts.to_string())]
    }
}

/// Four significant digits, since fees span nine orders of magnitude between chains.
fn short(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn tenths(value: f32) -> f64 {
    (f64::from(value) * 10.0).round() / 10.0
}

pub(crate) fn schema() -> Value {
    json!({
        "type": "object",
        "properties": {"action": {"type": "string", "enum": ["submit", "wait"]}},
        "required": ["action"],
        "additionalProperties": false,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Submit,
    Wait,
}

impl Action {
    /// The JSON that was asked for, or the bare word.
    pub fn read(answer: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Answer {
            action: String,
        }
        let word = json_in(answer).map_or_else(|_| answer.to_owned(), |Answer { action }| action);
        match word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().as_str() {
            "submit" => Some(Self::Submit),
            "wait" => Some(Self::Wait),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_answer_is_read() {
        assert_eq!(Action::read("```json\n{\"action\": \"WAIT\"}\n```"), Some(Action::Wait));
        assert_eq!(Action::read("**Submit.**"), Some(Action::Submit));
        for unclear in ["", "do not wait", "{\"action\": \"hold\"}", "{\"wait\": false}"] {
            assert_eq!(Action::read(unclear), None, "{unclear}");
        }
    }
}
