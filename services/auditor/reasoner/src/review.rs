//! Takes each part of each file through the three stages.

use std::{collections::VecDeque, ops::Range, thread, time::Instant};

use gaswise_kb::{Library, cosine, describe};
use gaswise_llm::{Budget, Chat, Model};
use gaswise_schemas::{
    pattern::{Evidence, Example, Pattern},
    report::ModelRun,
};

use crate::{
    Judge, Settings, Source, Variant,
    calibration::calibrate,
    code::{Code, View, overlap},
    hypotheses::{Answer, Hypothesis},
    learning::{Candidates, Grounding, by_keyword, passes_gate},
    panel::{Member, note},
    parts, prompts,
    synthesis::{Case, Success, Synthesis},
};

/// The model stages of one audit. No failure of a model or of the knowledge base leaves it:
/// each is noted in the outcome.
pub struct Reasoner {
    settings: Settings,
    library: Library,
    proposers: Vec<Member>,
    reasoner: Member,
    candidates: Candidates,
    run: ModelRun,
}

pub struct Outcome {
    pub run: ModelRun,
    /// New patterns with a verified rewrite. The caller decides whether the base gets them.
    pub learned: Vec<Pattern>,
}

/// What holds for all the files of one compilation.
struct Review<'a> {
    compiler: &'a str,
    budget: &'a Budget,
    judge: &'a mut dyn Judge,
}

impl Reasoner {
    /// Contacts nothing yet.
    pub fn new(settings: Settings, library: Library) -> Result<Self, gaswise_llm::Error> {
        let member =
            |model: &Model| Chat::new(model.clone(), settings.chat.clone()).map(Member::new);
        let voices = if settings.variant == Variant::SingleModel { 1 } else { 2 };
        Ok(Self {
            proposers: settings
                .proposers
                .iter()
                .take(voices)
                .map(member)
                .collect::<Result<_, _>>()?,
            reasoner: member(&settings.reasoner)?,
            settings,
            library,
            candidates: Candidates::default(),
            run: ModelRun { complete: true, ..ModelRun::default() },
        })
    }

    /// Reviews the files of one compilation. `compiler` describes its version and settings.
    pub fn review(
        &mut self,
        sources: &[Source],
        compiler: &str,
        until: Option<Instant>,
        judge: &mut dyn Judge,
    ) {
        let tokens = self.settings.tokens_per_audit.saturating_sub(self.run.tokens);
        let budget = Budget::new(tokens, until);
        let mut review = Review { compiler, budget: &budget, judge };
        // Without embeddings no answer could be used, so none is paid for.
        let outcome = self.library.embedder.model_id().and_then(|_| {
            sources.iter().try_for_each(|source| self.review_file(&Code::new(source), &mut review))
        });
        if let Err(error) = outcome {
            self.run.complete = false;
            note(&mut self.run, &error.to_string());
        }
        self.run.calls += budget.calls();
        self.run.tokens = self.run.tokens.saturating_add(budget.spent());
    }

    /// `stands` says whether the proposal with a key is verified still, after every later check.
    pub fn finish(mut self, stands: impl Fn(&str) -> bool) -> Outcome {
        for member in self.proposers.iter().chain([&self.reasoner]) {
            member.report(&mut self.run);
        }
        Outcome { run: self.run, learned: self.candidates.confirmed(stands) }
    }

    fn review_file(&mut self, code: &Code, review: &mut Review) -> Result<(), gaswise_kb::Error> {
        let whole = (0..code.pieces.len()).collect();
        let mut views = self.split(code, &whole, self.settings.code_tokens());
        // Both models, or two views, may come to the same code with the same pattern.
        let mut seen: Vec<(Range<usize>, String)> = Vec::new();
        while let Some(view) = views.pop_front() {
            if self.reasoner.is_dismissed() || self.proposers.iter().all(Member::is_dismissed) {
                break;
            }
            let claims = match self.propose(code, &view, review) {
                Ok(claims) => claims,
                Err(smaller) => {
                    views.extend(smaller);
                    continue;
                }
            };
            let hypotheses = self.calibrated(claims)?;
            self.run.hypotheses += hypotheses.len();
            for (hypothesis, grounding) in hypotheses.iter().zip(self.ground(&hypotheses)?) {
                let (place, entry) = (&hypothesis.place, &grounding.entries[0].id);
                if seen.iter().any(|(other, id)| overlap(other, place) && id == entry)
                    || review.judge.covers(code.path, &code.bytes(place), &grounding.built_in.id)
                {
                    continue;
                }
                seen.push((place.clone(), entry.clone()));
                let view = parts::focus(code, &view, place);
                self.settle(&Case { code, view, hypothesis, grounding: &grounding }, review);
            }
        }
        Ok(())
    }

    fn split(&mut self, code: &Code, wanted: &View, room: u64) -> VecDeque<View> {
        let parts = parts::split(code, wanted, room);
        for piece in parts.too_long.iter().map(|at| &code.pieces[*at]) {
            let (path, name) = (code.path, piece.name.unwrap_or("a declaration"));
            self.run.complete = false;
            note(&mut self.run, &format!("{path}: {name} does not fit the models' context"));
        }
        parts.views.into()
    }

