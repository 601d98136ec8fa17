//! Requests that were signed on arrival, with a max fee that nobody can raise afterwards.

use crate::{
    Quote,
    market::{Market, cheaper},
};

/// For each arrival, what a cap of some multiple of its base fee does to it.
pub(crate) struct Caps(pub Vec<Cap>);

#[derive(Clone, Copy)]
pub(crate) struct Cap {
    /// The most that it pays, with the tip, in gwei.
    pub price: f64,
    /// It is sent by this block: the next one's fee could be above the cap.
    pub send_by: u32,
    /// Where it lands if full blocks refuse it until the fee has passed the cap. One whose fee
    /// never comes back is taken to pay its cap in the last block.
    pub lands_if_outrun: u32,
}

impl Caps {
    /// The fee rises by at most the share `max_rise` in a block, and no request waits beyond `horizon`.
    pub fn new(
        quotes: &[Quote],
        market: &Market,
        tip_gwei: f64,
        multiple: f64,
        max_rise: f64,
        horizon: usize,
    ) -> Self {
        let last = quotes.len() - 1;
        let negated = Vec::from_iter(quotes.iter().map(|quote| -quote.fee()));
        let next_higher = cheaper(&negated, (0..=last).rev());
        let next_cheaper = cheaper(&market.price, (0..=last).rev());
        let cap = |arrival: usize| {
            let most = multiple * quotes[arrival].fee();
            let price = most + tip_gwei;
            let end = market.landing[last.min(arrival + horizon)] as usize;
            let mut send_by = arrival;
            while send_by < end && quotes[send_by].fee() * (1.0 + max_rise) <= most {
                send_by = end.min(next_higher[send_by] as usize);
            }
            let mut block = send_by;
            while block < last && market.price[block] > price {
                block = last.min(next_cheaper[block] as usize);
            }
            Cap { price, send_by: send_by as u32, lands_if_outrun: market.landing[block] }
        };
        Self((0..=last).map(cap).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Inclusion, synthetic};

    #[test]
    fn a_capped_request_pays_what_walking_the_blocks_finds() {
        let quotes = Quote::of_rows(&synthetic::reverting(3000, 1));
        let is_full = |block: usize| quotes[block + 1].parent_was_full();
        let mut market = Market::new(&quotes, 0.0, Inclusion::FullBlocksRefuse);
        market.caps = Some(Caps::new(&quotes, &market, 0.0, 1.2, 0.125, 50));
        let mut outrun = 0;
        for (arrival, wait) in (0..2000).zip([0, 3, 50].into_iter().cycle()) {
            let cap = 1.2 * quotes[arrival].fee();
            let is_due =
                |block: &usize| *block == arrival + wait || quotes[*block].fee() * 1.125 > cap;
            let sent = (arrival..).find(is_due).unwrap();
            let landed = (sent..2999).find(|block| !is_full(*block) && quotes[*block].fee() <= cap);
            let Some(landed) = landed else { continue };
            let tally = market.tally([(arrival, arrival + wait)].into_iter());
            assert_eq!(
                (tally.blocks_to_land, tally.paid),
                ((landed - arrival) as u64, quotes[landed].fee())
            );
            outrun += tally.outrun;
        }
        assert!(outrun > 0);
    }
}
