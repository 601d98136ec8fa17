//! The tip to advise.
//!
//! It starts from the node's suggestion. But nodes take that from recent blocks: anvil suggests the
//! lowest tip of the newest one, and geth a percentile of the lowest tips of the last 20 to 40. On
//! a quiet chain those are our own users' tips, so a suggestion that echoes a paid tip is doubled
//! only where many blocks show other senders.

use std::collections::VecDeque;

use gaswise_schemas::{Wei, block::Header};
use serde::{Deserialize, Serialize};

use crate::{
    Quote,
    quote::{IDLE_SHARE, newest},
};

/// The tip's multiple at the margin, where a refusal would miss the deadline.
pub(crate) const DEADLINE_FACTOR: u64 = 2;
/// Evidence is this many of the newest blocks that held tips, out of so many.
const EVIDENCE: (usize, usize) = (10, 20);
/// Those who follow the advice pay two tips between them, or three as it changes. A block with
/// this many different ones holds other senders' too.
const CROWD_TIPS: usize = 4;
/// An echo of more than this many times the typical tip is an outlier.
const OUTLIER_FACTOR: u64 = 4;
/// So is one above this, with little to compare it to: on the development chain, whose pool takes
/// any tip, and on others, where it is twice the most that a pool is expected to ask.
const LARGEST_UNSUPPORTED_WEI: (u64, u64) = (50_000_000_000, 200_000_000_000);
/// A median tip that holds through this many busy blocks in a row is the chain's own.
const STEADY_BLOCKS: u32 = 100;
/// The chain of anvil and Hardhat, and what they suggest after an empty block.
const DEVELOPMENT: (u64, u64) = (31_337, 1_000_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub usual_wei: u64,
    /// Once only the margin is left.
    pub deadline_wei: u64,
}

