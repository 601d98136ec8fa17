//! Numbers as they are spelled: hex, exponents, digit groups, decimal commas and units.

/// Digits past this many cannot change a 64-bit result.
const MAX_DIGITS: u128 = 10u128.pow(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Wei = 0,
    Gwei = 9,
    Ether = 18,
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim_matches(|c: char| !c.is_alphabetic()).to_ascii_lowercase().as_str() {
            "wei" => Some(Self::Wei),
            "gwei" => Some(Self::Gwei),
            "eth" | "ether" => Some(Self::Ether),
            _ => None,
        }
    }
}

/// `digits` × 10^`exponent`, exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Amount {
    digits: u128,
    exponent: i32,
    pub unit: Option<Unit>,
    pub mark: Mark,
}

/// What a number shows of its file's punctuation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Unknown,
    /// This character is the decimal mark.
    Decimal(char),
    /// As in `12,345`, the character may group digits or start decimals. It was read as decimals.
    Doubtful(char),
}

/// The common case: nothing but digits.
#[inline]
pub(crate) fn plain(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > 19 {
        return None;
    }
    text.iter().try_fold(0, |sum: u64, byte| {
        byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'))
    })
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(hex) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            let digits = u128::from_str_radix(hex, 16).ok()?;
            return Some(Self { digits, exponent: 0, unit: None, mark: Mark::Unknown });
        }
        let (text, word) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let unit = match word {
            "" | "gas" => None,
            word => Some(Unit::named(word)?),
        };
        let text = text.trim_end().trim_start_matches(['+', '#']);
        let (text, exponent) = match text.split_once(['e', 'E']) {
            Some((text, exponent)) => (text, Some(exponent.parse::<i16>().ok()?)),
            None => (text, None),
        };
        let (whole, fraction, mark) = split_at_mark(text, exponent.is_some());
        if !grouped_well(whole)
            || !fraction.bytes().all(|byte| byte.is_ascii_digit())
            || whole.len() + fraction.len() == 0
        {
            return None;
        }
        let mut exponent = i32::from(exponent.unwrap_or(0)) - i32::try_from(fraction.len()).ok()?;
        let mut digits = 0;
        for byte in whole.bytes().filter(u8::is_ascii_digit).chain(fraction.bytes()) {
            if digits < MAX_DIGITS {
                digits = digits * 10 + u128::from(byte - b'0');
            } else {
                exponent += 1;
            }
        }
        Some(Self { digits, exponent, unit, mark })
    }

    /// The same spelling, with a doubtful mark taken to group digits.
    pub fn as_grouped(self) -> Self {
        match self.mark {
            Mark::Doubtful(_) => Self { exponent: 0, mark: Mark::Unknown, ..self },
            _ => self,
        }
    }

    pub fn is_whole(self) -> bool {
        self.exponent >= 0
            || 10u128
                .checked_pow(self.exponent.unsigned_abs())
                .map_or(self.digits == 0, |scale| self.digits.is_multiple_of(scale))
    }

    /// The value × 10^`shift`, to the nearest whole number.
    pub fn rounded(self, shift: i32) -> Option<u64> {
        let exponent = self.exponent + shift;
        let scale = 10u128.checked_pow(exponent.unsigned_abs());
        let value = match scale {
            _ if exponent >= 0 => self.digits.checked_mul(scale?)?,
            Some(scale) => self.digits.checked_add(scale / 2)? / scale,
            None => 0,
        };
        value.try_into().ok()
    }

    pub fn approximate(self) -> f64 {
        self.digits as f64 * 10f64.powi(self.exponent)
    }
}

fn split_at_mark(text: &str, has_exponent: bool) -> (&str, &str, Mark) {
    let Some(at) = text.rfind(['.', ',']) else { return (text, "", Mark::Unknown) };
    let (whole, fraction) = (&text[..at], &text[at + 1..]);
    let mark = char::from(text.as_bytes()[at]);
    if whole.contains(mark) {
        return (text, "", Mark::Decimal(if mark == '.' { ',' } else { '.' }));
    }
    let could_group = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !has_exponent;
    if could_group && !whole.starts_with('0') {
        (whole, fraction, Mark::Doubtful(mark))
    } else {
        (whole, fraction, Mark::Decimal(mark))
    }
}

/// Digits alone, or in groups: threes, or twos before the last three as in India.
fn grouped_well(whole: &str) -> bool {
    let separator = |c: char| matches!(c, ',' | '.' | '_' | '\'' | '’') || c.is_whitespace();
    let groups = whole.split(separator).count();
    whole.split(separator).enumerate().all(|(index, group)| {
        let lengths = match index {
            _ if groups == 1 => 0..=usize::MAX,
            0 => 1..=3,
            _ if index + 1 == groups => 3..=3,
            _ => 2..=3,
        };
        lengths.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
    })
}
