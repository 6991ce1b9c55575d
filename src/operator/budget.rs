//! The operator's memory, shared out so that no forecaster can get it killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::conditions::{Problem, Reason};

/// For the program, the replies in flight and a model in transit, beside a tenth of the limit.
const RESERVE: usize = 100 << 20;

pub struct Budget {
    pub limit: usize,
    pub claimed: AtomicUsize,
}

impl Budget {
    pub fn new(memory: usize) -> Arc<Self> {
        Arc::new(Self { limit: (memory / 10 * 9).saturating_sub(RESERVE).max(memory / 4), claimed: 0.into() })
    }
}

/// It is given back when dropped.
pub struct Claim {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Claim {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    /// A newcomer must leave a twentieth free, for those that are `settled` to grow into.
    pub fn resize(&mut self, bytes: usize, settled: bool) -> Result<(), Problem> {
        let limit = self.budget.limit - if settled { 0 } else { self.budget.limit / 20 };
        let change =
            |claimed: usize| Some(claimed - self.bytes + bytes).filter(|&all| all <= limit || bytes <= self.bytes);
        self.budget.claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).map_err(|_| {
            let (needed, limit) = (bytes.div_ceil(1 << 20), limit >> 20);
            Problem::new(
                Reason::TooMuchHistory,
                format!(
                    "it needs about {needed} MiB, and that much is not free of the operator's {limit} MiB for all \
                     forecasters; select fewer VMs or loads, shorten history or horizon, lengthen step, or raise the \
                     chart's resources.limits.memory"
                ),
            )
        })?;
        self.bytes = bytes;
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn release(&mut self) {
        self.budget.claimed.fetch_sub(std::mem::take(&mut self.bytes), Ordering::Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_gets_only_what_is_free_and_leaves_room_for_the_others_to_grow() {
        let budget = Arc::new(Budget { limit: 100, claimed: 0.into() });
        let (mut old, mut new) = (Claim::new(&budget), Claim::new(&budget));
        old.resize(60, false).unwrap();
        assert!(new.resize(36, false).is_err() && new.resize(35, false).is_ok());
        assert!(old.resize(65, true).is_ok() && old.resize(66, true).is_err());
        drop(old);
        assert!(new.resize(95, false).is_ok());
    }
}
