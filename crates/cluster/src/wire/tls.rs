//! Mutual TLS with no certificates to manage.
//!
//! Every process derives the same Ed25519 key from the token, signs a certificate with it, and trusts that one
//! alone. So a handshake succeeds only between two that have the token, and the token itself is never sent. Each
//! connection has keys of its own, so a token that leaks later opens no traffic that was recorded.
//!
//! Loopback is no exception: another user of the machine could listen on the scheduler's port.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, KeyPair};
use ring::pbkdf2;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use super::token::Token;
use crate::error::{Error, Result};

const NAME: &str = "chunkmill";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Whoever can connect is shown the public key, and can then try tokens against it at leisure. So a short token is
/// kept to loopback, and one that a person may have chosen is made slow to try. A random one gains nothing by that.
const MIN_PUBLIC_TOKEN_BYTES: usize = 16;
const RANDOM_TOKEN_BYTES: usize = 32;
const SLOW_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SALT: &[u8] = b"chunkmill cluster";

/// What precedes the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410, section 7).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub struct Credentials {
    certificate: Certificate,
    identity: Identity,
    /// Whether the token is long enough for a port that other machines can reach.
    pub is_strong: bool,
    /// Where the token came from, if from a file.
    pub token_file: Option<PathBuf>,
}

impl Credentials {
    pub fn new(token: Token) -> Result<Self> {
        let rounds = if token.secret.len() < RANDOM_TOKEN_BYTES { SLOW_ROUNDS } else { NonZeroU32::MIN };
        let mut seed = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, SALT, &token.secret, &mut seed);
        let key = [PKCS8_PREFIX, &seed].concat();
        let sign = || CertificateParams::new([NAME.to_owned()])?.self_signed(&KeyPair::try_from(&key[..])?);
        let certificate = pem("CERTIFICATE", sign().map_err(Error::setup("make a certificate"))?.der());
        Ok(Self {
            identity: Identity::from_pem(&certificate, pem("PRIVATE KEY", &key)),
            certificate: Certificate::from_pem(certificate),
            is_strong: token.secret.len() >= MIN_PUBLIC_TOKEN_BYTES,
            token_file: token.file,
        })
    }

    pub fn for_client(&self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().domain_name(NAME).timeout(HANDSHAKE_TIMEOUT);
        config.identity(self.identity.clone()).ca_certificate(self.certificate.clone())
    }

    pub fn for_server(&self) -> ServerTlsConfig {
        let config = ServerTlsConfig::new().timeout(HANDSHAKE_TIMEOUT);
        config.identity(self.identity.clone()).client_ca_root(self.certificate.clone())
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
