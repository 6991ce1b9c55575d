//! The Kubernetes operator: it observes, decides and applies, and serves what it has forecast.

mod backoff;
mod board;
mod budget;
mod conditions;
mod config;
mod decide;
mod jobs;
mod leadership;
mod names;
mod reconcile;
mod route;
mod server;
mod shards;
mod source;
mod status;
mod store;
mod tracker;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::{Controller, Predicate, WatchStreamExt, predicates, reflector, watcher};
use kube::{Api, Client, Resource};

use self::board::Board;
use self::budget::Budget;
pub use self::config::{Config, JobTemplate, Sources};
use self::names::Owner;
pub use self::worker::work;
use crate::api::VmLoadForecaster;
use crate::source::prometheus;

/// How long a new replica may take to read the histories. One slow Prometheus must not hold up an upgrade.
const LONGEST_WARM_UP: Duration = Duration::from_secs(120);
const FORECASTS_AT_ONCE: usize = 4;
/// A connection may fall silent, as when a load balancer fails over. A watch is renewed within the longer time.
const LONGEST_CALL: Duration = Duration::from_secs(30);
const LONGEST_WATCH: Duration = Duration::from_secs(330);
/// After the signal to stop, until the Service has stopped sending requests here.
const DRAINING: Duration = Duration::from_secs(3);

/// The controller watches only metadata, and each pass reads its forecaster afresh. So it never
/// acts on a stale status, holds no copy of a large one, and can't be stopped by one it can't decode.
type Watched = PartialObjectMeta<VmLoadForecaster>;

struct Context {
    config: Config,
    kube: Client,
    /// To call the API server as someone else.
    cluster: kube::Config,
    clients: prometheus::Clients,
    board: Board,
    budget: Arc<Budget>,
    /// Held while a large model is in transit.
    large_model: tokio::sync::Mutex<()>,
    /// A forecast in the making has a thread and some MiB of buffers, and all fall due at once.
    forecasting: tokio::sync::Semaphore,
    leading: AtomicBool,
    started: Instant,
    /// Watches that have not listed their forecasters yet.
    unlisted: AtomicUsize,
}

/// Runs until the process is told to stop.
pub fn run(config: Config) -> anyhow::Result<()> {
    // The endpoints have threads of their own, so that no pass can hold up an answer.
    let runtime = |threads| tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let (passes, endpoints) = (runtime(2)?, runtime(1)?);
    let stopped = passes.block_on(operate(config, endpoints.handle()));
    [passes, endpoints].into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    stopped
}

async fn operate(config: Config, endpoints: &tokio::runtime::Handle) -> anyhow::Result<()> {
    prometheus::install_cryptography();
    let mut cluster = kube::Config::infer().await.context("found no cluster; run in a pod, or set KUBECONFIG")?;
    // Or the time that a connection lay idle would count against the next call.
    cluster.reset_reader_on_write = true;
    cluster.read_timeout = Some(LONGEST_WATCH);
    let for_watches = Client::try_from(cluster.clone())?;
    cluster.read_timeout = Some(LONGEST_CALL);
    let kube = Client::try_from(cluster.clone())?;
    let scopes: Vec<Option<String>> =
        if config.namespaces.is_empty() { vec![None] } else { config.namespaces.iter().cloned().map(Some).collect() };
    api::<Watched>(&kube, &scopes[0]).list(&ListParams::default().limit(1)).await.context(
        "can't list VmLoadForecasters; install the chart, or the CRD with `vmforecast crd | kubectl apply -f -`",
    )?;
    let context = Arc::new(Context {
        budget: Budget::new(config.memory),
        config,
        kube,
        cluster,
        clients: prometheus::Clients::default(),
        board: Board::default(),
        large_model: ().into(),
        forecasting: tokio::sync::Semaphore::new(FORECASTS_AT_ONCE),
        leading: false.into(),
        started: Instant::now(),
        unlisted: scopes.len().into(),
    });

    let (wakers, woken): (Vec<_>, Vec<_>) = scopes.iter().map(|_| unbounded()).unzip();
    let controllers = scopes
        .into_iter()
        .zip(woken)
        .map(|(scope, woken)| Box::pin(control(context.clone(), for_watches.clone(), scope, woken)));
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    let lead_and_drain = async {
        leadership::campaign(context.clone(), wakers, terminate.recv()).await?;
        tokio::time::sleep(DRAINING).await;
        Ok(())
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator is running");
    // Every pass can be cut off at any point, so stopping waits for none.
    tokio::select! {
        _ = futures::future::select_all(controllers) => anyhow::bail!("a controller stopped"),
        served = endpoints.spawn(server::serve(context.clone())) => served?,
        stopped = lead_and_drain => stopped,
    }
}

fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(kube: &Client, scope: &Option<String>) -> Api<K> {
    scope.as_ref().map_or_else(|| Api::all(kube.clone()), |namespace| Api::namespaced(kube.clone(), namespace))
}

/// Reconciles the forecasters of one namespace, or of all.
async fn control(context: Arc<Context>, kube: Client, scope: Option<String>, woken: UnboundedReceiver<()>) {
    let (forecasters, jobs) = (api::<Watched>(&kube, &scope), api::<PartialObjectMeta<Job>>(&kube, &scope));
    let (store, writer) = reflector::store();
    let (known, keeper, mut listed) = (store.clone(), context.clone(), false);
    let changes = watcher(forecasters, watcher::Config::default())
        .default_backoff()
        .reflect(writer)
        .inspect_ok(move |event| match event {
            watcher::Event::Delete(forecaster) => keeper.board.remove(&Owner::of(forecaster)),
            // A new list also tells of deletions that happened while the watch was down.
            watcher::Event::InitDone => {
                keeper.board.replace(scope.as_deref(), known.state().iter().map(|forecaster| Owner::of(&**forecaster)));
                if !listed {
                    listed = true;
                    keeper.unlisted.fetch_sub(1, Ordering::Relaxed);
                }
            }
            _ => {}
        })
        .applied_objects()
        .predicate_filter(predicates::generation.combine(predicates::annotations), Default::default());
    Controller::for_stream(changes, store)
        .owns(jobs, watcher::Config::default().labels(names::OWNER_LABEL))
        .reconcile_all_on(woken)
        .run(reconcile::reconcile, reconcile::retry, context)
        .for_each(async |result| {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = result {
                tracing::warn!(%error, "a watch failed, and will be started again");
            }
        })
        .await;
}
