//! Who is calling the endpoints, as the API server sees it.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client, Resource};

use crate::api::VmLoadForecaster;

/// An error answer, with a sentence for the caller.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }

    pub fn not_yet() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the operator is still reading the history")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        tracing::warn!(%error, "a call to the API server failed");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the API server can't be reached; try again")
    }
}

/// The holder of the bearer token. Without an audience, the token must be one for the API server.
pub async fn authenticate(kube: &Client, headers: &HeaderMap, audience: Option<&str>) -> Result<UserInfo, Refusal> {
    let unknown = || Refusal::new(StatusCode::UNAUTHORIZED, "this path needs a valid bearer token");
    let token = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
        .ok_or_else(unknown)?;
    let spec = TokenReviewSpec {
        token: Some(token.to_owned()),
        audiences: audience.map(|audience| vec![audience.to_owned()]),
    };
    let review =
        Api::all(kube.clone()).create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
    let status = review.status.filter(|status| status.authenticated == Some(true)).ok_or_else(unknown)?;
    // An authenticator that knows nothing of audiences accepts a token without naming one.
    let meant = audience.is_none_or(|audience| status.audiences.iter().flatten().any(|own| own == audience));
    status.user.filter(|_| meant).ok_or_else(unknown)
}

/// Fails unless the user may `get` the forecaster.
pub async fn authorize(kube: &Client, user: UserInfo, namespace: &str, name: &str) -> Result<(), Refusal> {
    let attributes = ResourceAttributes {
        verb: Some("get".into()),
        group: Some(VmLoadForecaster::group(&()).into()),
        resource: Some(VmLoadForecaster::plural(&()).into()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        ..ResourceAttributes::default()
    };
    let UserInfo { username, uid, groups, extra } = user;
    let spec = SubjectAccessReviewSpec {
        user: username,
        uid,
        groups,
        extra,
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let review = Api::all(kube.clone()).create(&PostParams::default(), &review).await?;
    let allowed = review.status.is_some_and(|status| status.allowed);
    allowed.then_some(()).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "this token may not get that forecaster"))
}
