//! A profile, as tables and as a flame graph.

use std::io;

use gaswise_engine::Profile;
use gaswise_schemas::profile::LineGas;

use crate::{
    Style,
    wording::{count, number, printable},
};

/// Of each table, unless all are asked for.
const ROWS_SHOWN: usize = 15;
const SOURCE_CHARS: usize = 72;

pub fn profile(profile: &Profile, style: Style) -> String {
    let Profile { gas, own_gas, ceiling, .. } = profile;
    let share =
        |part: u64, whole: u64| format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64);
    let mut text = format!(
        "{} used {} gas. The contracts' own code used {} before refunds.\n",
        count(profile.replayed as usize, "transaction"),
        number(*gas),
        number(*own_gas),
    );
    let parts = [
        (i128::from(ceiling.intrinsic), "intrinsic gas and calldata"),
        (ceiling.other_contracts.into(), "other contracts: callers and callees"),
        (ceiling.logs.into(), "logs"),
        (ceiling.needed_stores.into(), "stores that change state, unless variables are packed"),
        (-i128::from(ceiling.refunds), "refunds"),
    ];
    let fixed = parts.into_iter().filter(|(part, _)| *part != 0).map(|(part, name)| {
        vec![number(part), share(part.unsigned_abs() as u64, *gas), name.into()]
    });
    text += &table(&["gas", "share", "what no rewrite removes"], fixed.collect(), style);
    text += &format!(
        "\nThat leaves {} gas ({}): the ceiling for rewrites that keep the layout and the calls.\n",
        number(ceiling.removable),
        share(ceiling.removable, *gas),
    );
    let functions = profile.functions.iter().map(|one| {
        let (name, mean) =
            (format!("{}.{}", one.contract, one.function), one.gas / one.count.max(1));
        vec![number(one.gas), share(one.gas, *own_gas), number(one.count), number(mean), name]
    });
    text += &table(&["own gas", "share", "calls", "each", "function"], functions.collect(), style);
    let lines =
        profile.lines.iter().map(|one| vec![number(one.gas), share(one.gas, *own_gas), label(one)]);
    text += &table(&["own gas", "share", "line"], lines.collect(), style);
    let variables = profile.variables.iter().map(|one| {
        let counts = [one.loads, one.cold_loads, one.stores].map(number);
        [&[number(one.gas), share(one.gas, *own_gas)], &counts[..], std::slice::from_ref(&one.name)]
            .concat()
    });
    text += &table(
        &["own gas", "share", "loads", "cold", "stores", "variable"],
        variables.collect(),
        style,
    );
    text.extend(profile.notes.iter().map(|note| format!("\n{note}\n")));
    printable(&text)
}

/// As SVG. Its width is the gas before refunds.
pub fn flamegraph(profile: &Profile) -> io::Result<Vec<u8>> {
    let mut stacks = vec![
        format!("intrinsic gas and calldata {}", profile.ceiling.intrinsic),
        format!("other contracts {}", profile.ceiling.other_contracts),
    ];
    for function in &profile.functions {
        // A semicolon parts the frames, and a number that ends a name would be read as a second count.
        let frame = |line| printable(&label(line)).replace(';', "").replace(['\n', '\t'], " ");
        let (contract, name) = (&function.contract, &function.function);
        stacks.extend(
            function
                .lines
                .iter()
                .map(|line| format!("{contract};{name};[{}] {}", frame(line), line.gas)),
        );
    }
    let mut options = inferno::flamegraph::Options::default();
    (options.title, options.count_name) = ("Gas before refunds".into(), "gas".into());
    options.deterministic = true;
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut options, stacks.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

fn label(line: &LineGas) -> String {
    match (&line.file, line.line) {
        (Some(file), Some(number)) => {
            format!("{file}:{number}  {}", String::from_iter(line.text.chars().take(SOURCE_CHARS)))
        }
        _ => "the compiler's own code".into(),
    }
}

/// Numbers to the right, then one name.
fn table(header: &[&str], mut rows: Vec<Vec<String>>, style: Style) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let hidden = if style.verbose { 0 } else { rows.split_off(rows.len().min(ROWS_SHOWN)).len() };
    rows.insert(0, header.iter().map(|title| title.to_string()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..header.len() - 1).map(width));
    let mut text = String::from("\n");
    for row in &rows {
        text.extend(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  ")));
        text += &format!("{}\n", row[widths.len()]);
    }
    text.extend((hidden > 0).then(|| format!("and {hidden} more; --verbose shows all\n")));
    text
}
