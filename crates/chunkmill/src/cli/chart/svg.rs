//! Bars and lines as SVG, in the style of the panels of `stats`.

use std::io;

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Series, extent};
use crate::cli::stats::plot::{Area, BARS, Drawn, FAINT, GRID, LABEL_FONT, TITLE_FONT, write};
use crate::cli::stats::profile::{rounded, shortened};

/// They differ for the colour-blind too.
pub const COLOURS: [RGBColor; 7] = [
    BARS,
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];
const WIDTH: u32 = 900;
const LINES_HEIGHT: u32 = 480;
const BAR_HEIGHT: i32 = 26;
const TITLE_HEIGHT: u32 = 52;
const MARGIN: u32 = 18;
const CHARACTER_WIDTH: i32 = 7;
const AXIS_LABELS: usize = 4;

fn page(height: u32, title: &str, draw: impl FnOnce(&Area) -> Drawn) -> io::Result<String> {
    let mut svg = String::new();
    let whole = |page: Area| {
        page.fill(&WHITE)?;
        page.draw_text(title, &TITLE_FONT.into_font().color(&BLACK), (MARGIN as i32, MARGIN as i32))?;
        draw(&page.margin(TITLE_HEIGHT, MARGIN, MARGIN, MARGIN))?;
        page.present()
    };
    whole(SVGBackend::with_string(&mut svg, (WIDTH, TITLE_HEIGHT + height + MARGIN)).into_drawing_area())
        .map_err(io::Error::other)?;
    Ok(svg)
}

fn room_for(texts: &[String]) -> i32 {
    12 + CHARACTER_WIDTH * texts.iter().map(|text| text.chars().count()).max().unwrap_or(0) as i32
}

pub fn bars(labels: &[String], Series { name, values, texts }: &Series) -> io::Result<String> {
    let labels: Vec<_> = labels.iter().map(|label| shortened(label, 40)).collect();
    let (low, high) = extent(values.iter().flatten().copied().chain([0.0]));
    let (left, right) = (room_for(&labels), room_for(texts));
    let room = f64::from((WIDTH - 2 * MARGIN) as i32 - left - right);
    let at = |value: f64| left + ((value - low) / (high - low) * room).round() as i32;
    page(BAR_HEIGHT as u32 * labels.len() as u32, name, |area| {
        for (((label, value), text), top) in
            labels.iter().zip(values).zip(texts).zip((0..).step_by(BAR_HEIGHT as usize))
        {
            let (start, end) = (at(value.unwrap_or(0.0).min(0.0)), at(value.unwrap_or(0.0).max(0.0)));
            area.draw(&Rectangle::new([(start, top + 2), (end, top + BAR_HEIGHT - 2)], BARS.filled()))?;
            write(area, label, (left - 6, top + BAR_HEIGHT / 2), HPos::Right)?;
            write(area, text, (end + 5, top + BAR_HEIGHT / 2), HPos::Left)?;
        }
        Ok(())
    })
}

pub fn lines(along: &Series, series: &[Series]) -> io::Result<String> {
    let rows = along.ascending();
    let xs = extent(rows.iter().map(|row| row.1));
    let (low, high) = extent(series.iter().flat_map(|series| series.values.iter().flatten().copied()));
    let title = match series {
        [only] => format!("{} by {}", only.name, along.name),
        _ => format!("by {}", along.name),
    };
    page(LINES_HEIGHT, &title, |area| {
        let mut chart = ChartBuilder::on(area)
            .margin_top(26)
            .x_label_area_size(26)
            .y_label_area_size(70)
            .build_cartesian_2d(xs.0..xs.1, low - (high - low) / 20.0..high + (high - low) / 20.0)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(FAINT)
            .label_style(LABEL_FONT.into_font().color(&FAINT))
            .x_labels(0)
            .y_label_formatter(&|&tick| rounded(tick))
            .draw()?;
        let mut legend = 70;
        for (series, colour) in series.iter().zip(COLOURS) {
            let points: Vec<_> = rows.iter().map(|&(row, x)| series.values[row].map(|y| (x, y))).collect();
            for stretch in points.split(Option::is_none) {
                // A point with no neighbour would not show as a line.
                let size = if stretch.len() == 1 { 3 } else { 0 };
                let line =
                    LineSeries::new(stretch.iter().flatten().copied(), colour.stroke_width(2).filled());
                chart.draw_series(line.point_size(size))?;
            }
            let name = shortened(&series.name, 12);
            area.draw(&Rectangle::new([(legend, 6), (legend + 14, 10)], colour.filled()))?;
            write(area, &name, (legend + 18, 8), HPos::Left)?;
            legend += 18 + room_for(&[name]);
        }
        // The axis is marked with the values of rows, which may be dates or names.
        for step in 0..AXIS_LABELS {
            let wanted = xs.0 + (xs.1 - xs.0) * step as f64 / (AXIS_LABELS - 1) as f64;
            let Some(&(row, x)) =
                rows.iter().min_by(|a, b| (a.1 - wanted).abs().total_cmp(&(b.1 - wanted).abs()))
            else {
                break;
            };
            let anchor = if x == xs.0 {
                HPos::Left
            } else if x == xs.1 {
                HPos::Right
            } else {
                HPos::Center
            };
            let at = (chart.backend_coord(&(x, low)).0 - MARGIN as i32, LINES_HEIGHT as i32 - 10);
            write(area, &shortened(&along.texts[row], 25), at, anchor)?;
        }
        Ok(())
    })
}
