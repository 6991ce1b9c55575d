//! The file format of models and training tasks: safetensors with a version and a checksum.

use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

const FORMAT: u32 = 1;

/// The only metadata key. With several, their order and so the file's bytes would vary.
const KEY: &str = "vmforecast";

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a whole vmforecast model ({0}); train it again")]
    Malformed(String),
    #[error("it has format {0}, and this version reads format {FORMAT}; upgrade vmforecast or train it again")]
    Format(u32),
    #[error("its checksum is wrong, so it was damaged after it was written; train it again")]
    Checksum,
}

pub(super) fn malformed(cause: impl ToString) -> FileError {
    FileError::Malformed(cause.to_string())
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    /// Of the description and the two tensors.
    sha256: String,
    #[serde(borrow)]
    description: &'a RawValue,
}

/// Weights at half precision, which halves what etcd stores. Networks are validated after this
/// rounding, so a model forecasts the same before and after it is saved.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Weights(pub Vec<f16>);

impl Weights {
    pub fn round(weights: &[f32]) -> Self {
        Self(Vec::from_f32_slice(weights))
    }

    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|weight| weight.is_finite())
    }

    pub fn widen(&self) -> Vec<f32> {
        self.0.to_f32_vec()
    }
}

/// A description in JSON, with the numbers that are too many for it.
pub(super) struct Container<T> {
    pub description: T,
    pub weights: Vec<f16>,
    pub values: Vec<f32>,
}

fn checksum(description: &RawValue, weights: &[u8], values: &[u8]) -> String {
    hex::encode(Sha256::new_with_prefix(description.get()).chain_update(weights).chain_update(values).finalize())
}

impl<T: Serialize> Container<T> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = &serde_json::value::to_raw_value(&self.description).expect("descriptions are plain data");
        let (weights, values) = (bytemuck::cast_slice(&self.weights), bytemuck::cast_slice(&self.values));
        let envelope = Envelope { format: FORMAT, sha256: checksum(description, weights, values), description };
        let metadata = [(KEY.to_owned(), serde_json::to_string(&envelope).expect("the envelope is plain data"))];
        let tensors =
            [("weights", Dtype::F16, self.weights.len(), weights), ("values", Dtype::F32, self.values.len(), values)]
                .map(|(name, dtype, len, bytes)| {
                    (name, TensorView::new(dtype, vec![len], bytes).expect("the sizes agree"))
                });
        safetensors::serialize(tensors, Some(metadata.into())).expect("the header is far below the format's limit")
    }
}

impl<T: DeserializeOwned> Container<T> {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(malformed)?;
        let envelope = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let envelope = envelope.ok_or_else(|| malformed("no description"))?;
        // A later format may have another envelope.
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match serde_json::from_str::<Versioned>(envelope).map_err(malformed)?.format {
            FORMAT => {}
            other => return Err(FileError::Format(other)),
        }
        let envelope: Envelope = serde_json::from_str(envelope).map_err(malformed)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(malformed)?;
        let [weights, values] = ["weights", "values"].map(|name| tensors.tensor(name).map_err(malformed));
        let (weights, values) = (weights?.data(), values?.data());
        if checksum(envelope.description, weights, values) != envelope.sha256 {
            return Err(FileError::Checksum);
        }
        Ok(Self {
            description: serde_json::from_str(envelope.description.get()).map_err(malformed)?,
            weights: bytemuck::pod_collect_to_vec(weights),
            values: bytemuck::pod_collect_to_vec(values),
        })
    }
}

/// Cuts the next `count` numbers off the front of a container's.
pub(super) fn take<T: Clone>(numbers: &mut &[T], count: usize) -> Result<Vec<T>, FileError> {
    numbers.split_off(..count).map(<[T]>::to_vec).ok_or_else(|| malformed("too few numbers"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_file_opens_as_it_was_saved_or_not_at_all(
            description: String, weights: Vec<u16>, values: Vec<u32>, place: prop::sample::Index, flipped: u8,
        ) {
            let (weights, values) = (bytemuck::cast_slice(&weights).to_vec(), bytemuck::cast_slice(&values).to_vec());
            let saved = Container { description, weights, values }.to_bytes();
            let reopened = |bytes: &[u8]| Container::<String>::from_bytes(bytes).map(|file| file.to_bytes()).ok();
            let (mut damaged, place) = (saved.clone(), place.index(saved.len()));
            damaged[place] ^= flipped;
            prop_assert!(reopened(&damaged).is_none_or(|bytes| bytes == saved) && reopened(&saved[..place]).is_none());
            prop_assert_eq!(reopened(&saved), Some(saved));
        }
    }
}
