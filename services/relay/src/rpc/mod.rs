//! JSON-RPC, as clients expect it of a node.

mod filling;
mod methods;

use gaswise_chain::NodeError;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::{Refusal, Relay, Request};

/// As many as ethers puts in one batch.
const MAX_BATCH: usize = 100;
/// A batch's later calls are refused once its answers have this size.
const MAX_BATCH_BYTES: usize = 25 << 20;

const INVALID_REQUEST: i64 = -32600;
const NO_SUCH_METHOD: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
/// What geth gives for whatever its pool refuses.
const REFUSED: i64 = -32000;
/// EIP-1474's.
const UNAVAILABLE: i64 = -32002;
const LIMIT_EXCEEDED: i64 = -32005;

#[derive(Serialize)]
struct RpcError {
    code: i64,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<alloy_primitives::Bytes>,
}

type Answer = Result<Box<RawValue>, RpcError>;

impl RpcError {
    fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Full(_) => LIMIT_EXCEEDED,
            Refusal::Unavailable(_) => UNAVAILABLE,
            _ => REFUSED,
        };
        Self::new(code, refusal)
    }
}

impl From<NodeError> for RpcError {
    fn from(error: NodeError) -> Self {
        let is_limit = matches!(error, NodeError::OverBudget(_));
        Self::new(if is_limit { LIMIT_EXCEEDED } else { UNAVAILABLE }, error)
    }
}

impl Relay {
    /// Answers one call, or a batch in its order. `request` holds for every transaction in it.
    pub fn rpc(&self, body: &Value, request: &Request) -> String {
        let Some(calls) = body.as_array() else {
            return envelope(body, self.call(body, request));
        };
        if !(1..=MAX_BATCH).contains(&calls.len()) {
            let cause = format!("a batch holds from 1 to {MAX_BATCH} calls");
            return envelope(&Value::Null, Err(RpcError::new(INVALID_REQUEST, cause)));
        }
        let mut bytes = 0;
        let answers = calls.iter().map(|call| {
            let answer = match bytes {
                ..MAX_BATCH_BYTES => self.call(call, request),
                _ => Err(RpcError::new(LIMIT_EXCEEDED, "the batch's answers are too large")),
            };
            bytes += answer.as_ref().map_or(0, |result| result.get().len());
            envelope(call, answer)
        });
        format!("[{}]", Vec::from_iter(answers).join(","))
    }

    fn call(&self, call: &Value, request: &Request) -> Answer {
        let Some(method) = call["method"].as_str() else {
            return Err(RpcError::new(INVALID_REQUEST, "a call is an object with a method"));
        };
        match &call["params"] {
            Value::Null => self.answer(method, &json!([]), request),
            params @ Value::Array(_) => self.answer(method, params, request),
            _ => Err(RpcError::new(INVALID_PARAMS, "params must be a list")),
        }
    }
}

fn envelope(call: &Value, answer: Answer) -> String {
    let id =
        Some(&call["id"]).filter(|id| id.is_string() || id.is_number()).unwrap_or(&Value::Null);
    match answer {
        Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string(),
    }
}

fn result(value: impl Serialize) -> Answer {
    serde_json::value::to_raw_value(&value).map_err(|cause| RpcError::new(UNAVAILABLE, cause))
}
