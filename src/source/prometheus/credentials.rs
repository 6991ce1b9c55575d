//! What it takes to be let in, and to know that the server is the right one.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity};

use super::Error;

/// Headers that would send a request to another server behind the same address, or break it.
const RESERVED_HEADERS: [&str; 5] = ["host", "content-length", "content-type", "transfer-encoding", "connection"];

/// Not `Debug`, so that it can't be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    /// By the names in [`Self::KEYS`], as a Secret has them.
    pub files: BTreeMap<String, Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

/// Must come before any TLS.
pub fn install_cryptography() {
    // Fails only when it has been installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

fn invalid(problem: impl Into<String>) -> Error {
    Error::InvalidCredentials(problem.into())
}

impl Credentials {
    pub const KEYS: [&str; 6] = ["token", "username", "password", "ca.crt", "tls.crt", "tls.key"];

    /// Without the line break that ends a file.
    fn text(&self, key: &str) -> Option<String> {
        self.files.get(key).map(|bytes| String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned())
    }

    pub(super) fn basic(&self) -> Option<(String, Option<String>)> {
        Some((self.text("username")?, self.text("password")))
    }

    /// It follows no redirect, so a query goes only where it was sent.
    pub fn http(&self) -> Result<reqwest::Client, Error> {
        install_cryptography();
        let builder = || {
            let mut builder = reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(5))
                .user_agent(concat!("vmforecast/", env!("CARGO_PKG_VERSION")))
                .default_headers(self.header_map()?);
            if let Some(pem) = self.files.get("ca.crt") {
                let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
                builder =
                    builder.tls_certs_only(roots.ok_or_else(|| invalid("the CA (ca.crt) is no PEM certificate"))?);
            }
            if let Some(identity) = self.identity()? {
                builder = builder.identity(identity);
            }
            Ok(builder)
        };
        match builder()?.build() {
            // An image without CA certificates can still speak plain HTTP.
            Err(_) if !self.files.contains_key("ca.crt") => builder()?.tls_certs_only([]).build(),
            built => built,
        }
        .map_err(|_| invalid("the CA is damaged, or the client's key (tls.key) is not its certificate's"))
    }

    fn identity(&self) -> Result<Option<Identity>, Error> {
        match (self.text("tls.crt"), self.text("tls.key")) {
            (None, None) => Ok(None),
            (Some(certificate), Some(key)) => {
                Identity::from_pem(format!("{certificate}\n{key}\n").as_bytes()).map(Some).map_err(|_| {
                    invalid("the client's certificate and key (tls.crt, tls.key) must be PEM, with no password")
                })
            }
            _ => Err(invalid("a client certificate (tls.crt) and its key (tls.key) go together")),
        }
    }

    fn header_map(&self) -> Result<HeaderMap, Error> {
        match ["token", "username", "password"].map(|key| self.files.contains_key(key)) {
            [true, true, _] => return Err(invalid("there is both a token and a username; keep one")),
            [_, false, true] => return Err(invalid("there is a password, and no username")),
            _ => {}
        }
        let bearer = self.text("token").map(|token| (AUTHORIZATION.to_string(), format!("Bearer {}", token.trim())));
        let header = |(name, value): (String, String)| {
            let known = HeaderName::try_from(&name).ok().filter(|name| !RESERVED_HEADERS.contains(&name.as_str()));
            let name = known.ok_or_else(|| invalid(format!("the header {name:.64?} can't be set")))?;
            let mut value =
                HeaderValue::try_from(value).map_err(|_| invalid(format!("the value for {name} must be one line")))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.clone().into_iter().chain(bearer).map(header).collect()
    }
}
