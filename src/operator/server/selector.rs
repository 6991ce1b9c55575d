//! Kubernetes' label selectors, from their text. kube can only write them.

use kube::core::{Expression, Selector};

pub fn parse(text: &str) -> Option<Selector> {
    let mut in_set = false;
    let separates = |c: char| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    };
    text.split(separates).map(str::trim).filter(|term| !term.is_empty()).map(expression).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        let text = text.trim();
        text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.to_owned())
    };
    if let Some((start, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = values.split(',').map(word).collect::<Option<_>>()?;
        return match start.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => Some(Expression::In(word(key)?, values)),
            [key, "notin"] => Some(Expression::NotIn(word(key)?, values)),
            _ => None,
        };
    }
    Some(match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((key, value)), ..) => Expression::NotEqual(word(key)?, word(value)?),
        (_, Some((key, value)), _) => Expression::Equal(word(key)?, word(value)?),
        (.., Some(key)) => Expression::DoesNotExist(word(key)?),
        _ => Expression::Exists(word(term)?),
    })
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_operator_selects_as_in_kubernetes() {
        let labels =
            [("forecaster", "web"), ("load", "cpu")].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        for (text, matches) in [
            ("", Some(true)),
            ("forecaster=web,load==cpu", Some(true)),
            ("forecaster in (api, web),load notin (memory),load,!vm", Some(true)),
            ("forecaster in (api,db),load=cpu", Some(false)),
            ("load!=cpu", Some(false)),
            ("vm", Some(false)),
            ("load>1", None),
            ("load within (cpu)", None),
            ("load in (cpu", None),
        ] {
            assert_eq!(parse(text).map(|selector| selector.matches(&labels)), matches, "{text}");
        }
    }
}
