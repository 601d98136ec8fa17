//! Contract code, and the way from a proxy to its implementation.

use std::collections::HashMap;

use alloy_primitives::{Address, B256, Bytes, U256, b256, hex};
use serde_json::json;

use super::{Node, NodeError};
use gaswise_bytecode::proxy::{BEACON_SLOT, IMPLEMENTATION_SLOT, can_delegate, clone_target};

/// Proxies of proxies are followed this far.
const MAX_HOPS: usize = 5;
/// The selector of a beacon's `implementation()`.
const IMPLEMENTATION_CALL: &str = "0x5c60da1b";
const BEACON_CALL_GAS: &str = "0x30d40";
/// The slots of ZeppelinOS and ERC-1822. They are read only if the code names them.
const OLDER_SLOTS: [B256; 2] = [
    b256!("7050c9e0f4ca769c69bd3a8ef740bc37934f8e2c036e5a723fd8ee048ed3f8c3"),
    b256!("c5f16f0fcc639fa48a6947836d9850f504798523bf8c9a3a87d5876cf622bcf7"),
];
/// A Safe's proxy is tiny, answers `masterCopy()` itself, and keeps its implementation in slot 0.
const MASTER_COPY_SELECTOR: [u8; 4] = hex!("a619486e");
const MAX_SAFE_PROXY_BYTES: usize = 512;

/// Where the calls to a contract end up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// Absent unless the contract is a proxy that leads to code.
    pub implementation: Option<Address>,
    /// The code that runs.
    pub code: Bytes,
    /// The contracts whose upgrade would change the route. Empty if it can never change.
    pub switches: Vec<Address>,
}

impl Node {
    /// The contract's code now.
    pub fn code(&self, address: Address) -> Result<Bytes, NodeError> {
        self.block_on(self.call("eth_getCode", json!([address, "latest"])))
    }

    /// The contract's code after a block.
    pub fn code_at(&self, address: Address, block: B256) -> Result<Bytes, NodeError> {
        self.block_on(self.code_in(address, block))
    }

    /// Only archive nodes keep old state, so the present code is used instead. Its absence counts only if the
    /// node says that the state is gone: one that lags behind has no code either.
    pub(super) async fn code_in(&self, address: Address, block: B256) -> Result<Bytes, NodeError> {
        match self.call("eth_getCode", json!([address, {"blockHash": block}])).await {
            Err(error) if !error.is_transient() || matches!(error, NodeError::Missing(_)) => {
                let code: Bytes = self.call("eth_getCode", json!([address, "latest"])).await?;
                let gone = match &error {
                    NodeError::Pruned(_) | NodeError::Unsupported(_) => true,
                    // Some nodes take no block hash here.
                    NodeError::Refused(said) => said.to_lowercase().contains("invalid"),
                    _ => false,
                };
                if code.is_empty() && !gone { Err(error) } else { Ok(code) }
            }
            other => other,
        }
    }

    /// Follows clones, ERC-1967 proxies and beacons, and older kinds of proxy, as they stand now. `codes` remembers
    /// implementations between calls, since a factory's clones all have the same.
    pub fn route(
        &self,
        address: Address,
        code: Bytes,
        codes: &mut HashMap<Address, Bytes>,
    ) -> Result<Route, NodeError> {
        let mut route = Route { implementation: None, code, switches: Vec::new() };
        let mut visited = vec![address];
        for _ in 0..MAX_HOPS {
            let next = match clone_target(&route.code) {
                Some(target) => Some(target),
                // Delegated code runs on the storage of the first contract, whichever hop it is.
                None if can_delegate(&route.code) => {
                    self.stored_target(address, &route.code, &mut route.switches)?
                }
                None => None,
            };
            // A UUPS implementation can delegate too, and finds itself in the slot.
            let Some(next) = next.filter(|next| !visited.contains(next)) else { break };
            let code = codes.get(&next).cloned().map_or_else(|| self.code(next), Ok)?;
            if code.is_empty() {
                // The target may be deployed later.
                route.switches.push(address);
                break;
            }
            codes.insert(next, code.clone());
            visited.push(next);
            (route.implementation, route.code) = (Some(next), code);
        }
        route.switches.sort();
        route.switches.dedup();
        Ok(route)
    }

    fn stored_target(
        &self,
        proxy: Address,
        code: &[u8],
        switches: &mut Vec<Address>,
    ) -> Result<Option<Address>, NodeError> {
        let slot = |slot: B256| {
            let word: U256 =
                self.block_on(self.call("eth_getStorageAt", json!([proxy, slot, "latest"])))?;
            Ok::<_, NodeError>(address_in(word.into()))
        };
        let names = |bytes: &[u8]| code.windows(bytes.len()).any(|window| window == bytes);
        let is_safe = code.len() <= MAX_SAFE_PROXY_BYTES && names(&MASTER_COPY_SELECTOR);
        let older = OLDER_SLOTS.into_iter().filter(|slot| names(slot.as_slice()));
        for place in older.chain(is_safe.then_some(B256::ZERO)).chain([IMPLEMENTATION_SLOT]) {
            if let Some(implementation) = slot(place)? {
                switches.push(proxy);
                return Ok(Some(implementation));
            }
        }
        let Some(beacon) = slot(BEACON_SLOT)? else {
            // A proxy may get its first implementation later.
            switches.extend(names(IMPLEMENTATION_SLOT.as_slice()).then_some(proxy));
            return Ok(None);
        };
        switches.extend([proxy, beacon]);
        let call = json!([{"from": proxy, "to": beacon, "data": IMPLEMENTATION_CALL, "gas": BEACON_CALL_GAS}, "latest"]);
        match self.block_on(self.call::<Bytes>("eth_call", call)) {
            Ok(answer) => Ok(answer.first_chunk::<32>().and_then(|word| address_in(word.into()))),
            // Anyone can deploy a beacon that reverts.
            Err(NodeError::Reverted(_) | NodeError::Refused(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }
}

fn address_in(word: B256) -> Option<Address> {
    Some(Address::from_word(word))
        .filter(|address| !address.is_zero() && address.into_word() == word)
}

#[cfg(test)]
mod tests {
    use alloy_primitives::keccak256;

    use super::*;

    #[test]
    fn the_older_proxies_constants_are_their_definitions() {
        let names = ["org.zeppelinos.proxy.implementation", "PROXIABLE"];
        assert_eq!(OLDER_SLOTS, names.map(keccak256));
        assert_eq!(MASTER_COPY_SELECTOR, keccak256("masterCopy()")[..4]);
    }
}
