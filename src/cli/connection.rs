//! The flags that stand for a forecaster's Secret. Secrets come from files, which `ps` does not show.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::{pair, tell};
use crate::api::spec::Prometheus;
use crate::source::prometheus::Credentials;

#[derive(Args)]
#[command(next_help_heading = "Access to Prometheus")]
pub struct Connection {
    /// A file with a bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For basic authentication
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The CA to trust in place of the system's, as PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, as PEM
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A header for each query, such as X-Scope-OrgID=team-a; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    header: Vec<(String, String)>,
}

impl Connection {
    pub fn credentials(&self, spec: &Prometheus) -> Result<Credentials> {
        let headers = spec.headers.clone().into_iter().chain(self.header.clone());
        let mut credentials = Credentials {
            headers: headers.map(|(name, value)| (name.to_lowercase(), value)).collect(),
            ..Credentials::default()
        };
        credentials.files.extend(self.username.clone().map(|name| ("username".into(), name.into())));
        let Self { token_file, password_file, ca_file, cert_file, key_file, .. } = self;
        let files = [
            ("token", token_file),
            ("password", password_file),
            ("ca.crt", ca_file),
            ("tls.crt", cert_file),
            ("tls.key", key_file),
        ];
        for (key, path) in files.into_iter().filter_map(|(key, path)| Some((key, path.as_ref()?))) {
            credentials.files.insert(key.into(), std::fs::read(path).with_context(|| path.display().to_string())?);
        }
        if let Some(secret) = spec.credentials_secret.as_ref().filter(|_| credentials.files.is_empty()) {
            tell(format_args!(
                "warning: only the operator reads the Secret {secret}; pass --token-file, --ca-file or the like"
            ));
        }
        Ok(credentials)
    }
}
