//! Sorts rows, drops repeats, and finds gaps and contradictions.

use gaswise_schemas::block::BlockRow;

use crate::{BlockFile, Gap, error::Problem, part::Part};

pub(crate) fn merge(part: Part) -> Result<BlockFile, Problem> {
    let Part { mut rows, chain_id, without_base_fee, mut remarks } = part;
    if rows.is_empty() {
        return Err(match without_base_fee {
            0 if remarks.is_empty() => Problem::Empty,
            0 => Problem::Bad(format!("it holds no blocks ({})", remarks.join("; "))),
            _ => Problem::Bad("no block has a base fee; fee timing needs EIP-1559 blocks".into()),
        });
    }
    rows.sort_unstable_by_key(|row| row.number);
    check_times(&rows)?;
    if let Some([row, _]) = rows.array_windows().find(|[a, b]| a.number == b.number && a != b) {
        return Err(Problem::Bad(format!(
            "block {} appears twice with different values, as after a reorg or when chains are \
             mixed; keep the right row",
            row.number
        )));
    }
    let read = rows.len();
    rows.dedup_by_key(|row| row.number);
    rows.shrink_to_fit();
    if times_are_rounded(&rows) {
        rows.iter_mut().for_each(|row| row.timestamp = None);
        remarks.push("times were ignored, since they have lost their seconds".into());
    }
    let gaps = rows
        .array_windows()
        .filter(|[a, b]| a.number + 1 < b.number)
        .map(|[a, b]| Gap { first: a.number + 1, last: b.number - 1 })
        .collect();
    let duplicates = (read - rows.len()) as u64;
    Ok(BlockFile { rows, chain_id, gaps, duplicates, without_base_fee, remarks })
}

fn check_times(rows: &[BlockRow]) -> Result<(), Problem> {
    for [a, b] in rows.array_windows() {
        let cause = match (a.timestamp, b.timestamp) {
            (Some(earlier), Some(later)) if later < earlier && a.number < b.number => format!(
                "block {} is dated before block {}; times must be in UTC or have an offset",
                b.number, a.number
            ),
            (Some(_), None) | (None, Some(_)) => format!(
                "block {} has no time, though others have; fill it in, or remove the column",
                if a.timestamp.is_none() { a.number } else { b.number }
            ),
            _ => continue,
        };
        return Err(Problem::Bad(cause));
    }
    Ok(())
}

/// Spreadsheets save times to the minute, or to six digits, unless told otherwise.
fn times_are_rounded(rows: &[BlockRow]) -> bool {
    rows.iter().all(|row| row.timestamp.is_some_and(|time| time % 10 == 0))
        && rows.array_windows().any(|[a, b]| a.timestamp == b.timestamp)
}
