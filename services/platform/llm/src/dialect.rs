//! What a server takes. Each differs, so requests start strict and give way to its complaints.

use serde_json::{Value, json};

use crate::Message;

const LIMIT_FIELDS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dialect {
    format: Format,
    /// An index into `LIMIT_FIELDS`; past them, no limit is sent.
    limit_field: usize,
    /// OpenAI's reasoning models take no temperature.
    no_temperature: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Format {
    #[default]
    Schema,
    /// DeepSeek takes this, but no schema.
    Object,
    Text,
}

impl Dialect {
    pub fn request(self, model: &str, messages: &[Message], schema: &Value, limit: u64) -> Value {
        let mut request = json!({"model": model, "messages": messages, "stream": false});
        match self.format {
            Format::Schema => {
                request["response_format"] = json!({
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "strict": true, "schema": schema},
                });
            }
            Format::Object => request["response_format"] = json!({"type": "json_object"}),
            Format::Text => {}
        }
        if let Some(field) = LIMIT_FIELDS.get(self.limit_field) {
            request[field] = limit.into();
        }
        if !self.no_temperature {
            request["temperature"] = 0.into();
        }
        request
    }

    /// The dialect to try after a request was refused as invalid, if any is left.
    pub fn after(self, complaint: &str) -> Option<Self> {
        let names = |field: &&str| complaint.contains(*field);
        Some(match self.format {
            _ if LIMIT_FIELDS.get(self.limit_field).is_some_and(names) => {
                Self { limit_field: self.limit_field + 1, ..self }
            }
            _ if !self.no_temperature && names(&"temperature") => {
                Self { no_temperature: true, ..self }
            }
            Format::Schema => Self { format: Format::Object, ..self },
            Format::Object => Self { format: Format::Text, ..self },
            Format::Text => return None,
        })
    }
}
