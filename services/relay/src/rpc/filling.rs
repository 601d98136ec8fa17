//! `eth_fillTransaction`: the nonce after those that are held, and a max fee with room to wait.

use alloy_primitives::{U64, U128};
use serde_json::{Map, Value, json};

use super::{Answer, INVALID_PARAMS, RpcError, methods::parse, result};
use crate::{
    Refusal, Relay,
    market::{Block, Market},
};

/// As geth, Foundry and ethers sign. A sender must hold the whole max fee, so more is not free.
const CAP_IN_BASE_FEES: u128 = 2;
/// All that an estimate needs. With fees, it would be limited by the sender's balance.
const ESTIMATED: [&str; 7] =
    ["from", "to", "value", "data", "input", "accessList", "authorizationList"];

impl Relay {
    pub(super) fn fill(&self, asked: &Value) -> Answer {
        let mut fields: Map<String, Value> = parse(asked, "a transaction")?;
        fields.retain(|_, value| !value.is_null());
        let from = parse(&asked["from"], "a transaction with the address that it is from")?;
        if fields.keys().any(|name| name.to_lowercase().contains("blob")) {
            return Err(RpcError::new(INVALID_PARAMS, "the relay does not hold blob transactions"));
        }
        let mut filled = Value::Object(fields.clone());
        if asked["gas"].is_null() {
            fields.retain(|name, _| ESTIMATED.contains(&name.as_str()));
            filled["gas"] = json!(self.ask::<U64>("eth_estimateGas", json!([fields]))?);
        }
        if asked["nonce"].is_null() {
            filled["nonce"] = json!(U64::from(self.next_nonce(from)?));
        }
        let has_one_price =
            !asked["gasPrice"].is_null() || asked["type"] == "0x0" || asked["type"] == "0x1";
        if !has_one_price {
            self.fill_fees(&mut filled)?;
        } else if asked["gasPrice"].is_null() {
            filled["gasPrice"] = json!(self.ask::<U128>("eth_gasPrice", json!([]))?);
        }
        if asked["type"].is_null() {
            filled["type"] = json!(match has_one_price {
                true if asked["accessList"].is_null() => "0x0",
                true => "0x1",
                false if asked["authorizationList"].is_null() => "0x2",
                false => "0x4",
            });
        }
        if asked["chainId"].is_null() {
            filled["chainId"] = json!(U64::from(self.chain_id().map_err(Refusal::from)?));
        }
        let input = [&asked["input"], &asked["data"]].into_iter().find(|input| !input.is_null());
        filled["input"] = input.cloned().unwrap_or(json!("0x"));
        result(json!({"tx": filled}))
    }

    fn fill_fees(&self, filled: &mut Value) -> Result<(), RpcError> {
        let given = |name: &str| parse::<Option<U128>>(&filled[name], "fees in hex");
        let (max, tip) = (given("maxFeePerGas")?, given("maxPriorityFeePerGas")?);
        let head = Block::from(&self.node.background().head()?);
        let market = Market { head: Some(head), ..self.market() };
        let advised = market.advice.as_ref().filter(|advice| advice.block + 1 >= head.number);
        let tip = match (tip, advised) {
            (Some(tip), _) => tip,
            (None, Some(advice)) => U128::from(advice.tip_wei.0).min(max.unwrap_or(U128::MAX)),
            (None, None) => self
                .ask::<U128>("eth_maxPriorityFeePerGas", json!([]))?
                .min(max.unwrap_or(U128::MAX)),
        };
        let base_fee = market.next_base_fee().unwrap_or_default().max(head.base_fee);
        let room = U128::from(base_fee.0.saturating_mul(CAP_IN_BASE_FEES));
        filled["maxFeePerGas"] = json!(max.unwrap_or(room.saturating_add(tip)));
        filled["maxPriorityFeePerGas"] = json!(tip);
        Ok(())
    }
}
