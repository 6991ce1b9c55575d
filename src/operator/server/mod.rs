//! All that the operator serves.

mod access;
mod endpoints;
mod external;
mod front_proxy;
mod gauges;
mod handover;
mod selector;

use std::sync::Arc;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use super::Context;

pub async fn serve(context: Arc<Context>) -> Result<()> {
    let bind = async |address| TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"));
    let plain = async |address, routes: Router<Arc<Context>>| {
        let listener = bind(address).await?.tap_io(|stream| drop(stream.set_nodelay(true)));
        anyhow::Ok(axum::serve(listener, routes.with_state(context.clone())).await?)
    };
    let external = async {
        let Some((address, folder)) = &context.config.external_metrics else { return Ok(()) };
        let (listener, proxy) = front_proxy::listen(bind(*address).await?, folder, context.kube.clone()).await?;
        Ok(axum::serve(listener, external::routes().with_state((context.clone(), proxy))).await?)
    };
    tokio::try_join!(
        plain(context.config.listen, endpoints::routes()),
        plain(context.config.listen_for_jobs, handover::routes()),
        external
    )
    .map(drop)
}
