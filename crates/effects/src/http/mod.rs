//! One HTTP request for a row.

mod agent;
mod body;
mod client;
mod connection;
mod content;
mod cookies;
mod exchange;
mod head;
mod headers;
mod proxy;
mod secrets;
mod url;

use ureq::http::header::{ACCEPT_ENCODING, CONTENT_TYPE, LINK};
use ureq::http::{HeaderName, Method};

use self::agent::Agents;
use self::body::BodyTemplate;
use self::client::Client;
use self::exchange::{Exchange, Payload};
use self::headers::Headers;
use self::proxy::Proxies;
use self::secrets::Secrets;
use self::url::UrlTemplate;
use crate::action::{Action, Call, Identity};
use crate::error::{Result, invalid};
use crate::file::PathTemplate;
use crate::key::Key;
use crate::outcome::Outcome;
use crate::paging::Paging;
use crate::settings::Settings;
use crate::slot::{Rows, Slot};
use crate::template::{Names, Template};

/// An HTTP request to make for each row, as templates in which `{column}` stands for the row's value.
///
/// Values stay data: they are percent-encoded in the URL, escaped in a JSON, form or XML body, and refused
/// if they would break a header. `{env:NAME}` is an environment variable, which is kept out of results and journals.
#[derive(Clone, Debug)]
#[must_use]
pub struct Http {
    url: String,
    method: Option<String>,
    headers: Vec<(String, String)>,
    body: Option<String>,
    body_file: Option<String>,
    ok_statuses: Vec<u16>,
    retry_statuses: Vec<u16>,
    use_proxy: bool,
}

impl Http {
    /// A request to `url`. A value cannot change the host, unless one column is the whole template.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            method: None,
            headers: Vec::new(),
            body: None,
            body_file: None,
            ok_statuses: Vec::new(),
            retry_statuses: Vec::new(),
            use_proxy: true,
        }
    }

    /// The method, by default POST with a body and GET without.
    pub fn method(self, method: impl Into<String>) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Adds a header, which does not follow a redirect to another origin.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The body. Its kind is that of the `Content-Type` header, or else is told from how it starts.
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// The statuses that count as success, instead of 200 to 299.
    pub fn ok_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { ok_statuses: statuses.into_iter().collect(), ..self }
    }

    /// Sends the bytes of the file that this template names, in place of a [`body`](Self::body). A value cannot
    /// leave the folder that the template starts with, unless one column is the whole path.
    pub fn body_file(self, path: impl Into<String>) -> Self {
        Self { body_file: Some(path.into()), ..self }
    }

    /// Further statuses to retry, whatever the method. One from 200 to 299 means "not ready", and is polled for up to
    /// [`Each::max_wait`](crate::Each::max_wait): with a GET of its `Location`, if it has one.
    pub fn retry_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { retry_statuses: statuses.into_iter().collect(), ..self }
    }

    /// Whether to use the proxy that the environment names, as is done by default.
    pub fn use_proxy(self, use_proxy: bool) -> Self {
        Self { use_proxy, ..self }
    }

    pub(crate) fn bind(self, columns: &[String], settings: &Settings) -> Result<BoundHttp> {
        let default_method = if self.body.is_some() || self.body_file.is_some() { "POST" } else { "GET" };
        let method = self.method.as_deref().unwrap_or(default_method).to_ascii_uppercase();
        let Ok(method) = Method::from_bytes(method.as_bytes()) else {
            return invalid(format!("'{method}' is not an HTTP method"));
        };
        let values = self.headers.iter().map(|(_, value)| value);
        let names = Names::new(columns, values.chain([&self.url]).chain(&self.body).chain(&self.body_file));
        let url = UrlTemplate::parse(&self.url, names)?;
        let mut headers = Headers::parse(&self.headers, names)?;
        let is_batch = settings.batch.is_some();
        if is_batch && (url.is_whole || self.body_file.is_some()) {
            return invalid("the rows of a batch cannot each have a URL or a file of their own");
        }
        let body = match (&self.body, &self.body_file) {
            (Some(_), Some(_)) => return invalid("a request has a body or a file to send, but not both"),
            (Some(body), None) => {
                Some(Body::Text(BodyTemplate::parse(body, names, headers.content_type(), is_batch)?))
            }
            (None, Some(path)) => Some(Body::File(PathTemplate::parse(path, names)?)),
            (None, None) => None,
        };
        if let Some(body) = &body {
            headers.set_default(CONTENT_TYPE, body.content_type());
        }
        if settings.save.is_some() {
            headers.set_default(ACCEPT_ENCODING, "identity");
        }
        // Headers that are the same for every row, such as a token, may change between runs.
        let fixed = ["http", method.as_str(), &self.url, self.body.as_deref().unwrap_or_default()];
        let varying =
            headers.that_use_columns().flat_map(|index| [&self.headers[index].0, &self.headers[index].1]);
        let key = Key::of(fixed.into_iter().chain(varying.map(String::as_str)).map(str::as_bytes));
        let key = key.with("file", self.body_file.as_deref());
        let header = |name: &String| {
            HeaderName::try_from(name).or_else(|_| invalid(format!("'{name}' is not a header's name")))
        };
        let mut kept_headers = settings.reply_headers.iter().map(header).collect::<Result<Vec<_>>>()?;
        kept_headers.extend((settings.paging == Some(Paging::Link)).then_some(LINK));
        let body_template = body.as_ref().map(Body::template);
        let templates = headers.templates().chain([&url.template]).chain(body_template);
        let secrets = Secrets::among(templates.flat_map(Template::slots));
        let client = Client {
            secrets,
            has_secret_body: body_template
                .into_iter()
                .flat_map(Template::slots)
                .any(|slot| matches!(slot, Slot::Secret(_))),
            has_one_login: !url.is_whole && headers.that_use_columns().next().is_none(),
            agents: Agents::new(settings.limits.jobs, method.is_idempotent()),
            proxies: if self.use_proxy { Proxies::from_env() } else { Proxies::default() },
            ok_statuses: self.ok_statuses,
            retry_statuses: self.retry_statuses,
            limits: settings.limits,
            method,
            headers,
            kept_headers,
        };
        let follows_urls = settings.paging.as_ref().is_some_and(Paging::follows_urls);
        Ok(BoundHttp { key, url, body, client, follows_urls })
    }
}

