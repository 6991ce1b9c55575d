//! Prometheus behind nginx, with a path prefix, a private CA, a client certificate, a token or a
//! password, and a tenant header.

use serde_json::{Value, json};

use crate::support::{CHART, NODE, Namespace, SYSTEM, Server, eventually};
use crate::{alone_in_cluster, in_cluster, needs_testbed};

const TOKEN: &str = "s3cr3t-token";

struct Gateway {
    _server: Server,
    folder: tempfile::TempDir,
    /// As pods reach it, and as commands do.
    url: String,
    url_on_node: String,
}

impl Gateway {
    fn start(namespace: &Namespace, port: u16) -> Self {
        let (cluster, folder) = (namespace.cluster, tempfile::tempdir().unwrap());
        let (at, host) = (folder.path().display().to_string(), format!("gateway.{}.svc", namespace.name));
        let signed = format!(
            "-CA {at}/ca.crt -CAkey {at}/ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{host},IP:{NODE}"
        );
        for (name, more) in [("ca", ""), ("other", ""), ("server", &signed), ("tls", &signed)] {
            let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
            cluster.sh(&format!(
                "openssl req -x509 {key} -subj /CN={name} -keyout {at}/{name}.key -out {at}/{name}.crt {more}"
            ));
        }
        let config = format!(
            r#"daemon off; master_process off; pid {at}/pid; error_log {at}/log; events {{}}
            http {{ access_log off; proxy_buffering off; server {{
                listen {NODE}:{port} ssl;
                ssl_certificate {at}/server.crt; ssl_certificate_key {at}/server.key;
                ssl_client_certificate {at}/ca.crt; ssl_verify_client on;
                location /prometheus/ {{
                    if ($http_authorization !~ "^(Bearer {TOKEN}|Basic dXNlcjpzM2NyM3QtdG9rZW4=)$") {{ return 401 "s3cr3t body"; }}
                    if ($http_x_scope_orgid != team-a) {{ return 401; }}
                    proxy_pass {}/;
                }}
            }} }}"#,
            cluster.prometheus
        );
        for (file, text) in
            [("nginx.conf", config), ("token", format!("{TOKEN}\n")), ("old-token", "s3cr3t-old".into())]
        {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        let server = cluster.serve(&format!("nginx -e {at}/log -c {at}/nginx.conf"));
        eventually(|| cluster.try_sh(&format!("curl -sSk https://{NODE}:{port}"), ""));
        namespace.lead_to_the_node("gateway", 443, port);
        Self {
            _server: server,
            folder,
            url: format!("https://{host}/prometheus"),
            url_on_node: format!("https://{NODE}:{port}/prometheus/"),
        }
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn secret(&self, token: &str, ca: &str, labelled: bool) -> Value {
        let read = |name| std::fs::read_to_string(self.file(name)).unwrap();
        let keys =
            json!({"token": read(token), "ca.crt": read(ca), "tls.crt": read("tls.crt"), "tls.key": read("tls.key")});
        let metadata = json!({"name": "access", "labels": {"vmforecast.io/credentials": labelled.to_string()}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})
    }
}

#[test]
fn a_forecasters_secret_and_the_flags_connect_alike_and_rotate_without_a_restart() {
    in_cluster(
        "secret",
        needs_testbed("secret", |namespace| {
            let (gateway, mut spec) = (Gateway::start(namespace, 9443), namespace.with_small_fleet());
            spec["prometheus"] =
                json!({"url": gateway.url, "credentialsSecret": "access", "headers": {"X-Scope-OrgID": "team-a"}});
            let in_terminal = |ca: &str, authorisation: &[&str]| {
                let [ca, certificate, key] = [ca, "tls.crt", "tls.key"].map(|name| gateway.file(name));
                let tls = ["--ca-file", &ca, "--cert-file", &certificate, "--key-file", &key];
                namespace.forecast_in_terminal(
                    &spec,
                    &[&["--prometheus", &gateway.url_on_node, "--method", "last-value"], &tls[..], authorisation]
                        .concat(),
                )
            };
            let token = gateway.file("token");
            assert_eq!(in_terminal("ca.crt", &["--token-file", &token]).unwrap().overview.unwrap().vms, 2);
            assert_eq!(
                in_terminal("ca.crt", &["--username", "user", "--password-file", &token])
                    .unwrap()
                    .overview
                    .unwrap()
                    .vms,
                2
            );
            assert!(in_terminal("other.crt", &["--token-file", &token]).unwrap_err().contains("TLS with"));

            // Each wrong Secret doubles the wait, which a change to the spec ends.
            for (quantile, (token, ca, labelled), reason) in [
                (0.6, ("token", "ca.crt", false), "InvalidCredentials"),
                (0.7, ("token", "other.crt", true), "TlsFailed"),
                (0.8, ("old-token", "ca.crt", true), "PrometheusRefused"),
            ] {
                namespace.create(&gateway.secret(token, ca, labelled));
                spec["quantile"] = quantile.into();
                namespace.apply(&spec);
                namespace.wait_for("Ready", reason);
            }
            namespace.create(&gateway.secret("token", "ca.crt", true));
            let (_, status) = namespace.wait_for("Ready", "ForecastAvailable");
            let logs = namespace.cluster.sh(&format!("kubectl -n {SYSTEM} logs deployment/vmforecast"));
            assert!(![json!(status).to_string(), namespace.kubectl("events"), logs].concat().contains("s3cr3t"));

            let outward = json!({"type": "ExternalName", "externalName": format!("gateway.{}.svc.cluster.local", namespace.name)});
            namespace.create(
                &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "outward"}, "spec": outward}),
            );
            spec["prometheus"]["url"] = gateway.url.replace("gateway", "outward").into();
            namespace.apply(&spec);
            assert!(namespace.wait_for("SourceReady", "UrlNotAllowed").0.contains("ExternalName"));
        }),
    );
}

#[test]
fn the_charts_credentials_serve_only_forecasters_that_name_no_url() {
    alone_in_cluster(
        "chart-secret",
        needs_testbed("chart-secret", |namespace| {
            let (cluster, gateway, mut spec) =
                (namespace.cluster, Gateway::start(namespace, 9444), namespace.with_small_fleet());
            cluster.restricted_namespace(SYSTEM).create(&gateway.secret("token", "ca.crt", true));
            let url = format!("prometheus.url={}", gateway.url);
            let values = [&url, "prometheus.credentialsSecret=access", "prometheus.headers.X-Scope-OrgID=team-a"];
            cluster.install(CHART, &[&values[..], &[&format!("prometheus.allowedUrls={{{}}}", gateway.url)]].concat());
            namespace.apply(&spec);
            namespace.wait_for("SourceReady", "HistoryRead");

            for (prometheus, reason) in [
                (json!({"url": gateway.url}), "TlsFailed"),
                (json!({"url": gateway.url, "credentialsSecret": "access"}), "InvalidCredentials"),
            ] {
                spec["prometheus"] = prometheus;
                namespace.apply(&spec);
                namespace.wait_for("SourceReady", reason);
            }
        }),
    );
}
