//! What the operator holds in memory for each forecaster, shared with the endpoints.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::names::Owner;
use super::tracker::Tracker;
use crate::api::Status;
use crate::api::status::Forecast;

/// A load's total at the newest step, with the p10, mean and p90 that had been forecast for it.
#[derive(Clone, Copy)]
pub struct Measured {
    pub total: Option<f32>,
    pub expected: Option<[f64; 3]>,
}

/// What the gauges tell beside the forecast.
#[derive(Default)]
pub struct Figures {
    /// Without the forecast and the findings.
    pub status: Status,
    pub skipped: usize,
    pub measured: BTreeMap<String, Measured>,
}

pub struct Entry {
    pub owner: Owner,
    /// Held for a whole pass, so the endpoints for forecasts never wait for it.
    pub tracker: tokio::sync::Mutex<Tracker>,
    /// Passes in a row that the API server has failed.
    pub failures: AtomicU32,
    /// It has, at least once, all that it can get.
    pub warm: AtomicBool,
    forecast: Mutex<Option<Arc<Forecast>>>,
    figures: Mutex<Arc<Figures>>,
}

impl Entry {
    /// A forecast expires by the clock, even if no pass is there to withdraw it.
    pub fn forecast(&self, now: Timestamp) -> Option<Arc<Forecast>> {
        self.forecast.lock().clone().filter(|forecast| now < forecast.valid_until)
    }

    pub fn publish(&self, forecast: Option<Arc<Forecast>>) {
        // A large one takes a while to free, which must not happen under the lock.
        let _old = std::mem::replace(&mut *self.forecast.lock(), forecast);
    }

    pub fn figures(&self) -> Arc<Figures> {
        self.figures.lock().clone()
    }

    pub fn set_figures(&self, figures: Figures) {
        *self.figures.lock() = figures.into();
    }
}

/// By namespace and name.
#[derive(Default)]
pub struct Board(Mutex<BTreeMap<(String, String), Arc<Entry>>>);

impl Board {
    /// A forecaster that was deleted and made again starts from nothing.
    pub fn entry(&self, owner: &Owner) -> Arc<Entry> {
        let (mut entries, key) = (self.0.lock(), (owner.namespace.clone(), owner.name.clone()));
        let entry = entries.remove(&key).filter(|entry| entry.owner.uid == owner.uid).unwrap_or_else(|| {
            Arc::new(Entry {
                owner: owner.clone(),
                tracker: Default::default(),
                failures: 0.into(),
                warm: false.into(),
                forecast: None.into(),
                figures: Mutex::default(),
            })
        });
        entries.insert(key, entry.clone());
        entry
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        self.0.lock().get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn remove(&self, owner: &Owner) {
        self.0.lock().retain(|_, entry| entry.owner.uid != owner.uid);
    }

    /// Makes these the forecasters of a namespace, or of all.
    pub fn replace(&self, namespace: Option<&str>, owners: impl Iterator<Item = Owner>) {
        let uids: HashSet<String> = owners.map(|owner| self.entry(&owner).owner.uid.clone()).collect();
        self.0
            .lock()
            .retain(|(own, _), entry| namespace.is_some_and(|name| name != own) || uids.contains(&entry.owner.uid));
    }
}
