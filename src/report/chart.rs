//! Lines and bands on axes, as SVG or in a terminal. Only this file knows the plotting library.

use kuva::prelude::*;

pub const MEASURED: &str = "#6b7785";
pub const COLOURS: [&str; 10] =
    ["#1f77b4", "#e8710a", "#2a9d5c", "#c4314b", "#8559b8", "#8c564b", "#d45fb0", "#17a2b8", "#9a9a1e", "#444444"];
const PALE: &str = "#9ecae1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Canvas {
    Svg,
    /// With so many columns.
    Terminal(usize),
}

pub struct Chart {
    canvas: Canvas,
    title: String,
    /// `None` for Unix times.
    x_label: Option<String>,
    x_range: (f64, f64),
    plots: Vec<Plot>,
}

fn one_line(text: &str) -> String {
    format!("{:.100}", text.replace(char::is_control, " "))
}

impl Chart {
    pub fn over_time(canvas: Canvas, title: &str) -> Self {
        Self { canvas, title: one_line(title), x_label: None, x_range: (f64::MAX, f64::MIN), plots: Vec::new() }
    }

    pub fn over(canvas: Canvas, title: &str, x_label: &str) -> Self {
        Self { x_label: Some(x_label.into()), ..Self::over_time(canvas, title) }
    }

    /// An empty name keeps it out of the legend. The line stops at each NaN.
    pub fn line(&mut self, name: &str, colour: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let points: Vec<_> = points.into_iter().collect();
        self.x_range = points.iter().fold(self.x_range, |(low, high), &(x, _)| (low.min(x), high.max(x)));
        for (index, run) in points.split(|point| point.1.is_nan()).filter(|run| !run.is_empty()).enumerate() {
            let line = LinePlot::new().with_data(run.iter().copied()).with_color(colour).with_stroke_width(1.5);
            let named = index == 0 && !name.is_empty() && self.canvas == Canvas::Svg;
            self.plots.push(Plot::Line(if named { line.with_legend(one_line(name)) } else { line }));
        }
    }

    /// Each point has a low and a high value.
    pub fn band(&mut self, points: &[(f64, [f64; 2])]) {
        let edge = |side: usize| points.iter().map(move |point| point.1[side]);
        let xs = || points.iter().map(|point| point.0);
        if self.canvas == Canvas::Svg {
            self.plots
                .push(Plot::Band(BandPlot::new(xs(), edge(0), edge(1)).with_color(COLOURS[0]).with_opacity(0.25)));
        } else {
            [0, 1].into_iter().for_each(|side| self.line("", PALE, xs().zip(edge(side))));
        }
    }

    fn laid_out(self) -> (Vec<Plot>, Layout) {
        let (start, end) = self.x_range;
        let layout =
            Layout::auto_from_plots(&self.plots).with_title(self.title).with_x_axis_min(start).with_x_axis_max(end);
        let layout = match self.x_label {
            Some(label) => layout.with_x_label(label),
            None => layout.with_x_datetime(time_axis(end - start)),
        };
        (self.plots, layout)
    }
}

/// About six ticks.
fn time_axis(seconds: f64) -> DateTimeAxis {
    match (seconds / 360.0) as usize {
        minutes @ ..30 => DateTimeAxis::minutes("%H:%M").with_step(minutes.max(1).next_multiple_of(5)),
        minutes @ ..360 => DateTimeAxis::hours("%H:%M").with_step(minutes.div_ceil(60)),
        minutes => DateTimeAxis::days("%b %d").with_step((minutes / 1_440).max(1)),
    }
}

/// One below the other.
pub fn render(charts: Vec<Chart>, canvas: Canvas) -> String {
    const ROWS: u32 = 18;
    let charts = charts.into_iter().filter(|chart| !chart.plots.is_empty()).map(Chart::laid_out);
    if let Canvas::Terminal(columns) = canvas {
        let draw = |(plots, layout): (_, Layout)| {
            let layout = layout.with_theme(Theme::dark()).with_show_grid(false).with_term_rows(ROWS);
            TerminalBackend::new(columns, ROWS as usize).render_scene(&render_multiple(plots, layout))
        };
        return charts.map(draw).collect();
    }
    let (plots, layouts): (Vec<_>, Vec<_>) = charts.unzip();
    let figure = Figure::new(plots.len().max(1), 1).with_plots(plots).with_layouts(layouts);
    let scene = figure.with_cell_size(960.0, 320.0).render();
    // With a view box, it shrinks to fit a page.
    let opening = format!(r#"<svg viewBox="0 0 {} {}" "#, scene.width, scene.height);
    SvgBackend::default().render_scene(&scene).replacen("<svg ", &opening, 1)
}
