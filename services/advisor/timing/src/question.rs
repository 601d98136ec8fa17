//! What a user asks: a deadline, how much of it has passed, and a patience.

use std::time::Duration;

use gaswise_schemas::advice::Patience;

const SHORTEST_DEADLINE: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_DEADLINE: Duration = Duration::from_secs(24 * 3600);

/// A request for advice, with every value in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Question {
    deadline: Duration,
    waited: Duration,
    patience: Patience,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuestionError {
    #[error("{0} must be a duration with a unit, such as 90s, 10m or 1h30m")]
    NotADuration(&'static str),
    #[error("deadline must be between 1s and 24h")]
    DeadlineOutOfRange,
    #[error("patience must be low, medium or high")]
    UnknownPatience,
}

impl Question {
    /// Absent values are 10m, 0s and medium. Having waited past the deadline is no error: a late
    /// client must still be told to submit.
    pub fn parse(
        deadline: Option<&str>,
        waited: Option<&str>,
        patience: Option<&str>,
    ) -> Result<Self, QuestionError> {
        let deadline = duration("deadline", deadline.unwrap_or("10m"))?;
        if !(SHORTEST_DEADLINE..=LONGEST_DEADLINE).contains(&deadline) {
            return Err(QuestionError::DeadlineOutOfRange);
        }
        let waited = duration("waited", waited.unwrap_or("0s"))?;
        let patience = patience.unwrap_or("medium").trim();
        let patience = Patience::ALL
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(patience))
            .ok_or(QuestionError::UnknownPatience)?;
        Ok(Self { deadline, waited, patience })
    }

    /// The same request, some time later.
    #[must_use]
    pub fn after(self, elapsed: Duration) -> Self {
        Self { waited: self.waited.saturating_add(elapsed), ..self }
    }

    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    pub fn waited(&self) -> Duration {
        self.waited
    }

    pub fn patience(&self) -> Patience {
        self.patience
    }

    /// The time until the deadline.
    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_sub(self.waited)
    }
}

fn duration(name: &'static str, text: &str) -> Result<Duration, QuestionError> {
    humantime::parse_duration(text.trim()).map_err(|_| QuestionError::NotADuration(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_values_take_their_defaults() {
        assert_eq!(
            Question::parse(None, None, None),
            Question::parse(Some("600s"), Some("0"), Some("Medium"))
        );
    }

    #[test]
    fn values_out_of_range_are_refused_and_never_clamped() {
        for deadline in ["0s", "999ms", "24h 1s", "3years"] {
            let refused = Question::parse(Some(deadline), None, None);
            assert_eq!(refused, Err(QuestionError::DeadlineOutOfRange), "{deadline}");
        }
        for waited in ["", "-1s", "600", "soon", "99999999999999999999999h"] {
            let refused = Question::parse(None, Some(waited), None);
            assert_eq!(refused, Err(QuestionError::NotADuration("waited")), "{waited}");
        }
        assert_eq!(Question::parse(None, None, Some("max")), Err(QuestionError::UnknownPatience));
    }

    #[test]
    fn waiting_past_the_deadline_leaves_no_time() {
        let question = Question::parse(Some("1m"), Some("59.5s"), None).unwrap();
        assert_eq!(question.remaining(), Duration::from_millis(500));
        assert_eq!(question.after(Duration::MAX).remaining(), Duration::ZERO);
    }
}
