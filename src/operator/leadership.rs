//! Which replica writes. All of them read Prometheus, forecast and serve, so a new leader loses no time.
//!
//! A lease does not fence. Two that both think they lead do no harm, since a Job's name follows
//! from its attempt and a model's from its content.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result};
use futures::channel::mpsc::UnboundedSender;
use kube_lease_manager::LeaseManagerBuilder;

use super::Context;

const LEASE_SECONDS: u64 = 15;
/// The lease is renewed this long before it ends.
const RENEWAL_SECONDS: u64 = 8;

/// Stands for election until `stop`, and then gives up the lease. Winning wakes the `controllers`.
pub async fn campaign(context: Arc<Context>, controllers: Vec<UnboundedSender<()>>, stop: impl Future) -> Result<()> {
    let mut builder = LeaseManagerBuilder::new(context.kube.clone(), &context.config.lease)
        .with_namespace(context.kube.default_namespace())
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEWAL_SECONDS);
    // A container that restarts in its pod carries on with its lease.
    if let Ok(pod) = std::env::var("HOSTNAME") {
        builder = builder.with_identity(pod);
    }
    let (mut leading, manager) =
        builder.build().await.context("can't use the Lease for leader election")?.watch().await;
    let follow = async {
        while leading.changed().await.is_ok() {
            let leads = *leading.borrow_and_update();
            tracing::info!(leads, "the leadership has changed");
            context.leading.store(leads, Ordering::Relaxed);
            if leads {
                controllers.iter().for_each(|controller| drop(controller.unbounded_send(())));
            }
        }
    };
    tokio::select! {
        () = follow => anyhow::bail!("leader election has stopped"),
        _ = stop => {}
    }
    context.leading.store(false, Ordering::Relaxed);
    drop(leading);
    if !matches!(tokio::time::timeout(std::time::Duration::from_secs(3), manager).await, Ok(Ok(Ok(_)))) {
        tracing::warn!("the lease could not be given up, and will run out");
    }
    Ok(())
}
