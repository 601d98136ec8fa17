//! Finds the answer in what a server sends.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, one_line};

/// How many opening braces are tried as the start of the answer.
const MAX_STARTS: usize = 200;

pub(crate) struct Completion {
    /// Without reasoning.
    pub text: String,
    /// It stopped at the limit on output.
    pub unfinished: bool,
    pub prompt_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Completion {
    /// Reasoning in `reasoning_content` or `reasoning` is left unread.
    pub fn parse(body: &str) -> Result<Self, Error> {
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        let choice = &body["choices"][0];
        if !choice["message"].is_object() {
            return Err(Error::Malformed("the server did not send a chat completion".into()));
        }
        let content = match &choice["message"]["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        Ok(Self {
            text: without_reasoning(&content).to_owned(),
            unfinished: choice["finish_reason"] == "length",
            prompt_tokens: body["usage"]["prompt_tokens"].as_u64(),
            output_tokens: body["usage"]["completion_tokens"].as_u64(),
        })
    }
}

fn without_reasoning(content: &str) -> &str {
    let content = content.trim();
    match content.split_once("</think>") {
        // A JSON answer may quote the tag.
        Some((_, answer)) if !content.starts_with('{') => answer.trim(),
        None if content.starts_with("<think>") => "",
        _ => content,
    }
}

/// The last JSON object in `text` that is a `T`. Models wrap theirs in prose and code fences.
pub fn json_in<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let mut found = Err("it holds no JSON object".to_owned());
    let mut rest = text;
    for _ in 0..MAX_STARTS {
        let Some(start) = rest.find('{') else { break };
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            rest = &rest[start + 1..];
            continue;
        };
        match T::deserialize(value) {
            Ok(answer) => found = Ok(answer),
            Err(error) if found.is_err() => found = Err(one_line(&error.to_string(), 120)),
            Err(_) => {}
        }
        rest = &rest[start + values.byte_offset()..];
    }
    found.map_err(Error::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Choice {
        action: String,
    }

    #[test]
    fn the_last_fitting_object_is_the_answer() {
        let text = "if (a) { b } maybe {\"action\":\"wait\"}\n```json\n{\"action\":\"go\"}\n``` {}";
        assert_eq!(json_in(text), Ok(Choice { action: "go".into() }));
        assert!(json_in::<Choice>("{\"action\": \"wa").is_err());
    }

    #[test]
    fn reasoning_is_never_taken_for_the_answer() {
        assert_eq!(without_reasoning("<think>{\"a\":1}</think>\nno"), "no");
        assert_eq!(without_reasoning("hm</think>yes"), "yes");
        assert_eq!(without_reasoning("<think>{\"a\":1}"), "");
        assert_eq!(without_reasoning("{\"a\":\"</think>\"}"), "{\"a\":\"</think>\"}");
    }
}
