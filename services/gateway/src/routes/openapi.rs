//! `/openapi.json`. Its schemas and query parameters come from the types that the routes use.

use std::sync::LazyLock;

use axum::Json;
use gaswise_kb::Admission;
use gaswise_schemas::{
    advice::{Advice, AdviceEvent, Scoreboard},
    api::{AuditStatus, ContractPage, ContractQuery, ContractStatus, Problem, Readiness},
    pattern::{Pattern, PatternHit},
    transaction::{TransactionPage, TransactionQuery, TransactionStatus},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    advice::{AdviceQuery, ChainQuery},
    patches::PatchQuery,
    patterns::{MAX_ADDED, Search},
    transactions::{RpcQuery, Submission},
};

const JSON: &str = "application/json";

pub async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(describe);
    Json(LazyLock::force(&DOCUMENT))
}

fn describe() -> Value {
    let mut api = Description::new();
    let text = || json!({"type": "string"});

    api.operation(
        "get /v1/advice",
        "getAdvice",
        "Whether to submit now or wait, and with which fees",
    )
    .query::<AdviceQuery>()
    .gives::<Advice>(200, "The advice.");
    api.operation(
        "get /v1/advice/stream",
        "streamAdvice",
        "Advice for each block, until it is `submit`",
    )
    .query::<AdviceQuery>()
    .responds(
        200,
        "Server-sent events, each with an `Advice` as its data.",
        "text/event-stream",
        text(),
    );
    api.operation(
        "get /v1/advice/events",
        "listAdviceEvents",
        "Recent fees, analogs and every decision",
    )
    .query::<ChainQuery>()
    .gives::<Vec<AdviceEvent>>(200, "Each chain's newest record of the `advice` topic.");
    api.operation(
        "get /v1/scoreboard",
        "getScoreboard",
        "What following each policy would have saved",
    )
    .query::<ChainQuery>()
    .gives::<Scoreboard>(200, "The scores.");
    api.operation(
        "get /v1/contracts",
        "listContracts",
        "Deployed contracts, newest first or by saving",
    )
    .query::<ContractQuery>()
    .gives::<ContractPage>(200, "One page.");
    api.operation(
        "get /v1/contracts/{chain_id}/{address}",
        "getContract",
        "One contract, with its report",
    )
    .gives::<ContractStatus>(200, "The contract.");
    api.operation("post /v1/audits", "submitAudit", "Queues source for an audit")
        .takes("text/plain", json!({"type": "string", "description": "One Solidity file."}))
        .takes(JSON, audit_request())
        .gives::<AuditStatus>(202, "It is queued; `Location` names its status.")
        .gives::<AuditStatus>(200, "This source has its outcome already.");
    api.operation(
        "get /v1/audits/{id}",
        "getAudit",
        "An audit's state, and its report once it is done",
    )
    .gives::<AuditStatus>(200, "The audit.");
    for (route, id) in [
        ("get /v1/audits/{id}/patch", "getAuditPatch"),
        ("get /v1/contracts/{chain_id}/{address}/patch", "getContractPatch"),
    ] {
        api.operation(route, id, "The edits that were verified together")
            .query::<PatchQuery>()
            .responds(
                200,
                "A unified diff, which is empty if no edit applies.",
                "text/plain",
                text(),
            );
    }
    api.operation("get /v1/patterns", "listPatterns", "Lists or searches the knowledge base")
        .query::<Search>()
        .gives::<Vec<PatternHit>>(200, "The entries.");
    api.operation("post /v1/patterns", "addPatterns", "Adds the entries that say something new")
        .takes(JSON, new_patterns())
        .gives::<Vec<Admission>>(200, "What became of each.");
    api.operation("get /v1/patterns/{id}", "getPattern", "One entry")
        .gives::<Pattern>(200, "The entry.");
    api.operation(
        "delete /v1/patterns/{id}",
        "removePattern",
        "Removes an entry that is not built in",
    )
    .responds(
        200,
        "Its id.",
        JSON,
        json!({"type": "object", "properties": {"removed": text()}}),
    );
    describe_relay(&mut api);
    api.operation("get /metrics", "getMetrics", "Prometheus metrics").responds(
        200,
        "Prometheus's text format.",
        "text/plain",
        text(),
    );
    api.operation("get /healthz", "getHealth", "Whether the process is alive").public().responds(
        200,
        "It is.",
        JSON,
        json!({"type": "object", "properties": {"alive": {"const": true}}}),
    );
    api.operation("get /readyz", "getReadiness", "Whether the process can do its job")
        .public()
        .gives::<Readiness>(200, "It can. Troubles are listed only to a caller with the token.")
        .gives::<Readiness>(503, "A part is failing.");
    api.operation("get /openapi.json", "getOpenApi", "This document").public().responds(
        200,
        "OpenAPI 3.1.",
        JSON,
        json!({"type": "object"}),
    );
    api.finish()
}

