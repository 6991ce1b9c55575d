//! Who is calling the endpoints, as the API server sees it.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Validation};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::config::AuthInfo;
use kube::{Api, Client, Resource};

use crate::api::VmLoadForecaster;
use crate::operator::Context;
use crate::operator::jobs::AUDIENCE;

/// An error answer, with a sentence for the caller.
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }

    fn unknown() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "this path needs a valid bearer token")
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

fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token.filter(|token| !token.trim().is_empty()).ok_or_else(Refusal::unknown)
}

/// Fails unless the token may `get` the forecaster. The question is put with that token, so the
/// operator needs no right for it.
pub async fn authorize(context: &Context, headers: &HeaderMap, namespace: &str, name: &str) -> Result<(), Refusal> {
    let auth_info = AuthInfo { token: Some(bearer(headers)?.to_owned().into()), ..AuthInfo::default() };
    let mut cluster = context.cluster.clone();
    cluster.auth_info = auth_info;
    let attributes = ResourceAttributes {
        verb: Some("get".into()),
        group: Some(VmLoadForecaster::group(&()).into()),
        resource: Some(VmLoadForecaster::plural(&()).into()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    match Api::all(Client::try_from(cluster)?).create(&PostParams::default(), &review).await {
        Ok(review) if review.status.as_ref().is_some_and(|status| status.allowed) => Ok(()),
        Ok(_) => Err(Refusal::new(StatusCode::FORBIDDEN, "this token may not get that forecaster")),
        Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => Err(Refusal::unknown()),
        Err(error) => Err(error.into()),
    }
}

pub struct PodIdentity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// The pod that a token for training was made for; `None` if it was made for none.
pub async fn pod(context: &Context, headers: &HeaderMap) -> Result<Option<PodIdentity>, Refusal> {
    // A review takes a right that no Role can give.
    match context.config.namespaces[..] {
        [] => reviewed(&context.kube, bearer(headers)?).await,
        _ => verified(&context.kube, bearer(headers)?).await,
    }
}

async fn reviewed(kube: &Client, token: &str) -> Result<Option<PodIdentity>, Refusal> {
    let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: Some(vec![AUDIENCE.into()]) };
    let review =
        Api::all(kube.clone()).create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
    let status = review.status.filter(|status| status.authenticated == Some(true)).ok_or_else(Refusal::unknown)?;
    // An authenticator that knows nothing of audiences accepts a token without naming one.
    let meant = status.audiences.iter().flatten().any(|own| own == AUDIENCE);
    let user = status.user.filter(|_| meant).ok_or_else(Refusal::unknown)?;
    let extra = |key: &str| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{key}"))?.first().cloned();
    let identity = || {
        let namespace = user.username.as_deref()?.strip_prefix("system:serviceaccount:")?.split(':').next()?.into();
        Some(PodIdentity { namespace, name: extra("pod-name")?, uid: extra("pod-uid")? })
    };
    Ok(identity())
}

/// Checks the signature with the API server's public keys, which every service account may read.
async fn verified(kube: &Client, token: &str) -> Result<Option<PodIdentity>, Refusal> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| Refusal::unknown())?;
    let request = axum::http::Request::get("/openid/v1/jwks").body(Vec::new()).expect("the path is valid");
    let keys: JwkSet = kube.request(request).await?;
    let key = header.kid.and_then(|id| DecodingKey::from_jwk(keys.find(&id)?).ok()).ok_or_else(Refusal::unknown)?;
    // The library refuses an algorithm of another family than the key's.
    let mut validation = Validation::new(header.alg);
    validation.set_audience(&[AUDIENCE]);
    validation.set_required_spec_claims(&["exp", "aud"]);
    let claims =
        jsonwebtoken::decode::<serde_json::Value>(token, &key, &validation).map_err(|_| Refusal::unknown())?.claims;
    let text = |path: &str| Some(claims["kubernetes.io"].pointer(path)?.as_str()?.to_owned());
    let identity =
        || Some(PodIdentity { namespace: text("/namespace")?, name: text("/pod/name")?, uid: text("/pod/uid")? });
    Ok(identity())
}
