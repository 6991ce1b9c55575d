//! Builders for the CEL rules. The API server and the command line evaluate the same ones.

use kube::core::Rule;

use crate::history::Span;

const DURATION: &str = "^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$";
const LABEL_NAME: &str = "^[a-zA-Z_][a-zA-Z0-9_]*$";

pub fn rule(rule: &str, message: &str) -> Rule {
    Rule::new(rule).message(message)
}

fn is_duration(text: &str) -> String {
    format!("{text} != '' && {text}.matches('{DURATION}')")
}

/// CEL's own durations have no days.
fn seconds(text: &str) -> String {
    let days = format!("({text}.contains('d') ? int({text}.substring(0, {text}.indexOf('d'))) : 0)");
    format!("({days} * 86400 + duration('0s' + {text}.substring({text}.indexOf('d') + 1)).getSeconds())")
}

pub fn duration(field: &str, shortest: &str, longest: &str) -> Rule {
    let [low, high] = [shortest, longest].map(|text| text.parse::<Span>().expect("the bounds are durations").seconds());
    let own = seconds("self");
    let message =
        format!("{field} must be a duration from {shortest} to {longest}, in whole d, h, m and s, such as 1h30m");
    rule(&format!("{} && {own} >= {low} && {own} <= {high}", is_duration("self")), &message)
}

/// `left <= factor × right` for two durations, where both are set and well formed.
pub fn at_most(left: &str, factor: usize, right: &str, message: &str) -> Rule {
    let [left, right] = [left, right].map(|field| format!("self.{field}"));
    let both = format!("has({left}) && has({right}) && {} && {}", is_duration(&left), is_duration(&right));
    rule(&format!("!({both}) || {} <= {factor} * {}", seconds(&left), seconds(&right)), message)
}

pub fn label_name(field: &str) -> Rule {
    rule(
        &format!("self.matches('{LABEL_NAME}')"),
        &format!("{field} must be a Prometheus label name: letters, digits and _"),
    )
}

/// For the keys of a map, or the items of a list.
pub fn each_a_label_name(field: &str) -> Rule {
    let message = format!("each name in {field} must be a Prometheus label name: letters, digits and _");
    rule(&format!("self.all(key, key.matches('{LABEL_NAME}'))"), &message)
}