fn describe_relay(api: &mut Description) {
    let calls = || json!({"type": ["object", "array"], "description": "JSON-RPC 2.0: one call, or a batch."});
    api.operation(
        "post /rpc",
        "callRpc",
        "JSON-RPC that holds transactions, and passes reads to the node",
    )
    .query::<RpcQuery>()
    .takes(JSON, calls())
    .responds(200, "Results and errors.", JSON, calls());
    api.operation("post /v1/transactions", "submitTransaction", "Holds a signed transaction")
        .takes(JSON, as_input::<Submission>())
        .gives::<TransactionStatus>(202, "It is on disk; `Location` names its status.")
        .gives::<TransactionStatus>(200, "The relay has it already, on its first terms.");
    api.operation("get /v1/transactions", "listTransactions", "The ledger, with its totals")
        .query::<TransactionQuery>()
        .gives::<TransactionPage>(200, "One page.");
    api.operation("get /v1/transactions/{hash}", "getTransaction", "One transaction's state")
        .gives::<TransactionStatus>(200, "The transaction.");
    api.operation(
        "delete /v1/transactions/{hash}",
        "cancelTransaction",
        "Cancels a held transaction",
    )
    .gives::<TransactionStatus>(200, "It is cancelled, and its nonce is free.");
}

fn audit_request() -> Value {
    let text = |about: &str| json!({"type": "string", "description": about});
    let object = |about: &str| json!({"type": "object", "description": about});
    json!({
        "type": "object",
        "description": "One of `source`, `sources` and `input`; or build-info, or an answer of Etherscan, Blockscout or Sourcify.",
        "properties": {
            "source": text("One Solidity file."),
            "sources": object("As in solc's standard JSON."),
            "settings": object("As in solc's standard JSON. With `source`, the default is the optimizer at 200 runs."),
            "input": object("A whole standard-JSON input."),
            "compiler": text("A release, such as 0.8.30. The default follows the pragmas."),
            "target": text("The contract to audit, as `Name` or `path:Name`. The default is all."),
            "constructor_arguments": text("The target's, ABI-encoded, in hex."),
            "behind_proxy": {"type": "boolean", "description": "Storage must not move."},
        },
    })
}

/// A request may leave out fields that every answer has, so it has a schema of its own.
fn new_patterns() -> Value {
    let one = as_input::<Pattern>();
    json!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_ADDED}]})
}

/// The type as it is read, with no references.
fn as_input<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}

struct Description {
    paths: Value,
    schemas: SchemaGenerator,
}

struct Operation<'a> {
    value: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

impl Description {
    fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .for_serialize()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { paths: json!({}), schemas: settings.into_generator() }
    }

    /// `route` is a method and a path.
    fn operation(&mut self, route: &str, id: &str, summary: &str) -> Operation<'_> {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| {
            let kind = if name == "chain_id" { "integer" } else { "string" };
            json!({"name": name, "in": "path", "required": true, "schema": {"type": kind}})
        });
        let value = &mut self.paths[path][method];
        *value = json!({"operationId": id, "summary": summary, "parameters": Vec::from_iter(parameters)});
        Operation { value, schemas: &mut self.schemas }
            .gives::<Problem>("4XX", "The request was refused. After 429, heed `Retry-After`.")
            .gives::<Problem>("5XX", "The server cannot answer now. After 503, heed `Retry-After`.")
    }

    fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "gaswise",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Fee-timing advice and measured gas audits. Later releases may add fields.",
            },
            // A server that was given no token asks for none.
            "security": [{"token": []}, {}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        })
    }
}

impl Operation<'_> {
    fn public(self) -> Self {
        self.value["security"] = json!([]);
        self
    }

    /// One optional parameter for each of the type's fields.
    fn query<T: JsonSchema>(self) -> Self {
        let mut schema = as_input::<T>();
        let fields = schema["properties"].as_object_mut().expect("a query is a struct");
        let parameters = self.value["parameters"].as_array_mut().expect("every operation has them");
        for (name, field) in fields {
            let about = field.as_object_mut().and_then(|field| field.remove("description"));
            // A query has no null: an absent value is left out.
            for choice in ["type", "anyOf"] {
                if let Some(kinds) = field.get_mut(choice).and_then(Value::as_array_mut) {
                    kinds.retain(|kind| kind != "null" && kind["type"] != "null");
                }
            }
            let about = about.unwrap_or("".into());
            parameters
                .push(json!({"name": name, "in": "query", "description": about, "schema": field}));
        }
        self
    }

    fn takes(self, media: &str, schema: Value) -> Self {
        self.value["requestBody"]["required"] = true.into();
        self.value["requestBody"]["content"][media]["schema"] = schema;
        self
    }

    fn gives<T: JsonSchema>(self, status: impl ToString, about: &str) -> Self {
        let schema = self.schemas.subschema_for::<T>().to_value();
        self.responds(status, about, JSON, schema)
    }

    fn responds(self, status: impl ToString, about: &str, media: &str, schema: Value) -> Self {
        self.value["responses"][status.to_string()] =
            json!({"description": about, "content": {media: {"schema": schema}}});
        self
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_route_is_described_and_no_other() {
        // A router cannot list its routes, so they are read from its source.
        let calls = include_str!("mod.rs").split(".route(").skip(1);
        let routed: BTreeSet<&str> = calls.filter_map(|call| call.split('"').nth(1)).collect();
        let document = super::describe();
        let described = document["paths"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(routed, described.collect());
    }
}