    /// Each model's hypotheses, or smaller views if this one is too long for one of them.
    fn propose(
        &mut self,
        code: &Code,
        view: &View,
        review: &Review,
    ) -> Result<Vec<Vec<Hypothesis>>, Vec<View>> {
        let with_rewrites = self.settings.variant == Variant::NoSynthesis;
        let (messages, schema) =
            prompts::hypotheses(review.compiler, &code.show(view), with_rewrites);
        let (messages, schema, budget) = (&messages, &schema, review.budget);
        let answers: Vec<Result<Answer, _>> = thread::scope(|scope| {
            let ask = |member| scope.spawn(move || Member::ask(member, messages, schema, budget));
            let asked: Vec<_> = self.proposers.iter().map(ask).collect();
            let answers = asked.into_iter().map(|thread| thread.join());
            answers.map(|answer| answer.unwrap_or_else(|p| std::panic::resume_unwind(p))).collect()
        });
        let refusing = self
            .proposers
            .iter()
            .zip(&answers)
            .find(|(_, answer)| matches!(answer, Err(gaswise_llm::Error::TooLong)));
        if let Some(name) = refusing.map(|(member, _)| member.name().to_owned()) {
            let smaller = parts::halve(code, view);
            if !smaller.is_empty() {
                return Err(smaller);
            }
            // The other model's answer still counts.
            self.run.complete = false;
            note(&mut self.run, &format!("{name}: even the smallest part is too long for it"));
        }
        let checked = answers.into_iter().zip(&self.proposers).map(|(answer, member)| {
            answer
                .map_or(Vec::new(), |answer| answer.check(member.name(), code, view, &mut self.run))
        });
        Ok(checked.collect())
    }

    /// The most confident come first, in case the budget ends.
    fn calibrated(
        &self,
        mut claims: Vec<Vec<Hypothesis>>,
    ) -> Result<Vec<Hypothesis>, gaswise_kb::Error> {
        claims.resize(2, Vec::new());
        let mut hypotheses = claims.concat();
        if self.settings.variant != Variant::SingleModel {
            let reasons: Vec<&str> = hypotheses.iter().map(|claim| claim.reason.as_str()).collect();
            let vectors = self.library.embedder.embed(&reasons)?;
            let cosine = |i: usize, j: usize| cosine(&vectors[i], &vectors[claims[0].len() + j]);
            hypotheses = calibrate(&claims[0], &claims[1], cosine, &self.settings.thresholds);
        }
        hypotheses.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        Ok(hypotheses)
    }

    /// Stage 2 and retrieval. The base is closed again before any model is asked.
    fn ground(&mut self, hypotheses: &[Hypothesis]) -> Result<Vec<Grounding>, gaswise_kb::Error> {
        let Settings { thresholds, variant, .. } = self.settings;
        let texts: Vec<String> = hypotheses.iter().map(|h| describe(&h.name, &h.reason)).collect();
        let vectors =
            self.library.embedder.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
        let base = self.library.open()?;
        let mut groundings = Vec::new();
        for ((hypothesis, text), vector) in hypotheses.iter().zip(&texts).zip(&vectors) {
            let candidate = match passes_gate(hypothesis, &thresholds, variant) {
                true => {
                    self.candidates.admit(&base, hypothesis, vector, self.library.redundancy)?
                }
                false => None,
            };
            groundings.push(if variant == Variant::NoSynthesis {
                let built_in = by_keyword(text);
                Grounding { entries: vec![built_in.clone()], built_in, candidate }
            } else {
                let entries =
                    self.candidates.retrieve(&base, vector, thresholds.retrieved.max(1))?;
                Grounding { entries, built_in: base.nearest_built_in(vector)?, candidate }
            });
        }
        Ok(groundings)
    }

    fn settle(&mut self, case: &Case, review: &mut Review) {
        let success = if self.settings.variant == Variant::NoSynthesis {
            case.without_synthesis(review.judge)
        } else {
            let (model, repairs) = (&self.reasoner, self.settings.repairs);
            let synthesis =
                Synthesis { model, budget: review.budget, compiler: review.compiler, repairs };
            synthesis.run(case, review.judge, &mut self.run)
        };
        let (Some(Success { proposal, diff, saving_gas }), Some(candidate)) =
            (success, case.grounding.candidate)
        else {
            return;
        };
        let before: Vec<&str> =
            proposal.edits.iter().map(|e| &case.code.text[e.range.clone()]).collect();
        let after: Vec<&str> = proposal.edits.iter().map(|edit| edit.text.as_str()).collect();
        // Examples go into later prompts, so they too lose their comments.
        let [before, after] =
            [before, after].map(|passages| crate::code::uncommented(&passages.join("\n")));
        let (confidence, models) = (proposal.basis.confidence, proposal.basis.models);
        let evidence =
            Evidence { contract: proposal.contract, diff, saving_gas, confidence, models };
        self.candidates.confirm(candidate, proposal.key, evidence, Example { before, after });
    }
}
