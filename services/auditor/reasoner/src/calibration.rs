//! Stage 1: matches two models' hypotheses, and calibrates their confidence.

use crate::{Thresholds, code::overlap, hypotheses::Hypothesis};

/// Keeps rounding error from lifting a value that equals a threshold over it.
const EPSILON: f64 = 1e-7;

pub(crate) fn above(value: f64, threshold: f64) -> bool {
    value > threshold + EPSILON
}

/// Pairs hypotheses one to one. `cosine` compares the reasons of `first[i]` and `second[j]`.
pub(crate) fn calibrate(
    first: &[Hypothesis],
    second: &[Hypothesis],
    cosine: impl Fn(usize, usize) -> f32,
    thresholds: &Thresholds,
) -> Vec<Hypothesis> {
    let mut pairs = Vec::new();
    for (i, a) in first.iter().enumerate() {
        for (j, b) in second.iter().enumerate() {
            let names =
                strsim::normalized_levenshtein(&a.name.to_lowercase(), &b.name.to_lowercase());
            let reasons = f64::from(cosine(i, j));
            if above(names, thresholds.name_similarity)
                && above(reasons, thresholds.reason_similarity)
            {
                pairs.push((overlap(&a.place, &b.place), reasons, i, j));
            }
        }
    }
    // Where one kind of waste occurs twice, each pairs with the claim about the same code.
    pairs.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    let mut lone: [Vec<_>; 2] = [first, second].map(|list| list.iter().map(Some).collect());
    let mut calibrated = Vec::new();
    for (.., i, j) in pairs {
        if let (Some(a), Some(b)) = (lone[0][i], lone[1][j]) {
            (lone[0][i], lone[1][j]) = (None, None);
            let mean = (a.confidence + b.confidence) / 2.0;
            calibrated.push(Hypothesis {
                confidence: (thresholds.agreement_reward * mean).min(1.0),
                models: [a.models.as_slice(), &b.models].concat(),
                ..a.clone()
            });
        }
    }
    calibrated.extend(lone.into_iter().flatten().flatten().map(|hypothesis| Hypothesis {
        confidence: thresholds.lone_penalty * hypothesis.confidence,
        ..hypothesis.clone()
    }));
    calibrated
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn claim(name: &str, confidence: f64, at: usize) -> Hypothesis {
        Hypothesis {
            name: name.into(),
            reason: String::new(),
            confidence,
            place: at..at + 1,
            replacement: None,
            models: vec![format!("model {at}")],
        }
    }

    fn confidences(a: (&str, f64), b: (&str, f64), cosine: f32) -> Vec<f64> {
        let (a, b) = ([claim(a.0, a.1, 0)], [claim(b.0, b.1, 0)]);
        let calibrated = calibrate(&a, &b, |_, _| cosine, &Thresholds::PAPER);
        calibrated.iter().map(|hypothesis| (hypothesis.confidence * 1e9).round() / 1e9).collect()
    }

    #[test]
    fn a_match_needs_both_similarities_strictly_above_their_thresholds() {
        let (matched, alone) = (vec![0.77], vec![0.48, 0.36]);
        // Two letters of ten differ, then three: similarities of 0.8 and exactly 0.7.
        assert_eq!(confidences(("abcdefghij", 0.8), ("ABCDEFGHxx", 0.6), 0.751), matched);
        assert_eq!(confidences(("abcdefghij", 0.8), ("abcdefgxxx", 0.6), 1.0), alone);
        assert_eq!(confidences(("abcdefghij", 0.8), ("abcdefghij", 0.6), 0.75), alone);
    }

    #[test]
    fn confidence_stops_at_one() {
        assert_eq!(confidences(("a", 1.0), ("a", 0.9), 1.0), [1.0]);
    }

    #[test]
    fn each_claim_pairs_once_and_with_the_one_about_the_same_code() {
        let first = [claim("a", 0.5, 1), claim("a", 0.5, 2)];
        let calibrated = calibrate(&first, &[claim("a", 0.5, 2)], |_, _| 1.0, &Thresholds::PAPER);
        let shape: Vec<_> = calibrated.iter().map(|h| (h.place.start, h.models.len())).collect();
        assert_eq!(shape, [(2, 2), (1, 1)]);
    }
}
