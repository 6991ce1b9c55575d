//! Units, as headers, cells and unit columns spell them, and the one that a load's values are kept in.

/// Each spelling of a base unit, with the unit that it counts in and its size there.
const BASES: [(&[&str], &str, f64); 8] = [
    (&["bytes", "byte", "B"], "B", 1.0),
    (&["bits", "bit", "b"], "B", 0.125),
    (&["hertz", "Hz", "hz", "HZ"], "Hz", 1.0),
    (&["cores", "core"], "cores", 1.0),
    (&["seconds", "s"], "s", 1.0),
    (&["ms"], "s", 1e-3),
    (&["µs", "us"], "s", 1e-6),
    (&["req", "ops", "io", "o", "p", ""], "", 1.0),
];
/// From a thousandth up. Grafana has `Mil` for a million.
const PREFIXES: [&[&str]; 6] =
    [&["milli"], &[""], &["k", "K", "kilo"], &["M", "Mil", "mega"], &["G", "Bil", "giga"], &["T", "Tri", "tera"]];

#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    /// Empty for a count.
    base: String,
    /// In `base`.
    pub size: f64,
}

impl Measure {
    /// Such as `KB/s`, `Mbps`, `GiB` or `Megabits/Second`.
    pub fn known(name: &str) -> Option<Self> {
        // In a symbol, the letter case tells bits from bytes. In a word it means nothing.
        let lower = name.to_lowercase();
        let is_word =
            ["byte", "bits", "hertz", "core", "seconds"].iter().any(|word| lower.contains(word)) && name.len() > 4;
        let (plain, is_rate) = without_rate(name);
        let spellings = [Some(plain), is_word.then(|| without_rate(&lower).0)];
        spellings.into_iter().flatten().find_map(|plain| {
            let mut bases = BASES.iter().flat_map(|(names, base, size)| names.iter().map(move |own| (own, base, size)));
            bases.find_map(|(own, base, size)| {
                let size = size * prefix_size(plain.strip_suffix(own)?.trim())?;
                Some(Self { name: name.to_owned(), base: format!("{base}{}", if is_rate { "/s" } else { "" }), size })
            })
        })
    }

    /// Only the same spelling is the same unit.
    pub fn unknown(name: &str) -> Self {
        Self { name: name.to_owned(), base: name.to_lowercase(), size: 1.0 }
    }

    /// The unit of `Disk [KB/s]` or `Memory (GiB)`.
    pub fn in_brackets(header: &str) -> Option<Self> {
        Self::known(bracketed(header)?).filter(|measure| !measure.is_count())
    }

    fn quantity(&self) -> &str {
        self.base.trim_end_matches("/s")
    }

    pub fn is_count(&self) -> bool {
        self.quantity().is_empty()
    }

    /// Such as bytes or cores: never a ratio.
    pub fn is_amount(&self) -> bool {
        !self.is_count() && BASES.iter().any(|(_, base, _)| *base == self.quantity())
    }

    pub fn unprefixed(&self) -> Self {
        Self { name: self.base.clone(), base: self.base.clone(), size: 1.0 }
    }
}

/// What stands in the last pair of brackets.
pub fn bracketed(header: &str) -> Option<&str> {
    Some(header.rsplit_once(['[', '('])?.1.split_once([']', ')'])?.0.trim())
}

fn without_rate(name: &str) -> (&str, bool) {
    let endings = ["/s", "/S", "/sec", "/second", "/Second", "persecond", "PerSecond", " per second", "ps"];
    endings.iter().find_map(|ending| name.strip_suffix(ending)).map_or((name, false), |plain| (plain, true))
}

fn prefix_size(prefix: &str) -> Option<f64> {
    let (prefix, step): (_, f64) = match prefix.strip_suffix('i') {
        Some(binary) if binary.len() == 1 => (binary, 1_024.0),
        _ => (prefix, 1_000.0),
    };
    Some(step.powi(PREFIXES.iter().position(|names| names.contains(&prefix))? as i32 - 1))
}

/// The unit of one load's values: the first that was named for it.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    pub measure: Option<Measure>,
    /// Some values had to be converted to it.
    mixed: bool,
}

impl Kept {
    /// What a value in `measure` is multiplied by.
    pub fn factor(&mut self, measure: &Measure, load: &str) -> Result<f64, String> {
        let kept = self.measure.get_or_insert_with(|| measure.clone());
        if kept.quantity() != measure.quantity() {
            return Err(format!("{load} is given both in {:.40?} and in {:.40?}", kept.name, measure.name));
        }
        self.mixed |= kept.size != measure.size;
        Ok(measure.size / kept.size)
    }

    /// Takes in the same load of another file.
    pub fn join(&mut self, other: &Self, load: &str) -> Result<(), String> {
        self.mixed |= other.mixed;
        other.measure.iter().try_for_each(|measure| self.factor(measure, load).map(drop))
    }

    /// The one unit of all values, or else the unit without a prefix, so that their order makes no difference.
    pub fn common(&self) -> Option<Measure> {
        self.measure.as_ref().map(|measure| if self.mixed { measure.unprefixed() } else { measure.clone() })
    }
}
