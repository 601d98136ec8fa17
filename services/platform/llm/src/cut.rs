//! Ollama cuts a prompt that passes its context, and answers without an error. Only the reported
//! usage shows it: older releases keep the whole context, and newer ones half of it and two tokens.

use crate::{Message, estimate_tokens};

/// Half of the smallest context in use.
const SMALLEST_CUT: u64 = 1024;

pub(crate) fn was_cut(messages: &[Message], reported: u64) -> bool {
    let sum = |count: fn(&str) -> u64| messages.iter().map(|one| count(one.text())).sum::<u64>();
    // Contexts are mostly powers of two. A count near one reveals a cut that the count of words misses.
    let is_at_a_limit = (0..u64::BITS).any(|power| reported.abs_diff(1 << power) <= 3);
    reported >= SMALLEST_CUT
        && (reported < sum(fewest_tokens) || (is_at_a_limit && reported < sum(estimate_tokens)))
}

/// Tokenizers first split text into words, and punctuation can join only the word after it.
fn fewest_tokens(text: &str) -> u64 {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let in_run = |run: &str| {
        let words = run.split(|c| !is_word(c)).filter(|word| !word.is_empty()).count();
        words as u64 + u64::from(!run.ends_with(is_word))
    };
    text.split_whitespace().map(in_run).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line has at least 11 tokens, and is estimated at 14.
    fn lines(count: usize) -> [Message; 1] {
        [Message::User("        paid[who] = paid[who] + fee(due);\n".repeat(count))]
    }

    #[test]
    fn a_cut_to_half_of_any_context_or_to_a_usual_whole_one_is_noticed() {
        for (count, reported) in [(380, 2050), (340, 4096), (920, 5002), (3000, 16_386)] {
            assert!(was_cut(&lines(count), reported), "{reported}");
        }
    }

    #[test]
    fn a_whole_prompt_is_not_taken_for_a_cut_one() {
        for (count, reported) in [(380, 4180), (380, 4500), (380, 6000), (140, 2050), (20, 200)] {
            assert!(!was_cut(&lines(count), reported), "{reported}");
        }
    }
}
