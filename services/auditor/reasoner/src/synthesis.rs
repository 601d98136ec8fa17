//! Stage 3: the reasoning model confirms a hypothesis, writes its rewrite, and repairs it.

use gaswise_llm::{Budget, Error, Message, one_line};
use gaswise_schemas::{
    pattern::PatternOrigin,
    report::{EntryName, ModelBasis, ModelRun},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Judge, Proposal, Verdict,
    code::{Code, View},
    edits::{self, Replacement},
    hypotheses::Hypothesis,
    learning::Grounding,
    panel::{Member, note},
    prompts,
};

#[derive(Deserialize)]
struct Answer {
    confirmed: bool,
    #[serde(default)]
    edits: Vec<Replacement>,
    #[serde(default)]
    message: String,
    /// Some models give a number.
    #[serde(default)]
    pattern: Value,
}

/// One hypothesis, on its way to a verdict.
pub(crate) struct Case<'a> {
    pub code: &'a Code<'a>,
    pub view: View,
    pub hypothesis: &'a Hypothesis,
    pub grounding: &'a Grounding,
}

/// A rewrite that was verified.
pub(crate) struct Success {
    pub proposal: Proposal,
    pub diff: String,
    pub saving_gas: i64,
}

pub(crate) struct Synthesis<'a> {
    pub model: &'a Member,
    pub budget: &'a Budget,
    pub compiler: &'a str,
    pub repairs: usize,
}

impl Case<'_> {
    fn snippet(&self) -> String {
        self.code.render(self.hypothesis.place.clone()).trim().to_owned()
    }

    /// The finding as stage 1 put it, with no rewrite.
    fn proposal(&self) -> Proposal {
        let Hypothesis { name, reason, place, .. } = self.hypothesis;
        let piece = self.code.piece_at(place.start);
        let words: Vec<&str> = self.code.tokens[place.clone()].iter().map(|t| t.text).collect();
        let pattern = self.grounding.built_in.id.clone();
        let function = piece.name.unwrap_or_default();
        let earlier = self.code.tokens[piece.tokens.start..place.start].windows(words.len());
        let repeat = earlier.filter(|run| run.iter().map(|t| t.text).eq(words.clone())).count();
        let entries = self.grounding.entries.iter();
        Proposal {
            key: format!(
                "{}:{}.{function} {pattern} {repeat} {}",
                self.code.path,
                piece.contract,
                words.join(" ")
            ),
            pattern,
            file: self.code.path.into(),
            contract: piece.contract.into(),
            function: piece.name.map(String::from),
            span: self.code.bytes(place),
            message: format!("{name}: {reason}"),
            edits: Vec::new(),
            basis: ModelBasis {
                confidence: (self.hypothesis.confidence * 1000.0).round() / 1000.0,
                models: self.hypothesis.models.clone(),
                entries: entries
                    .map(|e| EntryName { id: e.id.clone(), name: e.name.clone() })
                    .collect(),
            },
        }
    }

    /// Judges the rewrite that stage 1 gave, as `no-synthesis` does.
    pub fn without_synthesis(&self, judge: &mut dyn Judge) -> Option<Success> {
        let replacement = self.hypothesis.replacement.clone();
        let replacement = replacement.map(|replace| Replacement { find: self.snippet(), replace });
        let edits =
            edits::resolve(self.code, &self.view, &self.hypothesis.place, replacement.as_slice());
        let proposal = Proposal { edits: edits.unwrap_or_default(), ..self.proposal() };
        match judge.judge(&proposal) {
            Verdict::Verified { diff, saving_gas } => Some(Success { proposal, diff, saving_gas }),
            _ => None,
        }
    }

    fn amended(&self, answer: &Answer) -> Result<Proposal, String> {
        let mut proposal = self.proposal();
        proposal.edits =
            edits::resolve(self.code, &self.view, &self.hypothesis.place, &answer.edits)?;
        let chosen = answer.pattern.to_string();
        let chosen =
            self.grounding.entries.iter().find(|entry| entry.id == chosen.trim_matches('"'));
        if let Some(entry) = chosen.filter(|entry| entry.origin == PatternOrigin::BuiltIn) {
            proposal.pattern = entry.id.clone();
        }
        if !answer.message.trim().is_empty() {
            proposal.message = one_line(&answer.message, 300);
        }
        Ok(proposal)
    }
}

impl Synthesis<'_> {
    pub fn run(&self, case: &Case, judge: &mut dyn Judge, run: &mut ModelRun) -> Option<Success> {
        let Hypothesis { name, reason, .. } = case.hypothesis;
        let hypothesis = json!({"name": name, "reason": reason, "snippet": case.snippet()});
        let code = case.code.show(&case.view);
        let (mut messages, schema) =
            prompts::synthesis(self.compiler, &code, &hypothesis, &case.grounding.entries);
        let opening = messages.len();
        let mut unusable = None;
        for _ in 0..=self.repairs {
            let answer: Answer = match self.model.ask(&messages, &schema, self.budget) {
                Ok(answer) => answer,
                Err(error @ Error::TooLong) => {
                    run.complete = false;
                    note(run, &format!("{}: {error}; lower --llm-context", self.model.name()));
                    break;
                }
                Err(_) => break,
            };
            if !answer.confirmed {
                break;
            }
            let amended = case.amended(&answer);
            unusable = amended.as_ref().err().cloned();
            let fault = match amended.map(|proposal| (judge.judge(&proposal), proposal)) {
                Ok((Verdict::Verified { diff, saving_gas }, proposal)) => {
                    return Some(Success { proposal, diff, saving_gas });
                }
                Ok((Verdict::Closed, _)) => break,
                Ok((Verdict::Faulty(fault), _)) | Err(fault) => fault,
            };
            // Only the last try is shown again, so the conversation keeps its size.
            let edits = answer.edits.iter().map(|e| json!({"find": e.find, "replace": e.replace}));
            let said = json!({"confirmed": true, "edits": edits.collect::<Vec<_>>()});
            messages.truncate(opening);
            messages.extend([Message::Assistant(said.to_string()), prompts::repair(&fault)]);
        }
        if let Some(fault) = unusable {
            run.malformed += 1;
            note(run, &format!("{}: a rewrite was dropped: {fault}", self.model.name()));
        }
        None
    }
}
