//! Times as they are spelled: Unix time in any unit, dates, and spreadsheet serial numbers.

use std::ops::Range;

use chrono::{NaiveDate, NaiveTime};
use gaswise_schemas::block::BlockRow;

use crate::number::Amount;

const DAY_S: u64 = 86_400;
/// Spreadsheets count days from 1899-12-30, which makes this 1970-01-01.
const SERIAL_EPOCH: u64 = 25_569;
/// The serial numbers of 2009 to 2118.
const SERIALS: Range<u64> = 40_000..80_000;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// Unix seconds from seconds, milliseconds, microseconds or nanoseconds.
#[inline]
pub(crate) fn seconds(mut unix: u64) -> u64 {
    // As seconds, this is the year 5138.
    while unix >= 100_000_000_000 {
        unix /= 1000;
    }
    unix
}

/// Reads the times of one file, and settles what one cell alone may not show.
#[derive(Default)]
pub(crate) struct Times {
    /// For dates like 01/02/2024: the row, and its time with the day first and the month first.
    either: Vec<(usize, [Option<u64>; 2])>,
    serials: bool,
}

impl Times {
    pub fn read(&mut self, row: usize, text: &str) -> Option<u64> {
        if let Some(amount) = Amount::parse(text).filter(|amount| amount.unit.is_none()) {
            let days = amount.approximate();
            if !amount.is_whole() && SERIALS.contains(&(days as u64)) {
                self.serials = true;
                return Some(((days - SERIAL_EPOCH as f64) * DAY_S as f64).round() as u64);
            }
            return Some(seconds(
                amount
                    .as_grouped()
                    .rounded(3)
                    .map_or_else(|| amount.rounded(0), |thousandths| Some(thousandths / 1000))?,
            ));
        }
        let readings = Spelled::parse(text)?.readings()?;
        if readings[0] != readings[1] {
            self.either.push((row, readings));
        }
        readings[0].or(readings[1])
    }

    pub fn settle(self, rows: &mut [BlockRow]) -> Result<(), String> {
        if self.serials {
            // Midnight is a whole serial number, and was read as Unix time.
            let times = rows.iter_mut().filter_map(|row| row.timestamp.as_mut());
            for time in times.filter(|time| SERIALS.contains(time)) {
                *time = (*time - SERIAL_EPOCH) * DAY_S;
            }
        }
        let Some((first, _)) = self.either.first() else { return Ok(()) };
        // Blocks are seconds apart, so the wrong order stretches any file that passes midnight.
        let span = |order: usize| {
            let mut either = self.either.iter().peekable();
            let (mut low, mut high) = (u64::MAX, 0);
            for (index, row) in rows.iter().enumerate() {
                let time = match either.next_if(|(at, _)| *at == index) {
                    Some((_, readings)) => readings[order]?,
                    None if row.timestamp.is_none() => continue,
                    None => row.timestamp?,
                };
                (low, high) = (low.min(time), high.max(time));
            }
            Some(high - low)
        };
        let order = match (span(0), span(1)) {
            (Some(day), Some(month)) if day != month => usize::from(month < day),
            (Some(_), None) => 0,
            (None, Some(_)) => 1,
            _ => {
                return Err(format!(
                    "the date of block {} is ambiguous: the day or the month may come first; \
                     write dates like 2024-01-31 12:00:11, or as Unix seconds",
                    rows[*first].number
                ));
            }
        };
        for (index, readings) in self.either {
            rows[index].timestamp = readings[order];
        }
        Ok(())
    }
}

/// A date and time, taken apart. chrono's own parsers each take one fixed spelling.
#[derive(Default)]
struct Spelled<'a> {
    numbers: Vec<&'a str>,
    month: Option<u32>,
    dotted: bool,
    clock: NaiveTime,
    offset_s: i64,
}

impl<'a> Spelled<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut spelled = Self::default();
        let mut date = text;
        if let Some(colon) = text.find(':') {
            date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
            let rest = &text[date.len()..];
            let end = rest.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c));
            let (clock, zone) = rest.split_at(end.unwrap_or(rest.len()));
            spelled.read_clock(clock, &zone.trim().to_ascii_lowercase())?;
        }
        let date = date.trim_end_matches(['T', 't']);
        spelled.dotted = date.contains('.');
        for word in date.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            if word.bytes().all(|byte| byte.is_ascii_digit()) {
                spelled.numbers.push(word);
                continue;
            }
            let start = word.get(..3)?.to_ascii_lowercase();
            if !WEEKDAYS.contains(&start.as_str()) {
                spelled.month = Some(MONTHS.iter().position(|name| *name == start)? as u32 + 1);
            }
        }
        Some(spelled)
    }

    fn read_clock(&mut self, clock: &str, mut zone: &str) -> Option<()> {
        let mut parts = clock.split(['.', ',']).next()?.split(':').map(str::parse::<u32>);
        let (mut hour, minute) = (parts.next()?.ok()?, parts.next()?.ok()?);
        let second = parts.next().unwrap_or(Ok(0)).ok()?;
        for (half, hours) in [("am", 0), ("pm", 12)] {
            if let Some(rest) = zone.strip_prefix(half) {
                (hour, zone) = (hour % 12 + hours, rest);
            }
        }
        self.clock = NaiveTime::from_hms_opt(hour, minute, second)?;
        let offset = zone.replace("utc", "").replace("gmt", "").replace(['z', ' ', '(', ')'], "");
        let sign = match offset.as_bytes() {
            [] | [b'+'] => return Some(()),
            [b'+', ..] => 1,
            [b'-', ..] => -1,
            _ => return None,
        };
        let digits = offset[1..].replace(':', "");
        let value = i64::from(digits.parse::<u16>().ok()?);
        let minutes = if digits.len() > 2 { value / 100 * 60 + value % 100 } else { value * 60 };
        self.offset_s = sign * minutes * 60;
        Some(())
    }

    /// Unix seconds with the day first, and with the month first.
    fn readings(&self) -> Option<[Option<u64>; 2]> {
        let at = |year: &str, month: Option<u32>, day: &str| {
            let year = year.parse::<i32>().ok()? + if year.len() == 2 { 2000 } else { 0 };
            let date = NaiveDate::from_ymd_opt(year, month?, day.parse().ok()?)?;
            u64::try_from(date.and_time(self.clock).and_utc().timestamp() - self.offset_s).ok()
        };
        Some(match (self.numbers.as_slice(), self.month) {
            ([year, day], Some(_)) if year.len() == 4 => [at(year, self.month, day); 2],
            ([day, year], Some(_)) => [at(year, self.month, day); 2],
            ([year, month, day], None) if year.len() == 4 => [at(year, month.parse().ok(), day); 2],
            ([day, month, year], None) if self.dotted => [at(year, month.parse().ok(), day); 2],
            ([a, b, year], None) => [at(year, b.parse().ok(), a), at(year, a.parse().ok(), b)],
            _ => return None,
        })
    }
}
