//! Which methods the relay answers itself, and which reach the node.

use alloy_primitives::{Address, B256, U64};
use gaswise_chain::Forwarded;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Answer, INVALID_PARAMS, NO_SUCH_METHOD, REFUSED, RpcError, UNAVAILABLE, result};
use crate::{
    Refusal, Relay, Request,
    entry::{Entry, Phase},
};

/// Reads that keep no state on the node, and show nothing of its keys, peers or pool.
const FORWARDED: [&str; 24] = [
    "eth_blobBaseFee",
    "eth_blockNumber",
    "eth_call",
    "eth_createAccessList",
    "eth_estimateGas",
    "eth_feeHistory",
    "eth_gasPrice",
    "eth_getBalance",
    "eth_getBlockByHash",
    "eth_getBlockByNumber",
    "eth_getBlockReceipts",
    "eth_getBlockTransactionCountByHash",
    "eth_getBlockTransactionCountByNumber",
    "eth_getCode",
    "eth_getLogs",
    "eth_getProof",
    "eth_getStorageAt",
    "eth_getTransactionByBlockHashAndIndex",
    "eth_getTransactionByBlockNumberAndIndex",
    "eth_getTransactionByHash",
    "eth_getTransactionCount",
    "eth_getTransactionReceipt",
    "eth_maxPriorityFeePerGas",
    "eth_syncing",
];

impl Relay {
    pub(super) fn answer(&self, method: &str, params: &Value, request: &Request) -> Answer {
        let chain_id = || self.chain_id().map_err(Refusal::from);
        match method {
            "eth_sendRawTransaction" => self.hold(params, request),
            "eth_fillTransaction" => self.fill(&params[0]),
            "eth_getTransactionCount" if params[1] == "pending" => {
                result(U64::from(self.next_nonce(parse(&params[0], "an address")?)?))
            }
            "eth_getTransactionByHash" => self.by_hash(params),
            // Clients poll for receipts, and the node cannot have one of what it has not seen.
            "eth_getTransactionReceipt"
                if self.live(params)?.is_some_and(|entry| entry.phase == Phase::Held) =>
            {
                result(Value::Null)
            }
            "eth_chainId" => result(U64::from(chain_id()?)),
            "net_version" => result(chain_id()?.to_string()),
            "web3_clientVersion" => result(concat!("gaswise/", env!("CARGO_PKG_VERSION"))),
            "eth_accounts" => result(json!([])),
            "eth_sendTransaction" => Err(RpcError::new(
                NO_SUCH_METHOD,
                "the relay holds no keys: sign the transaction, and use eth_sendRawTransaction",
            )),
            _ => match FORWARDED.into_iter().find(|allowed| *allowed == method) {
                Some(method) => self.forward(method, params),
                None => Err(RpcError::new(
                    NO_SUCH_METHOD,
                    "the method does not exist/is not available on the relay",
                )),
            },
        }
    }

    fn hold(&self, params: &Value, request: &Request) -> Answer {
        let raw = params[0].as_str();
        let raw = raw
            .ok_or_else(|| RpcError::new(INVALID_PARAMS, "expected a signed transaction in hex"))?;
        let submitted = self.submit(raw, request)?;
        // A client that signed the same payment twice must not take one transaction for two.
        match &submitted.status {
            status if submitted.is_new => result(status.hash),
            status if status.block.is_some() => {
                Err(RpcError::new(REFUSED, format!("nonce too low: {} is included", status.hash)))
            }
            _ => Err(RpcError::new(REFUSED, "already known")),
        }
    }

    /// The node's pending nonce, and after it those that the relay holds.
    pub(super) fn next_nonce(&self, sender: Address) -> Result<u64, RpcError> {
        let pooled = self.node.background().pending_nonce(sender)?;
        Ok(self.ledger.free_nonce(sender, pooled).map_err(Refusal::from)?)
    }

    /// Clients take a transaction that stays invisible for dropped, and may sign it again.
    fn by_hash(&self, params: &Value) -> Answer {
        let Some(entry) = self.live(params)? else {
            return self.forward("eth_getTransactionByHash", params);
        };
        if entry.phase != Phase::Held {
            let of_node = self.forward("eth_getTransactionByHash", params);
            if of_node.as_ref().is_ok_and(|found| found.get() != "null") {
                return of_node;
            }
        }
        let signed = self.vault.get(entry.hash).map_err(Refusal::from)?;
        result(signed.map(|signed| signed.without_signature()))
    }

    fn live(&self, params: &Value) -> Result<Option<Entry>, RpcError> {
        let entry = self.ledger.entry(parse::<B256>(&params[0], "a transaction's hash")?);
        Ok(entry.map_err(Refusal::from)?.filter(Entry::is_live))
    }

    pub(super) fn forward(&self, method: &'static str, params: &Value) -> Answer {
        match self.node.background().forward(method, params)? {
            Forwarded::Result(result) => Ok(result),
            Forwarded::Error { code, message, data } => Err(RpcError { code, message, data }),
        }
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T, RpcError> {
        serde_json::from_str(self.forward(method, &params)?.get()).map_err(|_| {
            RpcError::new(UNAVAILABLE, format!("the node's answer to {method} is unreadable"))
        })
    }
}

/// The error does not repeat the value, which may be a signed transaction in the wrong place.
pub(super) fn parse<T: DeserializeOwned>(value: &Value, expected: &str) -> Result<T, RpcError> {
    T::deserialize(value).map_err(|_| RpcError::new(INVALID_PARAMS, format!("expected {expected}")))
}
