//! The Kubernetes operator: it observes, decides and applies, and serves what it has forecast.

mod access;
mod board;
mod conditions;
mod config;
mod decide;
mod endpoints;
mod handover;
mod jobs;
mod names;
mod reconcile;
mod report;
mod store;
mod tracker;
mod worker;

use std::sync::Arc;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::{Controller, Predicate, WatchStreamExt, predicates, reflector, watcher};
use kube::{Api, Client, ResourceExt};

use self::board::Board;
pub use self::config::{Config, JobTemplate};
pub use self::worker::work;
use crate::api::VmLoadForecaster;
use crate::source::prometheus;

/// The controller watches only metadata, and each pass reads its forecaster afresh. So it never
/// acts on a stale status, holds no copy of a large one, and can't be stopped by one it can't decode.
type Watched = PartialObjectMeta<VmLoadForecaster>;

struct Context {
    config: Config,
    kube: Client,
    http: reqwest::Client,
    board: Board,
}

/// Runs until the process is told to stop.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let http = prometheus::Client::http()?;
    let kube = Client::try_default().await.context("found no cluster; run in a pod, or set KUBECONFIG")?;
    let forecasters = Api::<Watched>::all(kube.clone());
    forecasters.list(&ListParams::default().limit(1)).await.context(
        "can't list VmLoadForecasters; install the chart, or the CRD with `vmforecast crd | kubectl apply -f -`",
    )?;
    let listener = tokio::net::TcpListener::bind(config.listen)
        .await
        .with_context(|| format!("can't listen on {}", config.listen))?;
    let context = Arc::new(Context { config, kube: kube.clone(), http, board: Board::default() });

    let (store, writer) = reflector::store();
    let (known, cleaner) = (store.clone(), context.clone());
    let changes = watcher(forecasters, watcher::Config::default())
        .default_backoff()
        .reflect(writer)
        .inspect_ok(move |event| {
            // A new list also tells of deletions that happened while the watch was down.
            if matches!(event, watcher::Event::Delete(_) | watcher::Event::InitDone) {
                cleaner.board.retain(&known.state().iter().filter_map(|forecaster| forecaster.uid()).collect());
            }
        })
        .applied_objects()
        .predicate_filter(predicates::generation.combine(predicates::annotations), Default::default());
    let controller = Controller::for_stream(changes, store)
        .owns(Api::<Job>::all(kube), watcher::Config::default().labels(names::OWNER_LABEL))
        .run(reconcile::reconcile, reconcile::retry, context.clone())
        .for_each(async |result| {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = result {
                tracing::warn!(%error, "a watch failed, and will be started again");
            }
        });

    let routes = endpoints::routes().merge(handover::routes()).with_state(context);
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator is running");
    // Every pass can be cut off at any point, so stopping waits for none.
    tokio::select! {
        () = controller => anyhow::bail!("the controller stopped"),
        served = axum::serve(listener, routes) => Ok(served?),
        _ = terminate.recv() => Ok(()),
    }
}
