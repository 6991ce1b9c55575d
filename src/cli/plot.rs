//! Where `--plot` draws.

use std::path::Path;

use anyhow::{Result, ensure};

use super::input::Input;
use super::output::Output;
use super::{print, tell};
use crate::report::plot::Canvas;

pub enum Plot<'a> {
    File(Output<'a>),
    Terminal,
}

/// What is left to be shown once the results are out.
pub struct Drawn(Option<String>);

impl<'a> Plot<'a> {
    /// `-` is the terminal.
    pub fn open(path: &'a Path, input: &Input) -> Result<Self> {
        let is_other = |ending: &&str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        ensure!(
            !["png", "jpg", "jpeg", "pdf"].iter().any(is_other),
            "--plot writes SVG; name a file that ends in .svg"
        );
        Ok(if path == "-" { Self::Terminal } else { Self::File(input.output(path)?) })
    }

    /// A file is written at once, so that a closed pipe can't keep it from being written.
    pub fn draw(self, drawing: impl FnOnce(Canvas) -> String) -> Result<Drawn> {
        match self {
            Self::File(file) => file.finish(drawing(Canvas::Svg).as_bytes()).map(|()| Drawn(None)),
            Self::Terminal => {
                let columns = usize::from(console::Term::stdout().size().1).clamp(60, 120);
                Ok(Drawn(Some(drawing(Canvas::Terminal(columns)))))
            }
        }
    }
}

impl Drawn {
    /// It must not end up inside JSON or CSV.
    pub fn show(self, beside_tables: bool) -> Result<()> {
        let Some(drawing) = self.0 else { return Ok(()) };
        let drawing =
            if console::colors_enabled() { drawing.as_str().into() } else { console::strip_ansi_codes(&drawing) };
        if beside_tables {
            return print(format_args!("\n{drawing}"));
        }
        tell(drawing);
        Ok(())
    }
}
