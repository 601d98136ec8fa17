//! A signed transaction: its decoding, and what may be shown of it.

use alloy_consensus::{Transaction, TxEnvelope, transaction::SignerRecoverable};
use alloy_eips::{Decodable2718, Encodable2718, Typed2718};
use alloy_primitives::{Address, B256, U64, U128, U256, hex, keccak256};
use gaswise_schemas::Wei;
use serde_json::{Value, json};

use crate::{Refusal, entry::Fees};

/// The most that geth's pool takes.
const MAX_BYTES: usize = 128 << 10;
const BLOB_TYPE: u8 = 3;
/// A first byte from here on starts an RLP list: a legacy transaction.
const FIRST_LEGACY_BYTE: u8 = 0xc0;

/// It has no `Debug`, so that it cannot reach a log.
pub struct Signed {
    pub hash: B256,
    pub from: Address,
    pub transaction: TxEnvelope,
    pub bytes: Vec<u8>,
}

impl Signed {
    pub fn from_hex(text: &str) -> Result<Self, Refusal> {
        let digits = text.strip_prefix("0x").unwrap_or(text);
        // A blob transaction is over the size too, and its type is the better message.
        let kept = digits.get(..2 * (MAX_BYTES + 1)).unwrap_or(digits);
        Self::decode(hex::decode(kept).map_err(|_| invalid("the transaction is not in hex"))?)
    }

    pub fn decode(bytes: Vec<u8>) -> Result<Self, Refusal> {
        match bytes.first() {
            None => return Err(invalid("the transaction is empty")),
            Some(&BLOB_TYPE) => {
                return Err(invalid(
                    "transaction type not supported: the relay does not hold blob transactions, so send this one to a node",
                ));
            }
            Some(kind @ 5..FIRST_LEGACY_BYTE) => {
                return Err(invalid(format!("transaction type not supported: {kind:#04x}")));
            }
            Some(_) if bytes.len() > MAX_BYTES => {
                return Err(invalid(format!("oversized data: the limit is {MAX_BYTES} bytes")));
            }
            Some(_) => {}
        }
        // Only the canonical encoding has the hash that the chain will give it.
        let transaction = TxEnvelope::decode_2718_exact(&bytes).ok();
        let transaction = transaction.filter(|decoded| decoded.encoded_2718() == bytes);
        let transaction =
            transaction.ok_or_else(|| invalid("the bytes are not a signed transaction"))?;
        let from = transaction.recover_signer();
        let from = from.map_err(|_| invalid("invalid sender: the signature is not valid"))?;
        Ok(Self { hash: keccak256(&bytes), from, transaction, bytes })
    }

    /// A legacy transaction's gas price is both its cap and its tip.
    pub fn fees(&self) -> Fees {
        let transaction = &self.transaction;
        Fees {
            max: Wei(transaction.max_fee_per_gas()),
            tip: Wei(transaction.priority_fee_or_price()),
        }
    }

    /// The most that it can take from the sender's balance.
    pub fn cost(&self) -> U256 {
        let fee = U256::from(self.fees().max.0) * U256::from(self.transaction.gas_limit());
        fee.saturating_add(self.transaction.value())
    }

    /// What wallets send to cancel another transaction.
    pub fn is_empty_self_send(&self) -> bool {
        let transaction = &self.transaction;
        transaction.to() == Some(self.from)
            && transaction.value().is_zero()
            && transaction.input().is_empty()
            && !transaction.is_eip7702()
    }

    /// For `eth_call`. There is none for EIP-7702, since a trial would give its signed authorizations away.
    pub fn trial(&self) -> Option<Value> {
        (!self.transaction.is_eip7702()).then(|| self.call("data"))
    }

    /// As `eth_getTransactionByHash` gives a pending transaction, with zeros for every signature.
    pub fn without_signature(&self) -> Value {
        let (transaction, fees, mut shown) = (&self.transaction, self.fees(), self.call("input"));
        shown["hash"] = json!(self.hash);
        shown["type"] = json!(U64::from(transaction.ty()));
        shown["chainId"] = json!(transaction.chain_id().map(U64::from));
        shown["nonce"] = json!(U64::from(transaction.nonce()));
        shown["gasPrice"] = json!(U128::from(fees.max.0));
        if transaction.is_dynamic_fee() {
            shown["maxFeePerGas"] = json!(U128::from(fees.max.0));
            shown["maxPriorityFeePerGas"] = json!(U128::from(fees.tip.0));
        }
        if transaction.is_eip7702() {
            shown["authorizationList"] = json!([]);
        }
        for field in ["blockHash", "blockNumber", "transactionIndex"] {
            shown[field] = Value::Null;
        }
        for field in ["r", "s", "v", "yParity"] {
            shown[field] = json!("0x0");
        }
        if let (true, Some(chain_id)) = (transaction.is_legacy(), transaction.chain_id()) {
            // Clients read a legacy transaction's chain from its `v`, by EIP-155.
            shown["v"] = json!(U128::from(35 + 2 * u128::from(chain_id)));
        }
        shown
    }

    fn call(&self, input_field: &str) -> Value {
        let transaction = &self.transaction;
        let mut call = json!({
            "from": self.from,
            "to": transaction.to(),
            "gas": U64::from(transaction.gas_limit()),
            "value": transaction.value(),
            input_field: transaction.input(),
        });
        if let Some(list) = transaction.access_list() {
            let items = list.iter();
            call["accessList"] = items
                .map(|item| json!({"address": item.address, "storageKeys": item.storage_keys}))
                .collect();
        }
        call
    }
}

fn invalid(cause: impl Into<String>) -> Refusal {
    Refusal::Invalid(cause.into())
}