/// What the node has suggested, and what recent blocks paid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tips {
    newest_block: u64,
    /// Oldest first. Blocks without a tip do not count, however many there are.
    paid: VecDeque<Paid>,
    suggested_wei: Option<u64>,
    /// The blocks that the suggestion may come from have all been seen.
    is_checked: bool,
    /// The newest suggestion that echoed no paid tip, or else the first steady tip.
    independent_wei: Option<u64>,
    /// The newest block's median tip, and how many busy blocks in a row have had it.
    steady: (u64, u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Paid {
    block: u64,
    is_full: bool,
    /// Rising percentiles, without the zeros of system transactions. Never empty.
    tips_wei: Vec<u64>,
}

impl Paid {
    fn spans(&self, tip_wei: u64) -> bool {
        (self.tips_wei[0]..=self.tips_wei[self.tips_wei.len() - 1]).contains(&tip_wei)
    }

    fn is_crowded(&self) -> bool {
        self.tips_wei.chunk_by(PartialEq::eq).count() >= CROWD_TIPS
    }
}

impl Tips {
    /// How many blocks with tips a node's suggestion may come from.
    pub const BLOCKS: usize = 40;

    /// Takes in the newest header, in place of any at or above its height.
    pub fn observe(&mut self, header: &Header) {
        let narrow = |tip: &Wei| u64::try_from(tip.0).unwrap_or(u64::MAX);
        self.roll_back(header.number.saturating_sub(1));
        self.newest_block = header.number;
        let given = match &header.paid_tips_wei[..] {
            [] => header.tip_wei.as_slice(),
            percentiles => percentiles,
        };
        let mut tips_wei: Vec<u64> = given.iter().map(narrow).filter(|tip| *tip > 0).collect();
        tips_wei.sort_unstable();
        self.observe_steady(header, &tips_wei);
        if !tips_wei.is_empty() {
            let is_full = Quote::after(header).is_some_and(|quote| quote.parent_was_full());
            self.paid.push_back(Paid { block: header.number, is_full, tips_wei });
            self.paid.drain(..self.paid.len().saturating_sub(Self::BLOCKS));
        }
        let suggested = header.suggested_tip_wei.as_ref().map(narrow);
        self.suggested_wei = suggested.or(self.suggested_wei);
        self.is_checked = suggested.is_some() && header.number >= header.head;
        self.independent_wei =
            suggested.filter(|tip| !self.may_echo(*tip)).or(self.independent_wei);
    }

    /// Only the first steady tip counts: a later one may be our surcharge on it.
    fn observe_steady(&mut self, header: &Header, tips_wei: &[u64]) {
        self.steady = match median(tips_wei).filter(|_| header.gas_used_ratio > IDLE_SHARE) {
            Some(tip) if tip == self.steady.0 => (tip, self.steady.1.saturating_add(1)),
            Some(tip) => (tip, 1),
            None => (0, 0),
        };
        if self.steady.1 >= STEADY_BLOCKS {
            self.independent_wei.get_or_insert(self.steady.0);
        }
    }

    /// Forgets the blocks above `block`.
    pub fn roll_back(&mut self, block: u64) {
        self.paid.truncate(self.paid.partition_point(|paid| paid.block <= block));
        self.is_checked = false;
    }

    /// `configured_wei` is used if the node suggests nothing.
    pub fn advise(&self, chain_id: u64, configured_wei: u64) -> Tip {
        let paid = Vec::from_iter(&self.paid);
        let recent = newest(&paid, EVIDENCE.1);
        let typical = evidence(recent.iter().filter_map(|paid| median(&paid.tips_wei)));
        let crowded = recent.iter().filter(|paid| paid.is_crowded());
        let crowd = evidence(crowded.filter_map(|paid| median(&paid.tips_wei)));
        let (suggested, independent) = match self.suggested_wei {
            Some(tip) => (tip, self.independent_wei),
            None => (typical.unwrap_or(configured_wei), Some(configured_wei)),
        };
        let (assumed, largest) = match chain_id == DEVELOPMENT.0 {
            true => (independent.or(Some(DEVELOPMENT.1)), LARGEST_UNSUPPORTED_WEI.0),
            false => (independent, LARGEST_UNSUPPORTED_WEI.1),
        };
        let is_ours = |usual: &u64| [*usual, doubled(*usual).deadline_wei].contains(&suggested);

        let tip = if !self.may_echo(suggested) {
            doubled(suggested)
        } else if let Some(crowd) = crowd {
            doubled(suggested.min(crowd))
        } else if let Some(usual) = assumed.filter(is_ours) {
            doubled(usual)
        } else if let Some(typical) = typical {
            undoubled(if suggested / OUTLIER_FACTOR > typical { typical } else { suggested })
        } else if let Some(usual) = independent {
            doubled(usual)
        } else if suggested > largest && self.may_be_the_newest(suggested) {
            // The pool may need as much as the least that earlier blocks paid.
            let guess = doubled(assumed.unwrap_or(configured_wei));
            let least = paid.iter().map(|paid| paid.tips_wei[0]).min();
            least
                .filter(|tip| *tip > guess.deadline_wei && *tip <= largest)
                .map_or(guess, undoubled)
        } else {
            undoubled(suggested)
        };

        // Where blocks have room, others' higher tips are no reason to pay more.
        let is_recent =
            |paid: &Paid| self.newest_block.saturating_sub(paid.block) < EVIDENCE.1 as u64;
        let full = recent.iter().filter(|paid| paid.is_full && is_recent(paid));
        let needed = full.map(|paid| paid.tips_wei[paid.tips_wei.len() / 4]);
        match evidence(needed.filter(|needed| *needed > tip.deadline_wei)) {
            Some(needed) if crowd.is_some() => doubled(needed),
            Some(needed) => undoubled(needed),
            None => tip,
        }
    }

    fn may_echo(&self, suggested_wei: u64) -> bool {
        !self.is_checked || self.paid.iter().any(|paid| paid.spans(suggested_wei))
    }

    fn may_be_the_newest(&self, suggested_wei: u64) -> bool {
        let is_it = |paid: &Paid| paid.block == self.newest_block && paid.spans(suggested_wei);
        !self.is_checked || self.paid.back().is_some_and(is_it)
    }
}

/// The median of blocks' tips, if they are many.
fn evidence(tips_wei: impl Iterator<Item = u64>) -> Option<u64> {
    let mut tips_wei = Vec::from_iter(tips_wei);
    tips_wei.sort_unstable();
    median(&tips_wei).filter(|_| tips_wei.len() >= EVIDENCE.0)
}

fn median(sorted: &[u64]) -> Option<u64> {
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}

fn doubled(usual_wei: u64) -> Tip {
    Tip { usual_wei, deadline_wei: usual_wei.saturating_mul(DEADLINE_FACTOR) }
}

/// For a tip that may hold our surcharge already, and that blocks have been seen to take.
fn undoubled(usual_wei: u64) -> Tip {
    Tip { usual_wei, deadline_wei: usual_wei }
}

/// The most that a submission at the margin pays beyond the usual tip. Every live saving is net of it.
pub(crate) fn surcharge_gwei(tip_gwei: f64) -> f64 {
    (DEADLINE_FACTOR - 1) as f64 * tip_gwei
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const GWEI: u64 = 1_000_000_000;

    fn header(number: usize, tips: &[u64], suggested: Option<u64>) -> Header {
        let wei = |tip: &u64| Wei((*tip).into());
        Header {
            number: number as u64,
            head: number as u64,
            gas_used_ratio: 0.3,
            paid_tips_wei: tips.iter().map(wei).collect(),
            suggested_tip_wei: suggested.as_ref().map(wei),
            ..Header::default()
        }
    }

    /// As `advise --rpc-url` sees a chain: only the newest block has a suggestion.
    fn one_off(blocks: &[Vec<u64>], suggested: u64, gas_used_ratio: f64) -> Tip {
        let mut tips = Tips::default();
        for (index, paid) in blocks.iter().enumerate() {
            let suggested = (index + 1 == blocks.len()).then_some(suggested);
            tips.observe(&Header { gas_used_ratio, ..header(index + 1, paid, suggested) });
        }
        tips.advise(1, 3 * GWEI / 2)
    }

    /// What a node suggests, given its blocks and its last suggestion.
    fn suggestion(like_geth: bool, blocks: &[Vec<u64>], last: u64) -> u64 {
        if !like_geth {
            return blocks[blocks.len() - 1].first().map_or(GWEI, |tip| GWEI.max(*tip));
        }
        let lowest = |tips: &Vec<u64>| {
            if tips.is_empty() { vec![last] } else { tips[..tips.len().min(3)].into() }
        };
        let mut sample = Vec::from_iter(newest(blocks, 20).iter().flat_map(lowest));
        sample.sort_unstable();
        sample[(sample.len() - 1) * 60 / 100]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn followers_never_raise_the_tip_however_many_they_are(
            like_geth: bool,
            remembers: bool,
            gas_used_ratio in prop::sample::select(vec![0.01, 1.0]),
            urgency in prop::collection::vec(prop::collection::vec(prop::bool::weighted(0.8), 0..5), 150),
        ) {
            let (mut blocks, mut tips, mut suggested) = (vec![Vec::new()], Tips::default(), GWEI);
            for senders in urgency {
                suggested = suggestion(like_geth, &blocks, suggested);
                let newest = header(blocks.len(), &blocks[blocks.len() - 1], Some(suggested));
                tips.observe(&Header { gas_used_ratio, ..newest });
                let tip = if remembers { tips.advise(1, 0) } else { one_off(&blocks, suggested, gas_used_ratio) };
                prop_assert!(tip.usual_wei >= GWEI && tip.deadline_wei <= 2 * GWEI, "{:?}", tip);
                prop_assert!(!remembers || tip == doubled(GWEI), "{:?}", tip);
                let pay = |urgent: &bool| if *urgent { tip.deadline_wei } else { tip.usual_wei };
                let mut paid = Vec::from_iter(senders.iter().map(pay));
                paid.sort_unstable();
                blocks.push(paid);
            }
        }
    }

    #[test]
    fn without_evidence_it_is_the_suggestion_doubled_at_the_deadline() {
        for paid in [vec![], vec![0, 0, 0], vec![50 * GWEI], vec![GWEI]] {
            assert_eq!(one_off(&vec![paid; 30], 25 * GWEI, 0.3), doubled(25 * GWEI));
        }
        assert_eq!(Tips::default().advise(1, 7), doubled(7));
    }

    #[test]
    fn one_huge_tip_is_not_advised_even_if_the_node_suggests_it() {
        let after = |others: Vec<u64>| {
            one_off(&[vec![others; 19], vec![vec![5000 * GWEI]]].concat(), 5000 * GWEI, 0.3)
                .usual_wei
        };
        assert_eq!((after(vec![]), after(vec![3 * GWEI])), (3 * GWEI / 2, 3 * GWEI));
    }

    #[test]
    fn a_pool_that_needs_high_tips_never_gets_less_than_it_has_been_seen_to_take() {
        let after = |tips: &[u64]| {
            let blocks = Vec::from_iter(tips.iter().map(|gwei| vec![gwei * GWEI]));
            one_off(&blocks, tips[tips.len() - 1] * GWEI, 0.01)
        };
        assert_eq!(after(&[25, 50, 25, 5000]), undoubled(25 * GWEI));
        assert_eq!(after(&[60]), undoubled(60 * GWEI), "a pool of 30, and a send at the deadline");
        assert_eq!(after(&[100, 100]), undoubled(100 * GWEI));
    }

    #[test]
    fn where_everyone_pays_the_suggestion_it_is_doubled_once() {
        let steady = vec![vec![25 * GWEI; 5]; 150];
        assert_eq!(one_off(&steady, 25 * GWEI, 0.5), doubled(25 * GWEI));
        assert_eq!(one_off(&steady, 25 * GWEI, 0.001), undoubled(25 * GWEI), "a lone sender");
        let then_ours = [steady, vec![vec![50 * GWEI; 5]; 500]].concat();
        assert_eq!(one_off(&then_ours, 50 * GWEI, 0.5), doubled(25 * GWEI));
    }

    #[test]
    fn a_crowd_lowers_the_tip_and_raises_it_only_in_full_blocks() {
        let crowd = vec![vec![10, 40, 50, 60, 9000]; 20];
        assert_eq!(one_off(&crowd, 500, 0.5), doubled(50));
        assert_eq!(one_off(&crowd, 10, 0.5), doubled(10));
        assert_eq!(one_off(&crowd, 10, 1.0), doubled(40));
        assert_eq!(one_off(&crowd[..9], 5, 1.0), doubled(5));
    }
}
