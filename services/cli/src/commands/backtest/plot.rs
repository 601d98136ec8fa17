//! A backtest's frontiers as an SVG chart.

use gaswise_timing::backtest::Report;
use plotters::prelude::*;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
];
const FONT: &str = "sans-serif";

pub fn svg(report: &Report) -> anyhow::Result<String> {
    let points = || report.policies.iter().flat_map(|(_, policy)| &policy.frontier);
    let longest_s = points().map(|point| point.wait_s).fold(1.0, f64::max);
    let lowest = points().map(|point| point.saving_pct).fold(0.0, f64::min);
    let highest = points().map(|point| point.saving_pct).fold(0.1, f64::max);
    let room = (highest - lowest) / 20.0;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (900, 560)).into_drawing_area();
    area.fill(&WHITE)?;
    let title =
        format!("Saving by mean wait, blocks {} to {}", report.first_test_block, report.last_block);
    let mut chart = ChartBuilder::on(&area)
        .caption(title, (FONT, 22))
        .margin(16)
        .x_label_area_size(48)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..longest_s * 1.02, lowest - room..highest + room)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style((FONT, 16))
        .x_label_formatter(&|wait| format!("{wait:.0}"))
        .x_desc("Mean wait, s")
        .y_desc("Saving, %")
        .draw()?;
    for ((name, policy), colour) in report.policies.iter().zip(COLOURS.into_iter().cycle()) {
        let line = policy.frontier.iter().map(|point| (point.wait_s, point.saving_pct));
        let dot = if policy.frontier.len() == 1 { 4 } else { 0 };
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(line, style).point_size(dot))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .background_style(WHITE.mix(0.85))
        .label_font((FONT, 16))
        .draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}
