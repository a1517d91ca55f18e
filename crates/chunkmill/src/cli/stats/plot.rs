//! Draws a panel for each profile: a histogram, or the most frequent values.

use std::io;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::profile::{Profile, rounded, scientific, shortened};

pub const MOST_PANELS: usize = 120;
const PANEL: (u32, u32) = (380, 290);
const TITLE_HEIGHT: u32 = 58;
const MARGIN: u32 = 14;
const AXIS_HEIGHT: u32 = 26;
pub const BARS: RGBColor = RGBColor(66, 120, 176);
pub const FAINT: RGBColor = RGBColor(105, 105, 105);
pub const GRID: RGBColor = RGBColor(228, 228, 228);
pub const TITLE_FONT: (&str, u32) = ("sans-serif", 21);
pub const LABEL_FONT: (&str, u32) = ("sans-serif", 15);

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

pub fn svg(profiles: &[Profile]) -> io::Result<String> {
    // With groups, each is a row and each column stays above itself.
    let in_a_group = profiles.iter().take_while(|profile| profile.group == profiles[0].group).count();
    let across = if (2..=4).contains(&in_a_group) { in_a_group } else { profiles.len().clamp(1, 3) };
    let down = profiles.len().div_ceil(across).max(1);
    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (PANEL.0 * across as u32, PANEL.1 * down as u32));
    draw(page.into_drawing_area(), (down, across), profiles).map_err(io::Error::other)?;
    Ok(svg)
}

fn draw(page: Area, grid: (usize, usize), profiles: &[Profile]) -> Drawn {
    page.fill(&WHITE)?;
    for (panel, profile) in page.split_evenly(grid).iter().zip(profiles) {
        let (heading, body) = panel.margin(0, MARGIN, MARGIN, 2 * MARGIN).split_vertically(TITLE_HEIGHT);
        draw_heading(&heading, profile)?;
        match profile {
            Profile { count: 0, .. } => write(&body, "no values", (0, 20), HPos::Left)?,
            _ if profile.bars.is_empty() => {
                let is_numeric = profile.mean.is_some();
                write(
                    &body,
                    if is_numeric { "no finite range" } else { "no value stands out" },
                    (0, 20),
                    HPos::Left,
                )?;
            }
            _ if profile.labels.is_empty() => draw_histogram(&body, profile)?,
            _ => draw_frequent(&body, profile)?,
        }
    }
    page.present()
}

pub fn write(area: &Area, text: &str, at: (i32, i32), anchor: HPos) -> Drawn {
    area.draw_text(text, &LABEL_FONT.into_font().color(&FAINT).pos(Pos::new(anchor, VPos::Center)), at)
}

fn draw_heading(area: &Area, profile: &Profile) -> Drawn {
    let group = profile.group.iter().map(|(key, value)| format!(", {key} = {value}"));
    let title: String = [profile.name.clone()].into_iter().chain(group).collect();
    area.draw_text(&shortened(&title, 38), &TITLE_FONT.into_font().color(&BLACK), (0, MARGIN as i32))?;
    let nulls = if profile.nulls > 0 { format!(", {} null", profile.nulls) } else { String::new() };
    let distinct = profile.estimate(profile.distinct.to_string());
    write(area, &format!("{} values, {distinct} distinct{nulls}", profile.count), (0, 42), HPos::Left)
}

fn draw_histogram(area: &Area, profile: &Profile) -> Drawn {
    // Dates, and numbers that differ only in late digits, have no axis. Their two ends are written out.
    let axis = profile.span.filter(|&(from, to)| (to - from) > to.abs().max(from.abs()) / 200.0);
    let (from, to) = axis.unwrap_or((0.0, 1.0));
    let tallest = profile.bars.iter().copied().max().unwrap_or(0);
    let left = 16 + 8 * tallest.to_string().len() as u32;
    let mut chart = ChartBuilder::on(area)
        .x_label_area_size(AXIS_HEIGHT)
        .y_label_area_size(left)
        .build_cartesian_2d(from..to, 0..tallest + tallest.div_ceil(20))?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .axis_style(FAINT)
        .label_style(LABEL_FONT.into_font().color(&FAINT))
        .x_labels(if axis.is_some() { 5 } else { 0 })
        .x_label_formatter(&|&tick| if tick.abs() < 1e6 { rounded(tick) } else { scientific(tick) })
        .y_labels(5)
        .draw()?;
    let edge = |bin: usize| from + (to - from) * bin as f64 / profile.bars.len() as f64;
    chart.draw_series(profile.bars.iter().enumerate().map(|(bin, &count)| {
        let mut bar = Rectangle::new([(edge(bin), 0), (edge(bin + 1), count)], BARS.filled());
        bar.set_margin(0, 0, 1, 0);
        bar
    }))?;
    if axis.is_none() {
        let (width, height) = area.dim_in_pixel();
        let baseline = (height - AXIS_HEIGHT / 2) as i32;
        write(area, &shortened(&profile.min, 20), (left as i32, baseline), HPos::Left)?;
        write(area, &shortened(&profile.max, 20), (width as i32, baseline), HPos::Right)?;
    }
    Ok(())
}

fn draw_frequent(area: &Area, profile: &Profile) -> Drawn {
    let labels: Vec<_> = profile.labels.iter().map(|label| shortened(label, 18)).collect();
    let tallest = profile.bars.iter().copied().max().unwrap_or(1);
    let (width, height) = area.dim_in_pixel();
    let left = 12 + 7 * labels.iter().map(|label| label.chars().count()).max().unwrap_or(0) as i32;
    let room = width as i32 - left - 8 * (tallest.to_string().len() as i32 + 1);
    let step = (height as i32 / labels.len() as i32).min(28);
    for ((label, &count), row) in labels.iter().zip(&profile.bars).zip(0..) {
        let (top, end) = (row * step, left + (f64::from(room) * count as f64 / tallest as f64).ceil() as i32);
        area.draw(&Rectangle::new([(left, top + 2), (end, top + step - 1)], BARS.filled()))?;
        write(area, label, (left - 6, top + step / 2), HPos::Right)?;
        write(area, &profile.estimate(count.to_string()), (end + 5, top + step / 2), HPos::Left)?;
    }
    Ok(())
}
