//! What a user asks: a deadline, how much of it has passed, a patience and a ceiling.

use std::time::Duration;

use chrono::DateTime;
use gaswise_schemas::{Wei, advice::Patience};

const SHORTEST_DEADLINE: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_DEADLINE: Duration = Duration::from_secs(24 * 3600);

/// A request for advice, with every value in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Question {
    deadline: Duration,
    waited: Duration,
    patience: Patience,
    ceiling: Option<Wei>,
}

/// A request as a user writes it. Absent values are those of [`Question::default`].
#[derive(Clone, Copy, Debug, Default)]
pub struct QuestionText<'a> {
    /// A duration, or an RFC 3339 time.
    pub deadline: Option<&'a str>,
    pub waited: Option<&'a str>,
    pub patience: Option<&'a str>,
    pub max_fee_gwei: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuestionError {
    #[error("{0} must be a duration with a unit, such as 90s, 10m or 1h30m")]
    NotADuration(&'static str),
    #[error(
        "deadline must be a duration with a unit, such as 90s or 10m, or a time with its zone, such \
         as 2030-01-31T18:00:00Z"
    )]
    NotADeadline,
    #[error("the max fee must be a number of gwei, from 0.000000001 (one wei) to 1000000000")]
    NotAFee,
    #[error("deadline must be between 1s and 24h")]
    DeadlineOutOfRange,
    #[error("patience must be low, medium or high")]
    UnknownPatience,
}

/// Ten minutes at medium patience, with no ceiling.
impl Default for Question {
    fn default() -> Self {
        let (deadline, waited) = (Duration::from_secs(600), Duration::ZERO);
        Self { deadline, waited, patience: Patience::Medium, ceiling: None }
    }
}

impl Question {
    /// A request that has not waited yet.
    pub fn new(deadline: Duration, patience: Patience) -> Result<Self, QuestionError> {
        if !(SHORTEST_DEADLINE..=LONGEST_DEADLINE).contains(&deadline) {
            return Err(QuestionError::DeadlineOutOfRange);
        }
        Ok(Self { deadline, patience, ..Self::default() })
    }

    /// `now_ms` places a deadline that is a time. Having waited past the deadline is no error: a
    /// late client must still be told to submit.
    pub fn parse(text: QuestionText, now_ms: u64) -> Result<Self, QuestionError> {
        let usual = Self::default();
        let waited = text.waited.map_or(Ok(usual.waited), |waited| {
            humantime::parse_duration(waited.trim()).or(Err(QuestionError::NotADuration("waited")))
        })?;
        let patience = text.patience.map_or(Ok(usual.patience), patience)?;
        let (deadline, waited) = match text.deadline.map(str::trim) {
            None => (usual.deadline, waited),
            Some(deadline) => match humantime::parse_duration(deadline) {
                Ok(deadline) => (deadline, waited),
                Err(_) => {
                    let left = time_until(deadline, now_ms)?;
                    let whole =
                        left.saturating_add(waited).clamp(SHORTEST_DEADLINE, LONGEST_DEADLINE);
                    (whole.max(left), whole.saturating_sub(left))
                }
            },
        };
        let ceiling = text.max_fee_gwei.map(gwei_as_wei).transpose()?;
        Ok(Self { waited, ceiling, ..Self::new(deadline, patience)? })
    }

    /// The query with which the API reads this same request.
    pub fn query(&self) -> Vec<(&'static str, String)> {
        let mut query = vec![
            ("deadline", format!("{}ms", self.deadline.as_millis())),
            ("waited", format!("{}ms", self.waited.min(self.deadline).as_millis())),
            ("patience", self.patience.to_string()),
        ];
        query.extend(self.ceiling.map(|ceiling| ("max_fee_gwei", ceiling.gwei().to_string())));
        query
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

    pub fn ceiling(&self) -> Option<Wei> {
        self.ceiling
    }

    /// The time until the deadline.
    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_sub(self.waited)
    }
}

fn patience(text: &str) -> Result<Patience, QuestionError> {
    let is_named = |known: &Patience| known.name().eq_ignore_ascii_case(text.trim());
    Patience::ALL.into_iter().find(is_named).ok_or(QuestionError::UnknownPatience)
}

