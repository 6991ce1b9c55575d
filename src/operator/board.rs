//! What the operator holds in memory for each forecaster, shared with the endpoints.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::names::Owner;
use super::tracker::Tracker;
use crate::api::status::Forecast;

pub struct Entry {
    pub owner: Owner,
    /// Held for a whole pass, so the endpoints for forecasts never wait for it.
    pub tracker: tokio::sync::Mutex<Tracker>,
    /// Passes in a row that the API server has failed.
    pub failures: AtomicU32,
    forecast: Mutex<Option<Arc<Forecast>>>,
}

/// No code can panic while it holds one of these locks half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Entry {
    /// A forecast expires by the clock, even if no pass is there to withdraw it.
    pub fn forecast(&self, now: Timestamp) -> Option<Arc<Forecast>> {
        lock(&self.forecast).clone().filter(|forecast| now < forecast.valid_until)
    }

    pub fn publish(&self, forecast: Option<Arc<Forecast>>) {
        *lock(&self.forecast) = forecast;
    }
}

/// By namespace and name.
#[derive(Default)]
pub struct Board(Mutex<BTreeMap<(String, String), Arc<Entry>>>);

impl Board {
    /// A forecaster that was deleted and made again starts from nothing.
    pub fn entry(&self, owner: &Owner) -> Arc<Entry> {
        let (mut entries, key) = (lock(&self.0), (owner.namespace.clone(), owner.name.clone()));
        let entry = entries.remove(&key).filter(|entry| entry.owner.uid == owner.uid).unwrap_or_else(|| {
            Arc::new(Entry {
                owner: owner.clone(),
                tracker: Default::default(),
                failures: 0.into(),
                forecast: None.into(),
            })
        });
        entries.insert(key, entry.clone());
        entry
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        lock(&self.0).get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        lock(&self.0).values().cloned().collect()
    }

    pub fn remove(&self, owner: &Owner) {
        lock(&self.0).retain(|_, entry| entry.owner.uid != owner.uid);
    }

    pub fn retain(&self, uids: &HashSet<String>) {
        lock(&self.0).retain(|_, entry| uids.contains(&entry.owner.uid));
    }
}
