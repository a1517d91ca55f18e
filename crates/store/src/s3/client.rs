//! A bucket's client, from the `AWS_` variables.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, Certificate, ClientConfigKey, RetryConfig};
use tokio::runtime::Handle;
use url::Url;

use super::transport::Connector;

const USE_INSTANCE_ROLE: &str = "CHUNKMILL_INSTANCE_ROLE";
const SILENCE: Duration = Duration::from_secs(30);
/// Long enough to sit out throttling or a failover, and shorter than a request's signature lasts.
const RETRY_TIME: Duration = Duration::from_secs(120);

/// The values end up in URLs and headers, where `object_store` panics on what does not belong.
fn variables() -> io::Result<HashMap<String, String>> {
    let mut all = HashMap::new();
    for (name, value) in std::env::vars_os() {
        // A file of settings with Windows line ends leaves a CR on each.
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy().trim().to_owned());
        if !name.starts_with("AWS_") || value.is_empty() {
            continue;
        }
        let is_sound = match &*name {
            "AWS_REGION" | "AWS_DEFAULT_REGION" => is_host_label(&value),
            "AWS_ENDPOINT"
            | "AWS_ENDPOINT_URL"
            | "AWS_ENDPOINT_URL_S3"
            | "AWS_CONTAINER_CREDENTIALS_FULL_URI" => {
                if !is_web_address(&value) {
                    return Err(io::Error::other(format!(
                        "{name} must be an address that starts with https:// or http://"
                    )));
                }
                true
            }
            _ if name.contains("KEY") || name.ends_with("TOKEN") => !value.contains(char::is_control),
            _ => true,
        };
        if !is_sound {
            return Err(io::Error::other(format!("{name} holds a character that it cannot have")));
        }
        all.insert(name.into_owned(), value);
    }
    Ok(all)
}

fn is_host_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

fn is_web_address(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://"))
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>\\`".contains(&byte))
        && Url::parse(text).is_ok()
}

fn certificates(path: &str) -> io::Result<Vec<Certificate>> {
    let read = std::fs::read(path).and_then(|pem| match Certificate::from_pem_bundle(&pem) {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err(io::Error::other("it holds no PEM certificate")),
    });
    read.map_err(|cause| io::Error::other(format!("cannot use AWS_CA_BUNDLE={path}: {cause}")))
}

pub fn connect(bucket: &str, runtime: Handle) -> io::Result<AmazonS3> {
    // The name becomes part of a URL, or of a host's name.
    if !is_host_label(bucket) {
        return Err(io::Error::other("a bucket's name has only letters, digits, dots and hyphens"));
    }
    let variables = variables()?;
    let mut builder = AmazonS3Builder::new();
    for (name, value) in &variables {
        // `AWS_DEFAULT_REGION` yields to `AWS_REGION` in either order.
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    let silence = variables.get("AWS_TIMEOUT").map_or(Ok(SILENCE), |text| humantime::parse_duration(text));
    let mut connector = Connector {
        runtime,
        silence: silence.map_err(|_| io::Error::other("AWS_TIMEOUT must be a time such as 60s"))?,
        roots: variables.get("AWS_CA_BUNDLE").map_or(Ok(Vec::new()), |path| certificates(path))?,
        container_token: None,
    };
    if let Some(address) = builder.get_config_value(&Key::ContainerCredentialsFullUri)
        && builder.get_config_value(&Key::ContainerAuthorizationTokenFile).is_none()
    {
        // `object_store` takes this token only from a file, so the connector puts it in.
        builder = builder.with_config(Key::ContainerAuthorizationTokenFile, "/dev/null");
        connector.container_token =
            variables.get("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(|token| (address, token.clone()));
    }

    let has = |key| builder.get_config_value(&key).is_some();
    let has_credentials = has(Key::AccessKeyId)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri)
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|value| value == "true");
    // Anywhere but on EC2, asking for the machine's role ends in a long wait and a puzzling error.
    if !has_credentials && std::env::var_os(USE_INSTANCE_ROLE).is_none_or(|value| value != "true") {
        return Err(io::Error::other(format!(
            "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
             AWS_SKIP_SIGNATURE=true for a public bucket, or {USE_INSTANCE_ROLE}=true on EC2"
        )));
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let backoff =
        BackoffConfig { max_backoff: Duration::from_secs(10), base: 3.0, ..BackoffConfig::default() };
    builder
        .with_bucket_name(bucket)
        .with_config(Key::Client(ClientConfigKey::AllowHttp), is_plain.to_string())
        .with_retry(RetryConfig { backoff, max_retries: 1000, retry_timeout: RETRY_TIME })
        .with_http_connector(connector)
        .build()
        .map_err(io::Error::other)
}
