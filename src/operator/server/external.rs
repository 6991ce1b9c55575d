//! The external metrics API, through which a plain HPA reads the total's peak.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;
use kube::core::{Expression, Selector, SelectorExt};
use serde_json::{Value, json};

use super::access::Refusal;
use super::front_proxy::Current;
use super::selector;
use crate::operator::Context;

const GROUP: &str = "external.metrics.k8s.io";
const VERSION: &str = "external.metrics.k8s.io/v1beta1";
const METRIC: &str = "vmforecast-total-peak";

type Shared = (Arc<Context>, Current);

pub fn routes() -> Router<Shared> {
    let resource = json!({"name": METRIC, "singularName": "", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": ["get"]});
    let discovery =
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": VERSION, "resources": [resource]});
    Router::new()
        .route(&format!("/apis/{VERSION}"), get(Json(discovery)))
        .route(&format!("/apis/{VERSION}/namespaces/{{namespace}}/{{metric}}"), get(values))
}

async fn values(
    State((context, proxy)): State<Shared>,
    Path((namespace, metric)): Path<(String, String)>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let answer = async {
        let user =
            proxy.borrow().user(&headers).ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "no user is named"))?;
        authorize(&context, user, &namespace, &metric).await?;
        if metric != METRIC {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("the only metric is {METRIC}")));
        }
        let selector = selector::parse(query.get("labelSelector").map_or("", String::as_str));
        items(
            &context,
            &namespace,
            &selector.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "the label selector is malformed"))?,
        )
    };
    match answer.await {
        Ok(items) => {
            Json(json!({"kind": "ExternalMetricValueList", "apiVersion": VERSION, "metadata": {}, "items": items}))
                .into_response()
        }
        // In this form the message reaches the HPA's conditions.
        Err(Refusal(code, message)) => {
            let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
            let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
            (code, Json(status)).into_response()
        }
    }
}

async fn authorize(
    context: &Context,
    user: SubjectAccessReviewSpec,
    namespace: &str,
    metric: &str,
) -> Result<(), Refusal> {
    let [verb, group, resource, namespace] = ["list", GROUP, metric, namespace].map(|text| Some(text.to_owned()));
    let resource_attributes =
        Some(ResourceAttributes { verb, group, resource, namespace, ..ResourceAttributes::default() });
    let review = SubjectAccessReview {
        spec: SubjectAccessReviewSpec { resource_attributes, ..user },
        ..SubjectAccessReview::default()
    };
    let review = Api::all(context.kube.clone()).create(&PostParams::default(), &review).await?;
    let allowed = review.status.is_some_and(|status| status.allowed);
    allowed.then_some(()).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "this user may not list that metric"))
}

/// The HPA adds up the items. So every forecaster that is selected must have its forecast, and of one load.
fn items(context: &Context, namespace: &str, selector: &Selector) -> Result<Vec<Value>, Refusal> {
    let missing = |name: &str| {
        Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{name} has no valid forecast of that load; its conditions say why"),
        )
    };
    let mut named = BTreeSet::new();
    let of_forecaster = |expression: &Expression| match expression {
        Expression::In(key, names) if key == "forecaster" => {
            named.extend(names.clone());
            true
        }
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _) => key != "load",
        Expression::Exists(key) | Expression::DoesNotExist(key) => key != "load",
    };
    let forecasters: Selector = selector.clone().into_iter().filter(of_forecaster).collect();
    let (mut items, mut loads) = (Vec::new(), BTreeSet::new());
    for entry in context.board.all().iter().filter(|entry| entry.owner.namespace == namespace) {
        let mut labels = BTreeMap::from([("forecaster".to_owned(), entry.owner.name.clone())]);
        if !forecasters.matches(&labels) {
            continue;
        }
        let (forecast, before) =
            (entry.forecast(Timestamp::now()).ok_or_else(|| missing(&entry.owner.name))?, items.len());
        for (load, values) in &forecast.total {
            labels.insert("load".into(), load.clone());
            if selector.matches(&labels) {
                loads.insert(load.clone());
                items.push(json!({"metricName": METRIC, "metricLabels": labels, "timestamp": forecast.origin, "value": values.peak.to_string()}));
            }
        }
        if items.len() == before {
            return Err(missing(&entry.owner.name));
        }
        named.remove(&entry.owner.name);
    }
    match (loads.len(), named.first()) {
        (1, None) => Ok(items),
        (0, _) | (1, Some(_)) => {
            Err(Refusal::new(StatusCode::NOT_FOUND, "the selector names a forecaster that is not in this namespace"))
        }
        _ => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("the selector takes in the loads {loads:?}; select one, as in load=cpu"),
        )),
    }
}
