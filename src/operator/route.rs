//! Where a forecaster's queries go, and with which credentials.
//!
//! Its author must not reach, through the operator, whatever the operator can.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Secret, Service};
use kube::{Api, ResourceExt};
use url::Url;

use super::Context;
use super::conditions::{Problem, Reason};
use super::config::Sources;
use crate::api::{CREDENTIALS_LABEL, spec};
use crate::source::prometheus::{Client, Credentials};

const LIST_IT: &str = "or add the URL to the chart's prometheus.allowedUrls";

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    keys: Keys,
    /// The namespace and name of the Service, if only being one allows the URL.
    service: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Keys {
    OfTheChart,
    OfTheForecaster(Option<String>),
}

impl Route {
    pub fn new(spec: &spec::Prometheus, sources: &Sources) -> Result<Self, Problem> {
        let Some(asked) = &spec.url else {
            let advice = "no Prometheus is named; set spec.prometheus.url, or the chart's prometheus.url";
            let url = sources.prometheus.clone().ok_or_else(|| Problem::new(Reason::NoPrometheus, advice))?;
            return Ok(Self { url, headers: sources.headers.clone(), keys: Keys::OfTheChart, service: None });
        };
        let url =
            Url::parse(asked).map_err(|error| Problem::new(Reason::InvalidSpec, format!("prometheus.url: {error}")))?;
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        // A proxy may decode an escaped slash or dot, and so leave the folder.
        let covers = |allowed: &Url| {
            let rest = folder(&url).strip_prefix(&folder(allowed)).map(str::to_owned);
            allowed.origin() == url.origin() && rest.is_some_and(|rest| !rest.contains(['%', ';']))
        };
        let is_the_charts = sources.prometheus.as_ref().is_some_and(|own| is_the_same_server(own, &url));
        if is_the_charts && !sources.headers.is_empty() && !sources.allowed_urls.iter().any(covers) {
            let advice =
                format!("the chart sets the headers for {}; leave out url and headers, {LIST_IT}", Client::shown(&url));
            return Err(Problem::new(Reason::UrlNotAllowed, advice));
        }
        let service = match service(&url) {
            _ if sources.prometheus.iter().chain(&sources.allowed_urls).any(covers) => None,
            Some((namespace, name)) if sources.allow_services => Some((namespace.into(), name.into())),
            _ => {
                let other = if sources.allow_services {
                    "name a Service as http://NAME.NAMESPACE.svc:PORT"
                } else {
                    "leave it out"
                };
                return Err(Problem::new(
                    Reason::UrlNotAllowed,
                    format!("{} is not allowed; {other}, {LIST_IT}", Client::shown(&url)),
                ));
            }
        };
        Ok(Self {
            url,
            headers: spec.headers.clone(),
            keys: Keys::OfTheForecaster(spec.credentials_secret.clone()),
            service,
        })
    }

    /// Reads the credentials anew, so that rotating them takes no restart.
    pub async fn connect(&self, context: &Context, namespace: &str) -> Result<Arc<Client>, Problem> {
        if let Some((namespace, name)) = &self.service {
            check_service(context, namespace, name).await?;
        }
        let mut files = match (&self.keys, &context.config.sources.credentials) {
            (Keys::OfTheForecaster(Some(secret)), _) => read_secret(context, namespace, secret).await?,
            (Keys::OfTheChart, Some(folder)) => {
                let read = |key: &str| Some((key.to_owned(), std::fs::read(folder.join(key)).ok()?));
                Credentials::KEYS.into_iter().filter_map(read).collect()
            }
            _ => BTreeMap::new(),
        };
        files.retain(|key, _| Credentials::KEYS.contains(&key.as_str()));
        Ok(context.clients.client(&self.url, &Credentials { files, headers: self.headers.clone() })?)
    }
}

/// The namespace and the name in a Service's URL, or in that of one of its pods.
fn service(url: &Url) -> Option<(&str, &str)> {
    let host = url.domain()?;
    match host.strip_suffix(".cluster.local").unwrap_or(host).split('.').collect::<Vec<_>>()[..] {
        [name, namespace, "svc"] | [_, name, namespace, "svc"] => Some((namespace, name)),
        _ => None,
    }
}

