//! Progress bars on standard error. They are drawn only in a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::forecast::Progress;

pub struct Bar(pub ProgressBar);

impl Bar {
    pub fn new(doing: &'static str) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
        Self(ProgressBar::no_length().with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear))
    }
}

impl Progress for Bar {
    fn expect(&self, steps: usize) {
        self.0.set_length(steps as u64);
    }

    fn advance(&self, steps: usize) {
        self.0.inc(steps as u64);
    }
}
