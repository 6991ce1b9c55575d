//! What to ask Prometheus for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::history::{Load, Span};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoadQuery {
    pub load: Load,
    pub promql: String,
    /// The labels whose values, joined by `/`, name a VM in the answer.
    pub vm_labels: Vec<String>,
    /// The query is an exporter's, and so has the selection's matchers in it.
    pub preset: bool,
}

/// Finds machines that run at the same time under one name. An exporter's queries would add them up.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Twins {
    pub promql: String,
    pub vm_labels: Vec<String>,
    /// How long they have run by the time that the query finds them.
    pub lag: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Selection {
    pub match_labels: BTreeMap<String, String>,
    /// Empty for all VMs.
    pub names: BTreeSet<String>,
    pub queries: Vec<LoadQuery>,
    pub twins: Option<Twins>,
}

impl Selection {
    pub fn loads(&self) -> Vec<Load> {
        self.queries.iter().map(|query| query.load.clone()).collect()
    }
}
