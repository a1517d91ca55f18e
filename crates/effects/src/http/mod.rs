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
mod url;

use ureq::http::Method;

use self::agent::Agents;
use self::body::BodyTemplate;
use self::client::Client;
use self::exchange::Exchange;
use self::headers::Headers;
use self::proxy::Proxies;
use self::url::UrlTemplate;
use crate::action::{Action, Call, Identity, Limits};
use crate::error::{Result, invalid};
use crate::key::Key;
use crate::outcome::Outcome;
use crate::row::Row;
use crate::template::{Slot, Template};

/// An HTTP request to make for each row, as templates in which `{column}` stands for the row's value.
///
/// Values stay data: they are percent-encoded in the URL, escaped in a JSON, form or XML body, and refused
/// if they would break a header.
#[derive(Clone, Debug)]
#[must_use]
pub struct Http {
    url: String,
    method: Option<String>,
    headers: Vec<(String, String)>,
    body: Option<String>,
    ok_statuses: Vec<u16>,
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
            ok_statuses: Vec::new(),
            use_proxy: true,
        }
    }

    /// The method, by default POST with a body and GET without.
    pub fn method(self, method: impl Into<String>) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Adds a header, which does not follow a redirect to another origin. In `value`, `{env:NAME}` is an
    /// environment variable, which is kept out of results and journals.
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

    /// Whether to use the proxy that the environment names, as is done by default.
    pub fn use_proxy(self, use_proxy: bool) -> Self {
        Self { use_proxy, ..self }
    }

    pub(crate) fn bind(self, columns: &[String], limits: Limits) -> Result<BoundHttp> {
        let default_method = if self.body.is_some() { "POST" } else { "GET" };
        let method = self.method.as_deref().unwrap_or(default_method).to_ascii_uppercase();
        let Ok(method) = Method::from_bytes(method.as_bytes()) else {
            return invalid(format!("'{method}' is not an HTTP method"));
        };
        let url = UrlTemplate::parse(&self.url, columns)?;
        let mut headers = Headers::parse(&self.headers, columns)?;
        let body = self
            .body
            .as_ref()
            .map(|body| BodyTemplate::parse(body, columns, headers.content_type()))
            .transpose()?;
        if let (Some(body), None) = (&body, headers.content_type()) {
            headers.set_content_type(body.content_type());
        }
        // Headers that are the same for every row, such as a token, may change between runs.
        let fixed = ["http", method.as_str(), &self.url, self.body.as_deref().unwrap_or_default()];
        let varying =
            headers.that_use_columns().flat_map(|index| [&self.headers[index].0, &self.headers[index].1]);
        let key = Key::of(fixed.into_iter().chain(varying.map(String::as_str)).map(str::as_bytes));
        let agents = Agents::new(limits.jobs, method.is_idempotent());
        let proxies = if self.use_proxy { Proxies::from_env() } else { Proxies::default() };
        let client = Client { method, headers, ok_statuses: self.ok_statuses, limits, agents, proxies };
        Ok(BoundHttp { key, url, body, client })
    }
}

pub(crate) struct BoundHttp {
    key: Key,
    url: UrlTemplate,
    body: Option<BodyTemplate>,
    client: Client,
}

impl Action for BoundHttp {
    fn identity(&self) -> Identity {
        let body = self.body.as_ref().map(|body| &body.template);
        let templates = [&self.url.template].into_iter().chain(self.client.headers.templates()).chain(body);
        let slots: Vec<_> = templates.flat_map(Template::slots).collect();
        Identity {
            key: self.key,
            description: format!("{} {}", self.client.method, self.url.origin),
            columns: Some(slots.iter().filter_map(|slot| slot.column()).collect()),
            uses_row_key: slots.contains(&Slot::Key),
        }
    }

    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String> {
        let render = |body: &BodyTemplate| body.render(&row).map(|text| (text, body.content_type()));
        let body = self.body.as_ref().map(render).transpose()?;
        Ok(Box::new(Exchange {
            client: &self.client,
            row,
            url: self.url.render(&row)?,
            headers: self.client.headers.render(&row)?,
            body,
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
