//! The chat models, and the embedding model that they need.

use gaswise_llm::{Budget, Chat, Message, Model, Settings};
use gaswise_reasoner::Variant;
use serde_json::{Map, Value, json};

use super::{Check, Outcome};
use crate::pipeline::PipelineOptions;

pub fn check(options: &PipelineOptions) -> Vec<Check> {
    let settings = match options.models.settings(Variant::Full) {
        Ok(Some(settings)) => settings,
        Ok(None) => {
            let mend = "Audits need none. To add their findings, give --llm-url and --llm-models.";
            return vec![Check::new(Outcome::Skipped, "models", "none is used", mend)];
        }
        Err(cause) => {
            let mend = "`gaswise run --help` explains the options, under Language models.";
            return vec![Check::new(Outcome::Failed, "models", cause, mend)];
        }
    };
    let mut models = settings.proposers;
    if !models.contains(&settings.reasoner) {
        models.push(settings.reasoner);
    }
    let chat = Settings { retries: 0, cache: None, ..settings.chat };
    let mut checks: Vec<Check> = models.into_iter().map(|model| ask(model, chat.clone())).collect();
    let embedder = options.models.library.at(options.bus.data_dir.clone()).embedder;
    checks.push(Check::of(
        "embedding model",
        embedder.embed(&["gas"]).map(|vectors| format!("it gives {} dimensions", vectors.concat().len())),
        Outcome::Failed,
        "Let this machine reach huggingface.co (or HF_ENDPOINT) once, or give --embedding-model a folder.",
    ));
    checks
}

/// Sends one short question, and no source.
fn ask(model: Model, settings: Settings) -> Check {
    let name = format!("model {}", model.name());
    let question = [Message::User(r#"Answer with exactly this JSON: {"ok": true}"#.into())];
    let schema = json!({
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": false,
    });
    let answer = Chat::new(model, settings).and_then(|chat| {
        chat.ask_for::<Map<String, Value>>(&question, &schema, &Budget::new(u64::MAX, None))
    });
    let mend = "Check --llm-url, --llm-key and the model's name. A model that loads or thinks slowly needs a longer --llm-timeout.";
    Check::of(&name, answer.map(|_| "it answers in JSON"), Outcome::Failed, mend)
}
