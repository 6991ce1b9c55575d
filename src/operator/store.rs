//! Models in ConfigMaps that their forecaster owns.
//!
//! Each part says how many there are. A model exists from the moment its last part does, so a
//! half-written one is never seen, and writing the same model twice changes nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Context;
use super::names::{self, Owner};
use crate::forecast::Shard;

const PROVENANCE: &str = "vmforecast.io/model";
const KEY: &str = "model.safetensors";

/// Below a ConfigMap's 1 MiB.
const PART_BYTES: usize = 960 << 10;
/// What one forecaster may ask etcd to hold.
pub const LARGEST_MODEL: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub job: String,
    pub attempt: i64,
    /// Of the settings that shaped the model.
    pub fingerprint: String,
    /// Of the queries that gave its history. With other queries, its numbers mean nothing.
    pub queries: String,
    /// Set for a shard's networks, which serve only once they are joined with the others'.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Some of its Job's shards delivered nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

#[derive(Serialize, Deserialize)]
struct Part {
    #[serde(flatten)]
    provenance: Provenance,
    /// The parts' names are this and their index.
    model: String,
    parts: usize,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub name: String,
    pub provenance: Provenance,
    pub stored_at: Timestamp,
    parts: usize,
    present: Vec<String>,
}

impl Stored {
    pub fn is_whole(&self) -> bool {
        self.present.len() == self.parts
    }

    /// At most.
    pub fn size(&self) -> usize {
        self.parts.saturating_mul(PART_BYTES)
    }
}

pub struct Store<'a> {
    pub context: &'a Context,
    pub owner: &'a Owner,
}

impl Store<'_> {
    fn api(&self) -> Api<ConfigMap> {
        Api::namespaced(self.context.kube.clone(), &self.owner.namespace)
    }

    /// Large models are handled one at a time, which bounds the memory for their copies.
    pub async fn turn(&self, bytes: usize) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        if bytes > 2 * PART_BYTES { Some(self.context.large_model.lock().await) } else { None }
    }

    pub async fn save(&self, provenance: Provenance, bytes: &[u8]) -> kube::Result<()> {
        let kind = provenance.shard.map_or("-model-".into(), |shard| format!("-shard{}-", shard.index));
        let model =
            format!("{}-{}", provenance.job.replace("-train-", &kind), hex::encode(&Sha256::digest(bytes)[..3]));
        let part = Part { provenance, model, parts: bytes.len().div_ceil(PART_BYTES) };
        for (index, bytes) in bytes.chunks(PART_BYTES).enumerate() {
            let map = ConfigMap {
                metadata: self.owner.child(&format!("{}-{index}", part.model), "model", (PROVENANCE, &part)),
                binary_data: Some([(KEY.to_owned(), ByteString(bytes.to_vec()))].into()),
                immutable: Some(true),
                data: None,
            };
            names::create(&self.api(), &map, self.owner).await?;
        }
        Ok(())
    }

    /// Whole or not, the newest first.
    pub async fn list(&self) -> kube::Result<Vec<Stored>> {
        let mut models = BTreeMap::new();
        for map in
            self.api().list_metadata(&self.owner.children()).await?.into_iter().filter(|map| self.owner.owns(map))
        {
            let (Some(Part { provenance, model, parts }), Some(created)) =
                (names::annotation(&map, PROVENANCE), map.creation_timestamp())
            else {
                continue;
            };
            let first = Stored { name: model.clone(), provenance, stored_at: created.0, parts, present: Vec::new() };
            let stored = models.entry(model).or_insert(first);
            stored.stored_at = stored.stored_at.max(created.0);
            stored.present.push(map.name_any());
        }
        // Anyone who may write ConfigMaps in the namespace can make one that claims to be huge.
        let mut models: Vec<Stored> =
            models.into_values().filter(|stored| stored.size() <= 2 * LARGEST_MODEL).collect();
        models.sort_by_key(|stored| std::cmp::Reverse((stored.stored_at, stored.provenance.attempt)));
        Ok(models)
    }

    /// The bytes of the parts that are there. The model's checksum tells whether they are right.
    pub async fn load(&self, stored: &Stored) -> kube::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for index in 0..stored.parts {
            let map = self.api().get_opt(&format!("{}-{index}", stored.name)).await?;
            bytes.extend(map.and_then(|map| map.binary_data?.remove(KEY)).unwrap_or_default().0);
        }
        Ok(bytes)
    }

    pub async fn delete(&self, stored: &Stored) -> kube::Result<()> {
        for name in &stored.present {
            names::unless_done(self.api().delete(name, &DeleteParams::default()).await)?;
        }
        Ok(())
    }
}
