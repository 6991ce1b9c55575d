//! A TLS listener that lets in only the API server's front proxy, whose word on the user is then taken.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::HeaderMap;
use k8s_openapi::api::authorization::v1::SubjectAccessReviewSpec;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// The proxy's CA and our own certificate may be rotated.
const RELOAD: Duration = Duration::from_secs(60);
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);

pub struct FrontProxy {
    acceptor: TlsAcceptor,
    /// Empty for any that the CA has signed.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    async fn load(folder: &Path, kube: &Client) -> Result<Self> {
        let name = "extension-apiserver-authentication";
        let map = Api::<ConfigMap>::namespaced(kube.clone(), "kube-system").get(name).await;
        let data =
            map.with_context(|| format!("can't read the ConfigMap kube-system/{name}"))?.data.unwrap_or_default();
        let list = |key: &str| {
            data.get(&format!("requestheader-{key}")).map_or(Ok(Vec::new()), |json| serde_json::from_str(json))
        };
        let ca = data.get("requestheader-client-ca-file").context("the API server has no aggregation layer")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
        let chain = CertificateDer::pem_file_iter(folder.join("tls.crt"))?.collect::<Result<_, _>>()?;
        let provider = CryptoProvider::get_default().context("no cryptography is installed")?;
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?,
            )
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(folder.join("tls.key"))?)?;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            allowed_names: list("allowed-names")?,
            user_headers: list("username-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    async fn admit(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream = tokio::time::timeout(LONGEST_HANDSHAKE, self.acceptor.accept(stream)).await.ok()?.ok()?;
        let (_, certificate) =
            x509_parser::parse_x509_certificate(stream.get_ref().1.peer_certificates()?.first()?).ok()?;
        let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        let allowed =
            self.allowed_names.is_empty() || self.allowed_names.iter().any(|allowed| Some(allowed.as_str()) == name);
        allowed.then_some(stream)
    }

    /// Whom the proxy calls for.
    pub fn user(&self, headers: &HeaderMap) -> Option<SubjectAccessReviewSpec> {
        let values = |name: &str| -> Vec<String> {
            headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect()
        };
        let extra = headers.keys().filter_map(|name| {
            let key =
                self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(&prefix.to_lowercase()))?;
            Some((percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned(), values(name.as_str())))
        });
        Some(SubjectAccessReviewSpec {
            user: Some(self.user_headers.iter().flat_map(|name| values(name)).find(|user| !user.is_empty())?),
            groups: Some(self.group_headers.iter().flat_map(|name| values(name)).collect()),
            extra: Some(extra.collect()),
            ..SubjectAccessReviewSpec::default()
        })
    }
}

pub type Current = watch::Receiver<Arc<FrontProxy>>;

pub struct Listener {
    admitted: mpsc::Receiver<(TlsStream<TcpStream>, SocketAddr)>,
    address: SocketAddr,
}

/// Each handshake has a task of its own, so that a slow caller holds up no other.
pub async fn listen(mut tcp: TcpListener, folder: &Path, kube: Client) -> Result<(Listener, Current)> {
    let (publish, current) = watch::channel(Arc::new(FrontProxy::load(folder, &kube).await?));
    let (admit, admitted) = mpsc::channel(16);
    let (address, folder, newest) = (tcp.local_addr()?, folder.to_owned(), current.clone());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(RELOAD).await;
            match FrontProxy::load(&folder, &kube).await {
                Ok(proxy) => drop(publish.send_replace(proxy.into())),
                Err(error) => tracing::warn!("the front proxy's settings stay as they were: {error:#}"),
            }
        }
    });
    tokio::spawn(async move {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut tcp).await;
            let (proxy, admit) = (newest.borrow().clone(), admit.clone());
            tokio::spawn(async move { admit.send((proxy.admit(stream).await?, peer)).await.ok() });
        }
    });
    Ok((Listener { admitted, address }, current))
}

impl axum::serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        self.admitted.recv().await.expect("the task that accepts never ends")
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
