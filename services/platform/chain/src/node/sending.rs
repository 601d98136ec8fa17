//! What sending a transaction takes: an account's state, a trial, the offer to the pool, and the receipt.

use alloy_primitives::{Address, B256, U64, U256, hex};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Node, NodeError, blocks::tag};

/// Longer than an address. Some providers repeat the request in their errors.
const LONGEST_SHOWN_HEX: usize = 40;

/// What a transaction's receipt says of its cost.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inclusion {
    /// Null in the receipts that some nodes give for pending transactions.
    pub block_number: Option<U64>,
    pub block_hash: Option<B256>,
    pub gas_used: U64,
    pub effective_gas_price: Option<U256>,
    /// What an OP-stack chain charges for data, beside the gas.
    pub l1_fee: Option<U256>,
    pub status: Option<U64>,
}

impl Node {
    /// How many transactions the account had sent by the end of a block.
    pub fn nonce_at(&self, account: Address, block: u64) -> Result<u64, NodeError> {
        self.nonce(account, tag(Some(block)))
    }

    /// The same, with those that are ready in the node's pool.
    pub fn pending_nonce(&self, account: Address) -> Result<u64, NodeError> {
        self.nonce(account, json!("pending"))
    }

    fn nonce(&self, account: Address, block: Value) -> Result<u64, NodeError> {
        let count = self.call::<U64>("eth_getTransactionCount", json!([account, block]));
        Ok(self.block_on(count)?.to())
    }

    pub fn balance_at(&self, account: Address, block: u64) -> Result<U256, NodeError> {
        self.block_on(self.call("eth_getBalance", json!([account, tag(Some(block))])))
    }

    /// Runs a call on the newest state. A revert is [`NodeError::Reverted`].
    pub fn try_call(&self, call: &Value) -> Result<(), NodeError> {
        let answer = self.block_on(self.call::<IgnoredAny>("eth_call", json!([call, "latest"])));
        answer.map(drop).map_err(without_data)
    }

    /// Offers a signed transaction to the pool. No error repeats any of it.
    pub fn send_raw(&self, signed: &[u8]) -> Result<(), NodeError> {
        let params = json!([hex::encode_prefixed(signed)]);
        let answer = self.block_on(self.call_any::<IgnoredAny>("eth_sendRawTransaction", &params));
        answer.map(drop).map_err(without_data)
    }

    pub fn inclusion(&self, transaction: B256) -> Result<Option<Inclusion>, NodeError> {
        self.block_on(self.call("eth_getTransactionReceipt", json!([transaction])))
    }
}

fn without_data(mut error: NodeError) -> NodeError {
    use NodeError::*;
    if let Unreachable(text) | Busy(text) | Missing(text) | Incomplete(text) | OverBudget(text)
    | Pruned(text) | Unsupported(text) | Reverted(text) | Refused(text) = &mut error
    {
        *text = without_long_hex(text);
    }
    error
}

fn without_long_hex(text: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    let runs = characters.chunk_by(|a, b| a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    runs.flat_map(|run| if run.len() > LONGEST_SHOWN_HEX { &['…'] } else { run }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_addresses_and_loses_longer_data() {
        let (address, signed) = ("ab".repeat(20), "02f8".repeat(30));
        let error = NodeError::Refused(format!("0x{address} may not send [\"0x{signed}\"]"));
        assert_eq!(without_data(error).to_string(), format!("0x{address} may not send [\"0x…\"]"));
    }
}
