//! Probes, gauges and forecasts over HTTP, all answered from memory.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Context;
use super::access::{self, Refusal};
use crate::api::status::Forecast;

type Shared = State<Arc<Context>>;
type Name = Path<(String, String)>;

pub fn routes() -> Router<Arc<Context>> {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(metrics))
        .route("/v1/namespaces/{namespace}/forecasters/{name}", get(whole))
        .route("/v1/namespaces/{namespace}/forecasters/{name}/total", get(total))
}

fn current(context: &Context, namespace: &str, name: &str) -> Result<Arc<Forecast>, Refusal> {
    let forecast = context.board.get(namespace, name).and_then(|entry| entry.forecast(Timestamp::now()));
    let missing = "there is no valid forecast by that name; the forecaster's conditions say why";
    forecast.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, missing))
}

async fn total(State(context): Shared, Path((namespace, name)): Name) -> Result<Json<Forecast>, Refusal> {
    Ok(Json(current(&context, &namespace, &name)?.without_vms()))
}

async fn whole(
    State(context): Shared,
    Path((namespace, name)): Name,
    headers: HeaderMap,
) -> Result<Json<Arc<Forecast>>, Refusal> {
    let user = access::authenticate(&context.kube, &headers, None).await?;
    access::authorize(&context.kube, user, &namespace, &name).await?;
    // Just after a restart, the forecast is the status's, which may have been cut.
    let forecast = Some(current(&context, &namespace, &name)?).filter(|forecast| forecast.omitted_vms == Some(0));
    forecast.map(Json).ok_or_else(Refusal::not_yet)
}

/// Built anew for each scrape, so a series leaves with its forecast. The label values are
/// Kubernetes names and load names, which hold nothing that needs escaping.
async fn metrics(State(context): Shared) -> Result<impl IntoResponse, Refusal> {
    type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;
    let (ready, peaks) = (Gauges::default(), Gauges::default());
    for entry in context.board.all() {
        let labels = vec![("namespace", entry.owner.namespace.clone()), ("forecaster", entry.owner.name.clone())];
        let forecast = entry.forecast(Timestamp::now());
        ready.get_or_create(&labels).set(forecast.is_some().into());
        for (load, values) in forecast.iter().flat_map(|forecast| &forecast.total) {
            peaks.get_or_create(&[labels.clone(), vec![("load", load.clone())]].concat()).set(values.peak);
        }
    }
    let mut registry = Registry::with_prefix("vmforecast");
    registry.register("ready", "Whether the forecaster has a valid forecast", ready);
    registry.register(
        "total_peak",
        "The forecast peak of a load, summed over the VMs; absent without a valid forecast",
        peaks,
    );
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
