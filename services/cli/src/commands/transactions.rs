//! `gaswise transactions`: the relay's ledger.

use alloy_primitives::{Address, B256, utils::format_ether};
use comfy_table::{CellAlignment, Table, presets::NOTHING};
use gaswise_gateway_client::GatewayClient;
use gaswise_render::printable;
use gaswise_schemas::{
    SignedWei, Wei,
    transaction::{LedgerTotals, TransactionQuery, TransactionState, TransactionStatus},
};

use super::advise::LOCAL_SERVER;
use crate::{
    Exit,
    auditing::{TextOrJson, json, print},
};

const PAGE: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// One transaction to show [default: the newest, and the totals of all]
    hash: Option<B256>,
    /// Only this sender's
    #[arg(long, value_name = "ADDRESS")]
    from: Option<Address>,
    /// Only those that are held, sent, included, replaced, cancelled or failed
    #[arg(long, value_parser = state)]
    state: Option<TransactionState>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// A `gaswise run --relay` to ask
    #[arg(long, value_name = "URL", default_value = LOCAL_SERVER)]
    server: String,
    /// The server's token
    #[arg(long)]
    token: Option<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Exit> {
        let client = GatewayClient::new(&self.server, self.token)?;
        if let Some(hash) = self.hash {
            let status = client.transaction(hash)?;
            print(&match self.format {
                TextOrJson::Json => json(&status)?,
                TextOrJson::Text => table(&[status]),
            })?;
            return Ok(Exit::Success);
        }
        let wanted = self.limit as usize;
        let ask = |cursor, listed: usize| {
            let limit = Some(PAGE.min(wanted - listed));
            client.transactions(&TransactionQuery {
                from: self.from,
                state: self.state,
                limit,
                cursor,
            })
        };
        let mut page = ask(None, 0)?;
        while page.next.is_some() && page.transactions.len() < wanted {
            let more = ask(page.next, page.transactions.len())?;
            page.transactions.extend(more.transactions);
            page.next = more.next;
        }
        print(&match self.format {
            TextOrJson::Json => json(&page)?,
            TextOrJson::Text if page.transactions.is_empty() => summary(&page.totals),
            TextOrJson::Text => table(&page.transactions) + "\n" + &summary(&page.totals),
        })?;
        Ok(Exit::Success)
    }
}

fn state(text: &str) -> Result<TransactionState, &'static str> {
    let named = TransactionState::ALL.into_iter().find(|state| state.name() == text);
    named.ok_or("it must be held, sent, included, replaced, cancelled or failed")
}

fn table(transactions: &[TransactionStatus]) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING);
    table.set_header([
        "Hash",
        "From",
        "Nonce",
        "State",
        "Waited",
        "Paid, ETH",
        "Saved, ETH",
        "Reason",
    ]);
    for status in transactions {
        let marks =
            [(status.reverted, "reverted"), (status.late, "late"), (status.stranded, "stranded")];
        let marks = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark));
        let from = format!("{:#x}", status.from);
        table.add_row([
            status.hash.to_string(),
            format!("{}…", &from[..8]),
            status.nonce.to_string(),
            Vec::from_iter([status.state.name()].into_iter().chain(marks)).join(", "),
            format!("{} s", status.waited_s),
            status.paid_wei.map(ether).unwrap_or_default(),
            status.saved_wei.map(signed_ether).unwrap_or_default(),
            printable(&status.reason),
        ]);
    }
    for column in table.column_iter_mut().skip(4).take(3) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt() + "\n"
}

fn summary(totals: &LedgerTotals) -> String {
    let counts = TransactionState::ALL.map(|state| format!("{} {state}", totals.count(state)));
    let LedgerTotals { included, late, overdue, stranded, paid_more, .. } = totals;
    let mut text =
        format!("In all: {}. {overdue} overdue, {stranded} stranded.\n", counts.join(", "));
    if let Some(mean_wait_s) = totals.waited_s.checked_div(*included) {
        let (paid, net) = (totals.paid_wei, totals.saved_wei.0);
        let (verb, sum) = (if net < 0 { "lost" } else { "saved" }, Wei(net.unsigned_abs()));
        let share_pct = 100.0 * sum.0 as f64 / (paid.0 as f64 + net as f64).max(1.0);
        text += &format!(
            "Paid {} ETH, and {verb} {} ETH ({share_pct:.2}%) against sending at once: gains of {}, and losses of {} on {paid_more}.\n\
             The mean wait was {mean_wait_s} s, and {late} landed late.\n",
            ether(paid),
            ether(sum),
            ether(totals.gained_wei),
            ether(totals.lost_wei),
        );
    }
    text
}

/// To the gwei, unless that would show nothing.
fn ether(wei: Wei) -> String {
    let exact = format_ether(alloy_primitives::U256::from(wei.0));
    match wei.0 {
        1..1_000_000_000 => exact.trim_end_matches('0').into(),
        _ => exact[..exact.len() - 9].into(),
    }
}

fn signed_ether(wei: SignedWei) -> String {
    format!("{}{}", if wei.0 < 0 { "-" } else { "" }, ether(Wei(wei.0.unsigned_abs())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_called_a_loss() {
        let totals = LedgerTotals {
            included: 2,
            paid_more: 1,
            paid_wei: Wei(1_100_000_000_000),
            saved_wei: SignedWei(-100_000_000_000),
            gained_wei: Wei(5),
            lost_wei: Wei(100_000_000_005),
            ..LedgerTotals::default()
        };
        let said = "Paid 0.000001100 ETH, and lost 0.000000100 ETH (10.00%) against sending at once: \
                    gains of 0.000000000000000005, and losses of 0.000000100 on 1.";
        assert!(summary(&totals).contains(said), "{}", summary(&totals));
        assert_eq!(signed_ether(totals.saved_wei), "-0.000000100");
    }
}
