//! What the administrator sets through the chart, and no forecaster can change.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::LocalObjectReference;
use serde::Deserialize;
use url::Url;

use super::conditions::{Problem, Reason};
use crate::api::spec::Resources;

pub struct Config {
    pub listen: SocketAddr,
    pub own_url: Url,
    pub prometheus: Option<Url>,
    pub allowed_urls: Vec<Url>,
    pub jobs: JobTemplate,
    pub max_history_values: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobTemplate {
    pub image: String,
    pub pull_policy: Option<String>,
    #[serde(default)]
    pub pull_secrets: Vec<LocalObjectReference>,
    #[serde(default)]
    pub resources: Resources,
}

impl Config {
    /// The Prometheus for a forecaster. Its author must not reach, through the operator, whatever
    /// the operator can.
    pub(super) fn prometheus_for(&self, asked: Option<&str>) -> Result<Url, Problem> {
        let Some(asked) = asked else {
            let advice = "no Prometheus is named; set spec.prometheus.url, or the chart's prometheus.url";
            return self.prometheus.clone().ok_or_else(|| Problem::new(Reason::NoPrometheus, advice));
        };
        let url =
            Url::parse(asked).map_err(|error| Problem::new(Reason::InvalidSpec, format!("prometheus.url: {error}")))?;
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        let covers = |allowed: &Url| allowed.origin() == url.origin() && folder(&url).starts_with(&folder(allowed));
        let is_service =
            url.domain().is_some_and(|host| host.ends_with(".svc") || host.ends_with(".svc.cluster.local"));
        if is_service || self.prometheus.iter().chain(&self.allowed_urls).any(covers) {
            return Ok(url);
        }
        let advice =
            "name a Service as http://NAME.NAMESPACE.svc:PORT, or add the URL to the chart's prometheus.allowedUrls";
        Err(Problem::new(
            Reason::UrlNotAllowed,
            format!("{} is not allowed; {advice}", url.origin().ascii_serialization()),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_charts_urls_and_services_are_allowed() {
        let url = |text: &str| Url::parse(text).unwrap();
        let config = Config {
            listen: ([127, 0, 0, 1], 0).into(),
            own_url: url("http://operator.test"),
            prometheus: Some(url("https://admin:secret@main.test")),
            allowed_urls: vec![url("https://shared.test/team-a")],
            jobs: serde_json::from_str(r#"{"image": "test"}"#).unwrap(),
            max_history_values: 0,
        };
        for allowed in
            ["https://main.test", "https://shared.test/team-a/prometheus", "http://prometheus.monitoring.svc:9090"]
        {
            assert_eq!(
                config.prometheus_for(Some(allowed)).unwrap(),
                url(allowed),
                "the chart's credentials stay its own"
            );
        }
        for refused in [
            "http://main.test",
            "https://main.test:8443",
            "https://shared.test/team-ab",
            "https://shared.test/team-a/../team-b",
            "http://prometheus.svc.elsewhere.test",
            "http://127.0.0.1:9090",
        ] {
            assert_eq!(config.prometheus_for(Some(refused)).unwrap_err().reason, Reason::UrlNotAllowed, "{refused}");
        }
    }
}
