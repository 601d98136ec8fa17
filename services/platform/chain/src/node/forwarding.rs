//! Passes another program's call to the node, and the node's own answer back.

use alloy_primitives::Bytes;
use serde_json::{Value, value::RawValue};

use super::{Node, NodeError, endpoint::Endpoint, meter};

pub enum Forwarded {
    Result(Box<RawValue>),
    /// Clients read the code, and decode a revert from the data.
    Error {
        code: i64,
        message: String,
        data: Option<Bytes>,
    },
}

impl Node {
    /// A further URL is tried only when one fails: an error about the call itself is an answer.
    pub fn forward(&self, method: &'static str, params: &Value) -> Result<Forwarded, NodeError> {
        let (endpoints, first) = (&self.shared.endpoints, self.first_choice());
        let ask = |index: usize| self.block_on(self.forward_to(&endpoints[index], method, params));
        ask(first).or_else(|error| {
            let mut spares = (first + 1..endpoints.len()).chain(0..first);
            spares.find_map(|index| ask(index).ok()).ok_or(error)
        })
    }

    async fn forward_to(
        &self,
        endpoint: &Endpoint,
        method: &'static str,
        params: &Value,
    ) -> Result<Forwarded, NodeError> {
        self.check_chain(endpoint).await?;
        self.shared.meter.admit(self.background).await?;
        let outcome = endpoint.exchange(method, params).await.and_then(|answer| match answer {
            Ok(result) => Ok(Forwarded::Result(result)),
            Err(rejection) => match (rejection.code, endpoint.rejected(method, &rejection)) {
                (None, error) | (_, error @ NodeError::Busy(_)) => Err(error),
                (Some(code), _) => {
                    let message = endpoint.url.scrub(&rejection.message);
                    Ok(Forwarded::Error { code, message, data: rejection.data })
                }
            },
        });
        meter::count(self.shared.chain_id.get().copied(), method, outcome.is_ok());
        outcome
    }
}
