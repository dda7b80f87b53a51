//! Reads the certificate and its key, at the start and when they are renewed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tagbus_service::lock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig};

use crate::error::Error;

pub(crate) struct Tls {
    cert_file: PathBuf,
    key_file: PathBuf,
    acceptor: Mutex<TlsAcceptor>,
}

impl Tls {
    pub(crate) fn read(cert_file: &Path, key_file: &Path) -> Result<Self, Error> {
        Ok(Self {
            cert_file: cert_file.into(),
            key_file: key_file.into(),
            acceptor: acceptor(cert_file, key_file)?.into(),
        })
    }

    /// For the connections to come.
    pub(crate) fn read_again(&self) -> Result<(), Error> {
        *lock(&self.acceptor) = acceptor(&self.cert_file, &self.key_file)?;
        Ok(())
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        lock(&self.acceptor).clone()
    }
}

fn acceptor(cert_file: &Path, key_file: &Path) -> Result<TlsAcceptor, Error> {
    let chain = read(cert_file, "a certificate", |pem| {
        let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
        if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) }
    })?;
    let key = read(key_file, "a private key with no passphrase", PrivateKeyDer::from_pem_slice)?;
    #[allow(deprecated, reason = "no post-quantum key exchange, but aws-lc takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => Error::File {
            file: key_file.into(),
            problem: format!(
                "it is not the key of the first certificate in {}",
                cert_file.display()
            ),
        },
        rustls::Error::InvalidCertificate(_) => {
            Error::File { file: cert_file.into(), problem: error.to_string() }
        }
        _ => Error::File { file: key_file.into(), problem: error.to_string() },
    })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn read<T>(
    file: &Path,
    what: &str,
    parse: impl Fn(&[u8]) -> Result<T, pem::Error>,
) -> Result<T, Error> {
    let failure = |problem| Error::File { file: file.into(), problem };
    let bytes = std::fs::read(file).map_err(|error| failure(error.to_string()))?;
    parse(encoding_rs::UTF_8.decode(&bytes).0.as_bytes())
        .map_err(|_| failure(format!("expected {what}, in PEM")))
}
