//! Draws a grid as a heat map, with its axes and a colour bar.

use std::io;
use std::ops::Range;

use chunkmill::tasks::Axis;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::grid::Grid;
use super::scale::Scale;

const SIZE: (u32, u32) = (1180, 720);
const BAR_WIDTH: u32 = 130;
const BAR_STEPS: u32 = 128;
const MARGIN: u32 = 16;
const TIME_LABELS_HEIGHT: u32 = 50;
const TITLE_FONT: (&str, u32) = ("sans-serif", 26);
const LABEL_FONT: (&str, u32) = ("sans-serif", 18);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

pub struct Picture<'a> {
    pub title: String,
    /// What the colours stand for.
    pub quantity: &'a str,
    pub axis: &'a Axis,
    pub grid: &'a Grid,
    pub scale: Scale,
}

impl Picture<'_> {
    pub fn to_svg(&self) -> io::Result<String> {
        self.to_svg_across("time (s)")
    }

    /// For a grid whose columns are something else than times.
    pub fn to_svg_across(&self, across: &str) -> io::Result<String> {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, SIZE).into_drawing_area(), across)
            .map_err(io::Error::other)?;
        // Smoothed edges would show as lines between the cells.
        Ok(svg.replacen("<svg ", "<svg shape-rendering=\"crispEdges\" ", 1))
    }

    fn draw(&self, page: Area, across: &str) -> Drawn {
        page.fill(&WHITE)?;
        let below_title = page.margin(MARGIN, 0, 0, 0).titled(&self.title, TITLE_FONT)?;
        let (map, bar) = below_title.split_horizontally(SIZE.0 - BAR_WIDTH);
        self.draw_map(&map, across)?;
        self.draw_bar(&bar)?;
        page.present()
    }

    fn draw_map(&self, area: &Area, across: &str) -> Drawn {
        let Grid { time_edges, axis_edges, cells } = self.grid;
        let (factor, prefix) = unit_prefix(self.axis);
        let axis_edges: Vec<f64> = axis_edges.iter().map(|edge| edge / factor).collect();
        let (times, alongs) = (extent(time_edges), extent(&axis_edges));
        let mut chart = ChartBuilder::on(area)
            .margin(MARGIN)
            .x_label_area_size(TIME_LABELS_HEIGHT)
            .y_label_area_size(70)
            .build_cartesian_2d(times.clone(), alongs.clone())?;
        for (time, column) in time_edges.windows(2).zip(cells) {
            chart.draw_series(axis_edges.windows(2).zip(column).map(|(along, &value)| {
                Rectangle::new([(time[0], along[0]), (time[1], along[1])], self.scale.colour(value).filled())
            }))?;
        }
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(LABEL_FONT)
            .x_desc(across)
            .y_desc(format!("{} ({prefix}{})", self.axis.name, self.axis.unit))
            .x_label_formatter(&|&time| number(time, &times))
            .y_label_formatter(&|&along| number(along, &alongs))
            .draw()
    }

    fn draw_bar(&self, area: &Area) -> Drawn {
        let Scale { low, high, logarithmic, .. } = self.scale;
        let mut chart = ChartBuilder::on(area)
            .margin(MARGIN)
            .margin_left(4)
            .margin_bottom(MARGIN + TIME_LABELS_HEIGHT)
            .right_y_label_area_size(86)
            .build_cartesian_2d(0.0..1.0, low..high)?;
        let at = |step: u32| low + (high - low) * f64::from(step) / f64::from(BAR_STEPS);
        chart.draw_series((0..BAR_STEPS).map(|step| {
            let colour = self.scale.colour_at(at(step).midpoint(at(step + 1)));
            Rectangle::new([(0.0, at(step)), (1.0, at(step + 1))], colour.filled())
        }))?;
        let label = |&value: &f64| match logarithmic {
            true if (value - value.round()).abs() < 1e-9 => format!("1e{}", value.round() as i32),
            true => String::new(),
            false => number(value, &(low..high)),
        };
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(LABEL_FONT)
            .y_desc(self.quantity)
            .y_labels(12)
            .y_label_formatter(&label)
            .draw()
    }
}

fn extent(edges: &[f64]) -> Range<f64> {
    edges[0]..edges[edges.len() - 1]
}

/// Turns 250000 Hz into 250 kHz, and 0.0005 s into 500 µs.
pub fn unit_prefix(axis: &Axis) -> (f64, &'static str) {
    let largest = axis.values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")];
    let fitting = prefixes.into_iter().find(|&(factor, _)| largest >= factor);
    fitting.filter(|_| ["Hz", "s"].contains(&axis.unit.as_str())).unwrap_or((1.0, ""))
}

/// A tick's value without the noise in its last digits.
fn number(value: f64, axis: &Range<f64>) -> String {
    let rounded = format!("{value:.12e}").parse().unwrap_or(value);
    if value.abs() < (axis.end - axis.start).abs() * 1e-9 {
        "0".to_owned()
    } else if rounded.abs() < 1e-3 {
        format!("{rounded:e}")
    } else {
        rounded.to_string()
    }
}
