//! Files that a command leaves.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::tell;

/// A file that replaces its target only once it is whole. It is opened before the work starts, so
/// that a wrong path fails at once. Until then it has no name, so Ctrl-C leaves nothing behind.
pub struct Output<'a> {
    path: &'a Path,
    pub file: File,
}

impl<'a> Output<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = if is_stream(path) { File::create(path) } else { tempfile::tempfile_in(folder(path)) };
        Ok(Self { path, file: file.with_context(|| format!("can't write {}", path.display()))? })
    }

    pub fn finish(mut self, rest: &[u8]) -> Result<()> {
        self.write(rest).with_context(|| format!("can't write {}", self.path.display()))?;
        tell(format_args!("Wrote {}", self.path.display()));
        Ok(())
    }

    fn write(&mut self, rest: &[u8]) -> io::Result<()> {
        self.file.write_all(rest)?;
        if !is_stream(self.path) {
            let mut draft: NamedTempFile = tempfile::Builder::new()
                .prefix(".vmforecast")
                .make_in(folder(self.path), |path| File::create_new(path))?;
            self.file.rewind()?;
            io::copy(&mut self.file, draft.as_file_mut())?;
            draft.persist(self.path)?;
        }
        Ok(())
    }
}

/// A device or a pipe, which is written directly.
fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file() || path.starts_with("/dev/stdout")
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}
