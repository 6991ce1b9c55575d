//! A file, a pipe or standard input, as text that can be read again.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const MOST_BYTES: u64 = 4 << 30;
/// Tables shrink five to fifty times. Past this many, a gzip that unpacks to more than
/// [`ALWAYS_UNPACKED`] is not one.
const MOST_EXPANSION: u64 = 200;
const ALWAYS_UNPACKED: u64 = 64 << 20;

/// A data file's name without its endings; `None` for other files.
pub fn stem(path: &Path) -> Option<String> {
    let ends = |path: &Path, ending: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
    let plain = if ends(path, "gz") { Path::new(path.file_stem()?) } else { path };
    let known = ["csv", "tsv", "json"].iter().any(|ending| ends(plain, ending));
    known.then_some(plain.file_stem()?.to_string_lossy().into_owned())
}

pub struct Input {
    pub path: PathBuf,
    /// What a pipe held.
    copy: Option<File>,
}

impl Input {
    /// `-` is standard input.
    pub fn new(path: PathBuf) -> io::Result<Self> {
        let (path, pipe): (_, Box<dyn Read>) = match path {
            path if path == Path::new("-") => ("stdin".into(), Box::new(io::stdin())),
            path if path.is_file() => return Ok(Self { path, copy: None }),
            path => (path.clone(), Box::new(File::open(path)?)),
        };
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut pipe.take(MOST_BYTES), &mut copy)?;
        Ok(Self { path, copy: Some(copy) })
    }

    /// The VM's or the load's name, where the content gives none.
    pub fn name(&self) -> String {
        stem(&self.path).unwrap_or_else(|| self.path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn text(&self) -> io::Result<Text> {
        let mut file = self.copy.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)?;
        file.rewind()?;
        let (packed, source) = (MultiGzDecoder::new(&file).header().is_some(), file.try_clone()?);
        file.rewind()?;
        let bytes: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        Ok(Text { text, source, given: 0 })
    }
}

/// Fails where it passes a limit.
pub struct Text {
    text: Box<dyn Read>,
    /// It shares its position with the file that is being read.
    source: File,
    given: u64,
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given >= MOST_BYTES {
            return Err(io::Error::other("it holds over 4 GiB of text; split it, or export fewer VMs or days"));
        }
        if self.given > ALWAYS_UNPACKED && self.given > MOST_EXPANSION * self.source.stream_position()? {
            let advice = "if it really is a table, unpack it first";
            return Err(io::Error::other(format!("it unpacks to over {MOST_EXPANSION} times its size; {advice}")));
        }
        self.text.read(buffer).inspect(|&count| self.given += count as u64)
    }
}
