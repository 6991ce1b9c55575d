//! Probes, gauges and forecasts over HTTP, all answered from memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use tokio::task::block_in_place;

use super::access::{self, Refusal};
use super::gauges;
use crate::api::status::Forecast;
use crate::operator::{Context, LONGEST_WARM_UP};

type Shared = State<Arc<Context>>;
type Name = Path<(String, String)>;

pub fn routes() -> Router<Arc<Context>> {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/v1/namespaces/{namespace}/forecasters/{name}", get(whole))
        .route("/v1/namespaces/{namespace}/forecasters/{name}/total", get(total))
}

/// A new replica takes requests once it can answer them as the old one does.
async fn ready(State(context): Shared) -> Result<&'static str, Refusal> {
    static READY: AtomicBool = AtomicBool::new(false);
    let warm = || {
        context.unlisted.load(Ordering::Relaxed) == 0
            && (context.started.elapsed() > LONGEST_WARM_UP
                || context.board.all().iter().all(|entry| entry.warm.load(Ordering::Relaxed)))
    };
    let ready = READY.load(Ordering::Relaxed) || warm();
    READY.fetch_or(ready, Ordering::Relaxed);
    ready.then_some("ok\n").ok_or_else(Refusal::not_yet)
}

fn current(context: &Context, namespace: &str, name: &str) -> Result<Arc<Forecast>, Refusal> {
    let forecast = context.board.get(namespace, name).and_then(|entry| entry.forecast(Timestamp::now()));
    let missing = "there is no valid forecast by that name; the forecaster's conditions say why";
    forecast.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, missing))
}

async fn total(State(context): Shared, Path((namespace, name)): Name) -> Result<Json<Forecast>, Refusal> {
    Ok(Json(current(&context, &namespace, &name)?.without_vms()))
}

async fn whole(State(context): Shared, Path((namespace, name)): Name, headers: HeaderMap) -> Result<Response, Refusal> {
    access::authorize(&context, &headers, &namespace, &name).await?;
    // Just after a restart, the forecast is the status's, which may have been cut.
    let forecast = Some(current(&context, &namespace, &name)?).filter(|forecast| forecast.omitted_vms == Some(0));
    let body = Body::from_stream(futures::stream::iter(in_parts(forecast.ok_or_else(Refusal::not_yet)?)));
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// A large fleet's JSON is never held whole.
fn in_parts(forecast: Arc<Forecast>) -> impl Iterator<Item = serde_json::Result<String>> {
    let total = serde_json::to_string(&Forecast { omitted_vms: Some(0), ..forecast.without_vms() });
    let opening = total.map(|total| format!(r#"{},"vms":["#, &total[..total.len() - 1]));
    let vms = (0..forecast.vms.len())
        .map(move |vm| Ok(format!("{}{}", if vm == 0 { "" } else { "," }, serde_json::to_string(&forecast.vms[vm])?)));
    [opening].into_iter().chain(vms).chain([Ok("]}".into())])
}

async fn metrics(State(context): Shared) -> Result<impl IntoResponse, Refusal> {
    let text = block_in_place(|| gauges::encode(&context))
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