fn time_until(text: &str, now_ms: u64) -> Result<Duration, QuestionError> {
    // In a URL, the plus of an offset that nobody escaped arrives as a space.
    let restored = || text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
    let time = DateTime::parse_from_rfc3339(text)
        .or_else(|_| DateTime::parse_from_rfc3339(&restored().unwrap_or_default()))
        .or(Err(QuestionError::NotADeadline))?;
    let time_ms = u64::try_from(time.timestamp_millis()).unwrap_or(0);
    Ok(Duration::from_millis(time_ms.saturating_sub(now_ms)))
}

fn gwei_as_wei(text: &str) -> Result<Wei, QuestionError> {
    let gwei = text.trim().parse::<f64>().ok().filter(|gwei| (1e-9..=1e9).contains(gwei));
    Ok(Wei((gwei.ok_or(QuestionError::NotAFee)? * 1e9).round() as u128))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// 2030-01-31T18:00:00Z.
    const NOW_MS: u64 = 1_896_112_800_000;

    /// From a deadline, the time waited, a patience and a ceiling, with commas or spaces between.
    pub fn parse(words: &str) -> Result<Question, QuestionError> {
        let mut words = words.split(if words.contains(',') { ',' } else { ' ' });
        let [deadline, waited, patience, max_fee_gwei] = std::array::from_fn(|_| words.next());
        Question::parse(QuestionText { deadline, waited, patience, max_fee_gwei }, NOW_MS)
    }

    #[test]
    fn absent_values_take_their_defaults() {
        assert_eq!(Question::parse(QuestionText::default(), 0), parse("600s 0 Medium"));
    }

    #[test]
    fn values_out_of_range_are_refused_and_never_clamped() {
        for deadline in ["0s", "999ms", "24h1s", "3years", "2030-02-01T18:00:01Z"] {
            assert_eq!(parse(deadline), Err(QuestionError::DeadlineOutOfRange), "{deadline}");
        }
        for deadline in ["", "600", "2030-01-31", "2030-01-31T18:10:00"] {
            assert_eq!(parse(deadline), Err(QuestionError::NotADeadline), "{deadline}");
        }
        for waited in ["", "-1s", "600", "soon", "99999999999999999999999h"] {
            let refused = parse(&format!("10m {waited}"));
            assert_eq!(refused, Err(QuestionError::NotADuration("waited")), "{waited}");
        }
        for fee in ["", "0", "-1", "NaN", "inf", "1e-10", "20gwei"] {
            assert_eq!(parse(&format!("10m 0s low {fee}")), Err(QuestionError::NotAFee), "{fee}");
        }
        assert_eq!(parse("10m 0s max"), Err(QuestionError::UnknownPatience));
    }

    #[test]
    fn a_deadline_may_be_a_time_in_any_zone() {
        for time in
            ["31T18:10:00Z", "31t13:10:00.000-05:00", "31 20:10:00+02:00", "31T20:10:00 02:00"]
        {
            assert_eq!(parse(&format!("2030-01-{time},0s")), parse("10m"), "{time}");
        }
        assert_eq!(parse("2030-01-31T18:10:00Z 5m"), parse("15m 5m"));
        assert_eq!(parse("2030-01-31T18:00:00.25Z").unwrap().remaining().as_millis(), 250);
        assert_eq!(parse("1960-01-01T00:00:00Z").unwrap().remaining(), Duration::ZERO);
    }

    #[test]
    fn a_query_reads_back_as_the_same_question() {
        let question = parse("90s 1.5s high 12.000000345").unwrap();
        assert_eq!(question.ceiling(), Some(Wei(12_000_000_345)));
        let values = Vec::from_iter(question.query().into_iter().map(|(_, value)| value));
        assert_eq!(parse(&values.join(" ")), Ok(question));
    }

    #[test]
    fn waiting_past_the_deadline_leaves_no_time() {
        let question = parse("1m 59.5s").unwrap();
        assert_eq!(question.remaining(), Duration::from_millis(500));
        assert_eq!(question.after(Duration::MAX).remaining(), Duration::ZERO);
    }
}