enum Body {
    Text(BodyTemplate),
    File(PathTemplate),
}

impl Body {
    fn template(&self) -> &Template {
        match self {
            Self::Text(body) => &body.template,
            Self::File(path) => &path.0,
        }
    }

    fn content_type(&self) -> &'static str {
        match self {
            Self::Text(body) => body.content_type(),
            Self::File(_) => "application/octet-stream",
        }
    }

    fn render(&self, rows: Rows<'_>) -> Result<Payload, String> {
        match (self, self.template().only_slot()) {
            (Self::Text(body), _) => body.render(rows).map(Payload::Text),
            (Self::File(_), Some(whole)) => {
                Ok(Payload::File(rows.text(whole)?.unwrap_or_default().into_owned().into()))
            }
            (Self::File(path), None) => path.render(rows).map(Payload::File),
        }
    }
}

pub(crate) struct BoundHttp {
    key: Key,
    url: UrlTemplate,
    body: Option<Body>,
    client: Client,
    follows_urls: bool,
}

impl Action for BoundHttp {
    fn identity(&self) -> Identity {
        let body = self.body.as_ref().map(Body::template);
        let templates = [&self.url.template].into_iter().chain(self.client.headers.templates()).chain(body);
        let description = format!("{} {}", self.client.method, self.url.origin);
        Identity::of_templates(self.key, description, templates.flat_map(Template::slots))
    }

    fn prepare<'a>(&'a self, rows: Rows<'a>) -> Result<Box<dyn Call + 'a>, String> {
        let render = |body: &Body| body.render(rows).map(|payload| (payload, body.content_type()));
        let body = self.body.as_ref().map(render).transpose()?;
        let mut url = self.url.render(rows)?;
        if let Some(next) = rows.first().page.text().filter(|_| self.follows_urls) {
            url = self.url.next_page(&url, next)?;
        }
        let headers = self.client.headers.render(rows)?;
        Ok(Box::new(Exchange {
            client: &self.client,
            url,
            headers,
            body,
            save_to: rows.save_to,
            result_at: None.into(),
        }))
    }

    fn accepts(&self, earlier: &Outcome) -> bool {
        earlier
            .status
            .and_then(|status| u16::try_from(status).ok())
            .is_some_and(|status| self.client.is_ok(status))
    }

    fn abort(&self) {
        self.client.agents.shut_down();
    }
}
