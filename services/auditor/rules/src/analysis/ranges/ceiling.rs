//! An upper bound that may grow with the number of additions that were ever run.

use alloy_primitives::U256;

/// No contract runs 2^62 additions: at 20 gas each and a billion gas a second, that takes over
/// 2,000 years.
const STEP_BITS: usize = 62;
/// Clients keep a block's time and number in 64 bits. The last bit is left for a duration.
const TIME_BITS: usize = 63;

/// A value is at most `base + rate × steps`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ceiling {
    base: U256,
    rate: U256,
    rests_on_time: bool,
    rests_on_counting: bool,
}

impl Ceiling {
    pub fn exactly(base: U256) -> Self {
        Self { base, ..Self::default() }
    }

    pub fn time() -> Self {
        Self { rests_on_time: true, ..Self::exactly(U256::ONE << TIME_BITS) }
    }

    pub fn most(self) -> U256 {
        self.base.saturating_add(self.rate.saturating_shl(STEP_BITS))
    }

    /// What it takes for granted, if anything.
    pub fn assumption(self) -> Option<String> {
        let time = format!("a block's time and number stay below 2^{TIME_BITS}");
        let counting = format!("nothing is counted up 2^{STEP_BITS} times");
        match (self.rests_on_time, self.rests_on_counting) {
            (true, true) => Some(format!("{time} and {counting}")),
            (true, false) => Some(time),
            (false, true) => Some(counting),
            (false, false) => None,
        }
    }

    fn with(self, other: Self, base: U256, rate: U256) -> Self {
        Self {
            base,
            rate,
            rests_on_time: self.rests_on_time || other.rests_on_time,
            rests_on_counting: self.rests_on_counting || other.rests_on_counting,
        }
    }

    /// Of a value that is the one or the other.
    pub fn or(self, other: Self) -> Self {
        self.with(other, self.base.max(other.base), self.rate.max(other.rate))
    }

    /// Of a value that is below both.
    pub fn least(self, other: Self) -> Self {
        if other.most() < self.most() { other } else { self }
    }

    pub fn within(self, max: U256) -> Self {
        Self::exactly(max).least(self)
    }

    pub fn plus(self, other: Self) -> Self {
        self.with(other, self.base.saturating_add(other.base), self.rate.saturating_add(other.rate))
    }

    pub fn times(self, other: Self) -> Self {
        self.with(other, self.most().saturating_mul(other.most()), U256::ZERO)
    }

    pub fn over(self, divisor: U256) -> Self {
        self.with(self, self.most() / divisor.max(U256::ONE), U256::ZERO)
    }

    pub fn less_one(self) -> Self {
        Self { base: self.base.saturating_sub(U256::ONE), ..self }
    }

    /// Of the sum of such values, when there are this many, or any number that can be run.
    pub fn repeated(self, runs: Option<u64>) -> Self {
        match runs {
            Some(runs) => self.times(Self::exactly(U256::from(runs))),
            None if self.most().is_zero() => self,
            None => Self { base: U256::ZERO, rate: self.most(), rests_on_counting: true, ..self },
        }
    }
}
