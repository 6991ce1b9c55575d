//! Makes one model of what the shards of an Indexed Job have delivered.

use std::collections::BTreeMap;

use tokio::task::block_in_place;

use super::decide::SeenJob;
use super::store::{Provenance, Store, Stored};
use super::tracker::Tracker;
use crate::forecast::{Model, Shard};

/// Waits until the Job has ended, well or not, so that one failed shard costs the others nothing.
/// Says whether it has stored a model.
pub async fn join(store: &Store<'_>, stored: &[Stored], jobs: &[SeenJob], tracker: &Tracker) -> kube::Result<bool> {
    let Some(newest) = stored.iter().find(|stored| stored.provenance.shard.is_some()) else { return Ok(false) };
    let Provenance { job, fingerprint, shard, .. } = &newest.provenance;
    let of_job = stored.iter().filter(|stored| stored.provenance.job == *job && stored.is_whole());
    if jobs.iter().any(|seen| seen.attempt.job == *job && seen.is_running())
        || of_job.clone().any(|stored| stored.provenance.shard.is_none())
        || tracker.source.as_ref().is_none_or(|source| source.fingerprint() != *fingerprint)
    {
        return Ok(false);
    }
    let _turn = store.turn(of_job.clone().map(Stored::size).sum()).await;
    let mut delivered = BTreeMap::new();
    for (stored, shard) in of_job.filter_map(|stored| Some((stored, stored.provenance.shard?))) {
        let bytes = store.load(stored).await?;
        delivered.extend(block_in_place(|| Model::from_bytes(&bytes)).ok().map(|model| (shard.index, model)));
    }
    let count = shard.map_or(0, |shard| shard.count.min(64));
    let missing: Vec<Shard> =
        (0..count).filter(|index| !delivered.contains_key(index)).map(|index| Shard { index, count }).collect();
    let join = || Model::join(delivered.into_values().collect(), &missing, tracker.serving().ok().map(AsRef::as_ref));
    let Some(bytes) = block_in_place(|| join().map(|model| model.to_bytes())) else { return Ok(false) };
    match store
        .save(Provenance { shard: None, partial: !missing.is_empty(), ..newest.provenance.clone() }, &bytes)
        .await
    {
        // A quota must not stop the forecasts. The attempt then fails for want of its model.
        Err(kube::Error::Api(status)) if status.is_forbidden() || status.is_already_exists() => {
            tracing::warn!(error = status.message, "the shards' model could not be stored");
            Ok(false)
        }
        saved => saved.map(|()| true),
    }
}
