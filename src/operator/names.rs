//! Names, labels and ownership of the objects that the operator makes.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{ListParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::api::VmLoadForecaster;

pub const MANAGER: &str = "vmforecast";
/// Holds the forecaster's UID, since its name may not fit in a label.
pub const OWNER_LABEL: &str = "vmforecast.io/forecaster-uid";
/// Holds as much of the name as fits, for people to select by.
const NAME_LABEL: &str = "vmforecast.io/forecaster";

/// A short hash that stays the same from one release to the next.
pub fn fingerprint(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::json!(value).to_string())[..5])
}

/// A forecaster, as the owner of Jobs and models.
#[derive(Clone, Debug)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Owner {
    pub fn of(forecaster: &impl Resource) -> Self {
        let (namespace, uid) = (forecaster.namespace().unwrap_or_default(), forecaster.uid().unwrap_or_default());
        Self { namespace, name: forecaster.name_any(), uid }
    }

    /// The forecaster that controls an object.
    pub fn of_child(child: &impl Resource) -> Option<Self> {
        let OwnerReference { name, uid, .. } = controller(child, &VmLoadForecaster::kind(&()))?.clone();
        Some(Self { namespace: child.namespace()?, name, uid })
    }

    pub fn owns(&self, child: &impl Resource) -> bool {
        Self::of_child(child).is_some_and(|owner| owner.uid == self.uid)
    }

    pub fn children(&self) -> ListParams {
        ListParams::default().labels(&format!("{OWNER_LABEL}={}", self.uid))
    }

    fn short_name(&self, length: usize) -> &str {
        self.name.get(..length).unwrap_or(&self.name).trim_end_matches(['-', '.'])
    }

    /// The same attempt always gets the same name, so it can't be started twice.
    pub fn job_name(&self, attempt: i64) -> String {
        format!("{}-train-{}", self.short_name(36).replace('.', "-"), fingerprint(&(&self.uid, attempt)))
    }

    pub fn labels(&self, component: &str) -> BTreeMap<String, String> {
        let labels = [
            ("app.kubernetes.io/managed-by", MANAGER),
            ("app.kubernetes.io/component", component),
            (NAME_LABEL, self.short_name(63)),
            (OWNER_LABEL, &self.uid),
        ];
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    /// Metadata for an object that is deleted along with the forecaster.
    pub fn child(&self, name: &str, component: &str, annotation: (&str, &impl Serialize)) -> ObjectMeta {
        let owner = OwnerReference {
            api_version: VmLoadForecaster::api_version(&()).into(),
            kind: VmLoadForecaster::kind(&()).into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.namespace.clone()),
            labels: Some(self.labels(component)),
            annotations: Some([(annotation.0.to_owned(), serde_json::json!(annotation.1).to_string())].into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        }
    }
}

pub fn controller<'a>(child: &'a impl Resource, kind: &str) -> Option<&'a OwnerReference> {
    child.owner_references().iter().find(|owner| owner.controller == Some(true) && owner.kind == kind)
}

/// The JSON that [`Owner::child`] put in an annotation.
pub fn annotation<T: serde::de::DeserializeOwned>(child: &impl Resource, key: &str) -> Option<T> {
    serde_json::from_str(child.annotations().get(key)?).ok()
}

/// It may have been created already. If someone else's object has the name, that is left alone.
pub async fn create<K>(api: &Api<K>, child: &K, owner: &Owner) -> kube::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + serde::de::DeserializeOwned,
{
    match api.create(&PostParams::default(), child).await {
        Err(kube::Error::Api(status))
            if status.is_already_exists() && owner.owns(&api.get_metadata(&child.name_any()).await?) =>
        {
            Ok(())
        }
        other => other.map(drop),
    }
}

/// For a delete that may have happened already.
pub fn unless_done<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_forecaster_name_gives_valid_job_names_and_labels() {
        let name = format!("{}.{}-{}", "a".repeat(35), "b".repeat(26), "c".repeat(190));
        let owner = Owner { namespace: "default".into(), name, uid: "uid".into() };
        assert_eq!(owner.job_name(1), format!("{}-train-{}", "a".repeat(35), fingerprint(&("uid", 1))));
        assert_ne!(owner.job_name(1), owner.job_name(2));
        assert_eq!(owner.labels("model")[NAME_LABEL], owner.name[..62]);
    }
}
