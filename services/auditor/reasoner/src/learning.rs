//! Stage 2: new patterns. Each serves its own audit at once, and is kept only with evidence.

use std::collections::BTreeSet;

use gaswise_kb::{Error, KnowledgeBase, built_in, cosine, new_id};
use gaswise_schemas::pattern::{Evidence, Example, Pattern, PatternOrigin};

use crate::{Thresholds, Variant, calibration::above, hypotheses::Hypothesis};

const MAX_DIFF_BYTES: usize = 8000;
const MAX_EXAMPLE_BYTES: usize = 2000;

/// What the knowledge base has to say of a hypothesis.
pub(crate) struct Grounding {
    /// Best first.
    pub entries: Vec<Pattern>,
    pub built_in: &'static Pattern,
    /// The new pattern that a verified rewrite would teach.
    pub candidate: Option<usize>,
}

/// The new patterns of one audit.
#[derive(Default)]
pub(crate) struct Candidates(Vec<Candidate>);

struct Candidate {
    pattern: Pattern,
    vector: Vec<f32>,
    /// The key of the proposal that its evidence comes from.
    verified_as: Option<String>,
}

pub(crate) fn passes_gate(
    hypothesis: &Hypothesis,
    thresholds: &Thresholds,
    variant: Variant,
) -> bool {
    let voices = match variant {
        Variant::StaticKb => return false,
        Variant::SingleModel => 1,
        Variant::Full | Variant::NoSynthesis => 2,
    };
    hypothesis.models.len() >= voices
        && above(hypothesis.confidence, thresholds.learning_confidence)
}

impl Candidates {
    /// The candidate that says what the hypothesis says, unless the base knows or has barred it.
    pub fn admit(
        &mut self,
        base: &KnowledgeBase,
        hypothesis: &Hypothesis,
        vector: &[f32],
        redundancy: f32,
    ) -> Result<Option<usize>, Error> {
        if !base.is_new(vector)? {
            return Ok(None);
        }
        if let Some(known) =
            self.0.iter().position(|other| cosine(vector, &other.vector) > redundancy)
        {
            return Ok(Some(known));
        }
        let pattern = Pattern {
            id: new_id(&hypothesis.name),
            name: hypothesis.name.clone(),
            category: base.nearest_built_in(vector)?.category,
            origin: PatternOrigin::Learned,
            scenario: hypothesis.reason.clone(),
            signs: Vec::new(),
            caution: None,
            examples: Vec::new(),
            evidence: None,
        };
        self.0.push(Candidate { pattern, vector: vector.to_vec(), verified_as: None });
        Ok(Some(self.0.len() - 1))
    }

    /// The nearest entries among the base's and this audit's own.
    pub fn retrieve(
        &self,
        base: &KnowledgeBase,
        vector: &[f32],
        count: usize,
    ) -> Result<Vec<Pattern>, Error> {
        let held = base.nearest(vector, count)?.into_iter();
        let held = held.map(|hit| (hit.similarity.unwrap_or(0.0), hit.pattern));
        let own = self.0.iter().map(|own| (cosine(vector, &own.vector), own.pattern.clone()));
        let mut entries: Vec<_> = held.chain(own).collect();
        entries.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(entries.into_iter().take(count).map(|(_, pattern)| pattern).collect())
    }

    /// The first verified rewrite stays as the evidence.
    pub fn confirm(
        &mut self,
        candidate: usize,
        key: String,
        mut evidence: Evidence,
        example: Example,
    ) {
        let Candidate { pattern, verified_as, .. } = &mut self.0[candidate];
        if verified_as.is_none() {
            *verified_as = Some(key);
            evidence.diff.truncate(evidence.diff.floor_char_boundary(MAX_DIFF_BYTES));
            pattern.evidence = Some(evidence);
            if example.before.len() + example.after.len() <= MAX_EXAMPLE_BYTES {
                pattern.examples.push(example);
            }
        }
    }

    pub fn confirmed(self, stands: impl Fn(&str) -> bool) -> Vec<Pattern> {
        let standing =
            self.0.into_iter().filter(|one| one.verified_as.as_deref().is_some_and(&stands));
        standing.map(|candidate| candidate.pattern).collect()
    }
}

/// The built-in entry that shares the most words with a text: the lookup of `no-synthesis`.
pub(crate) fn by_keyword(text: &str) -> &'static Pattern {
    let words = |text: &str| -> BTreeSet<String> {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3);
        words.map(|word| word.to_lowercase().trim_end_matches('s').to_owned()).collect()
    };
    let wanted = words(text);
    let shared = |text: &str| words(text).intersection(&wanted).count();
    let score = |entry: &&Pattern| 3 * shared(&entry.name) + shared(&entry.scenario);
    built_in().iter().max_by_key(score).unwrap_or(&built_in()[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::tests::claim;

    #[test]
    fn the_gate_needs_two_models_and_confidence_strictly_above_the_threshold() {
        let passes = |confidence, voices, variant| {
            let hypothesis =
                Hypothesis { models: vec![String::new(); voices], ..claim("a", confidence, 0) };
            passes_gate(&hypothesis, &Thresholds::PAPER, variant)
        };
        assert!(passes(0.701, 2, Variant::Full));
        assert!(!passes(1.1 * (0.7 / 1.1), 2, Variant::Full));
        assert!(!passes(1.0, 1, Variant::Full));
        assert!(!passes(1.0, 2, Variant::StaticKb));
        assert!(passes(0.701, 1, Variant::SingleModel));
    }

    #[test]
    fn keywords_find_a_pattern() {
        assert_eq!(by_keyword("Repeated storage read. The variable is loaded twice.").id, "1.2");
    }
}