/// On any port. The chart may name a Service without `.svc`, and without its namespace.
fn is_the_same_server(of_the_chart: &Url, url: &Url) -> bool {
    let spelled = |(namespace, name): (&str, &str)| {
        service(of_the_chart) == Some((namespace, name))
            || of_the_chart.domain().is_some_and(|host| host == name || host == format!("{name}.{namespace}"))
    };
    of_the_chart.host() == url.host() || service(url).is_some_and(spelled)
}

/// An ExternalName Service, or a name that only a search domain answers for, could lead anywhere.
async fn check_service(context: &Context, namespace: &str, name: &str) -> Result<(), Problem> {
    let refused = |found| {
        Err(Problem::new(
            Reason::UrlNotAllowed,
            format!("{name}.{namespace}.svc {found}; name another Service, {LIST_IT}"),
        ))
    };
    match Api::<Service>::namespaced(context.kube.clone(), namespace).get_opt(name).await {
        Ok(Some(service))
            if service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("ExternalName")) =>
        {
            refused("is an ExternalName Service, which leads out of the cluster")
        }
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(Problem::new(
            Reason::PrometheusUnreachable,
            format!("there is no Service {name}.{namespace}.svc; check the URL"),
        )),
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            refused("is in a namespace that the operator can't see")
        }
        Err(error) => {
            Err(Problem::new(Reason::PrometheusUnreachable, format!("the Service can't be looked up: {error}")))
        }
    }
}

async fn read_secret(context: &Context, namespace: &str, name: &str) -> Result<BTreeMap<String, Vec<u8>>, Problem> {
    let unusable = |problem: String| Problem::new(Reason::InvalidCredentials, format!("the Secret {name} {problem}"));
    let secret =
        Api::<Secret>::namespaced(context.kube.clone(), namespace).get_opt(name).await.map_err(
            |error| match error {
                kube::Error::Api(status) if status.is_forbidden() => {
                    unusable("can't be read; set the chart's rbac.readSecrets".into())
                }
                _ => unusable("can't be read now".into()),
            },
        )?;
    // One message for both, so that it does not tell which Secrets exist.
    let offered = secret.filter(|secret| secret.labels().get(CREDENTIALS_LABEL).is_some_and(|value| value == "true"));
    let secret =
        offered.ok_or_else(|| unusable(format!("must be in {namespace}, with the label {CREDENTIALS_LABEL}=true")))?;
    let files: BTreeMap<_, _> = secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect();
    let has_some = Credentials::KEYS.iter().any(|key| files.contains_key(*key));
    has_some.then_some(files).ok_or_else(|| unusable(format!("has none of the keys {}", Credentials::KEYS.join(", "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_charts_urls_and_services_are_allowed_and_get_none_of_its_credentials() {
        let url = |text: &str| Url::parse(text).unwrap();
        let sources = Sources {
            prometheus: Some(url("https://admin:secret@main.test")),
            headers: [("X-Scope-OrgID".into(), "admin".into())].into(),
            credentials: None,
            allowed_urls: vec![url("https://shared.test/team-a")],
            allow_services: true,
        };
        let route = |url: &str, sources: &Sources| {
            Route::new(&spec::Prometheus { url: Some(url.into()), ..Default::default() }, sources)
        };
        for allowed in ["https://shared.test/team-a/prometheus", "http://prometheus.monitoring.svc:9090"] {
            let Route { url: own, headers, keys, .. } = route(allowed, &sources).unwrap();
            assert_eq!((own, headers.len(), keys), (url(allowed), 0, Keys::OfTheForecaster(None)));
        }
        for refused in [
            "https://main.test",
            "http://main.test",
            "https://main.test:8443",
            "https://shared.test/team-ab",
            "https://shared.test/team-a/../team-b",
            "https://shared.test/team-a/..%2Fteam-b",
            "http://prometheus.svc.elsewhere.test",
            "http://prometheus.svc",
            "http://127.0.0.1:9090",
        ] {
            assert_eq!(route(refused, &sources).unwrap_err().reason, Reason::UrlNotAllowed, "{refused}");
        }
        assert!(route("http://prometheus.monitoring.svc", &Sources::default()).is_err());
        let in_cluster = Sources { prometheus: Some(url("http://mimir.metrics:8080")), ..sources.clone() };
        assert!(route("http://mimir.metrics.svc.cluster.local:8080", &in_cluster).is_err());
        let without_tenant = Sources { headers: BTreeMap::new(), ..sources.clone() };
        assert_eq!(route("https://main.test", &without_tenant).unwrap().keys, Keys::OfTheForecaster(None));
    }
}
