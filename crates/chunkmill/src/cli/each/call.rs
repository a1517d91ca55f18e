//! The flags that describe the calls.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use chunkmill::effects::{Command, Each, Effect, Http, JsonPath, Rate, takes_lines};

use super::replies::ReplyArgs;
use crate::cli::Failure;

const HTTP: &str = "HTTP";
const PACE: &str = "Pace and failures";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("effect").args(["url", "command"]).required(true))]
pub struct CallArgs {
    /// The program to run for each row, and its arguments. No shell is involved
    #[arg(last = true, conflicts_with_all = ["method", "header", "body", "body_file"])]
    command: Vec<String>,

    /// Give the program this line as its standard input, such as {@row}: one for each row of a batch
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true, conflicts_with = "url")]
    stdin: Option<String>,

    /// Run a program that has no placeholder, the same for every row
    #[arg(long, conflicts_with = "url")]
    no_placeholder: bool,

    /// The URL to request for each row. Values are percent-encoded; {+column} keeps slashes
    #[arg(long, value_name = "TEMPLATE", help_heading = HTTP)]
    pub url: Option<String>,

    /// The request's method [default: POST with a body, else GET]
    #[arg(short = 'X', long, help_heading = HTTP)]
    method: Option<String>,

    /// A header to send. {env:NAME} is an environment variable, which is kept secret
    #[arg(short = 'H', long, value_name = "NAME: TEMPLATE", value_parser = header, help_heading = HTTP)]
    header: Vec<(String, String)>,

    /// The request's body. Values are escaped for JSON, a form or XML; {@row} is the whole row as JSON. @FILE reads the template from a file
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true, value_parser = body, help_heading = HTTP)]
    body: Option<String>,

    /// Send this file's bytes as the body, such as 'scans/{id}.pdf'
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "body", help_heading = HTTP)]
    body_file: Option<String>,

    /// The statuses or exit codes that count as success, such as 200,404 or 0,1 [default: 200 to 299, or 0]
    #[arg(long, value_name = "STATUSES", value_delimiter = ',', value_parser = status, help_heading = PACE)]
    ok_status: Vec<u16>,

    /// Further statuses or exit codes to retry. One such as 202 is polled, at its Location if it has one
    #[arg(long, value_name = "STATUSES", value_delimiter = ',', value_parser = status, help_heading = PACE)]
    retry_status: Vec<u16>,

    /// How many calls are in flight at once [default: 8]
    #[arg(short, long, value_name = "N", help_heading = PACE)]
    jobs: Option<usize>,

    /// The most calls to start in a second, minute, hour or day, retries included
    #[arg(long, value_name = "N/s|m|h|d", help_heading = PACE)]
    rate: Option<Rate>,

    /// The time for each attempt, such as 30, 500ms or 2m [default: 2m for a request, none for a command]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = PACE)]
    timeout: Option<Duration>,

    /// Fail a call whose reply is larger than this [default: 16MB, or none with --save]
    #[arg(long, value_name = "SIZE", help_heading = PACE)]
    max_reply_size: Option<ByteSize>,

    /// How often to repeat a call whose failure may pass [default: 3, but 0 for a command, and for a POST or
    /// PATCH that may have arrived]
    #[arg(long, value_name = "N", help_heading = PACE)]
    retries: Option<u32>,

    /// How long a row waits for a server that refuses it with 429 or Retry-After, which uses up no retries
    /// [default: 1h, or 2m if the server accepts nothing and names no time]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = PACE)]
    max_wait: Option<Duration>,

    /// Fail a call whose JSON reply has this value, such as status=error
    #[arg(long, value_name = "PATH=VALUE", value_parser = condition, help_heading = PACE)]
    fail_if: Vec<(JsonPath, String)>,

    /// Start no more calls after N rows have failed [default: after ten 401s in a row]
    #[arg(long, value_name = "N", help_heading = PACE)]
    halt: Option<u64>,

    /// Record finished calls in this file. The same command then makes only those that have not succeeded
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,

    /// Make one call for each distinct request, not for each row
    #[arg(long)]
    cache: bool,

    /// Write rows in the input's order, not as they finish
    #[arg(short, long)]
    keep_order: bool,

    #[command(flatten)]
    pub replies: ReplyArgs,
}

impl CallArgs {
    pub fn check(&self) -> Result<(), Failure> {
        let (range, advice) = match self.url {
            Some(_) => (100..1000, "HTTP status; write them as in 200,404"),
            None => (0..256, "exit code; write them as in 0,1"),
        };
        match self.ok_status.iter().chain(&self.retry_status).find(|status| !range.contains(*status)) {
            Some(status) => Err(Failure::Usage(format!("{status} is no {advice}"))),
            None => Ok(()),
        }
    }

    /// Whether the call is written as for GNU parallel, whose input is lines.
    pub fn takes_lines(&self) -> bool {
        let named_body = self
            .body
            .iter()
            .chain(self.header.iter().map(|(_, value)| value))
            .filter(|text| !takes_lines([text.as_str()]));
        takes_lines(
            self.command
                .iter()
                .chain(&self.stdin)
                .chain(&self.url)
                .chain(&self.body_file)
                .chain(named_body)
                .map(String::as_str),
        )
    }

    /// The run that the flags describe, over rows with these columns.
    pub fn describe(&self, columns: &[String]) -> Each {
        let mut each = self
            .replies
            .apply(Each::new(columns, self.effect()))
            .cache(self.cache)
            .keep_order(self.keep_order);
        if let Some(jobs) = self.jobs {
            each = each.jobs(jobs);
        }
        if let Some(rate) = self.rate {
            each = each.rate(rate);
        }
        if let Some(timeout) = self.timeout {
            each = each.timeout(timeout);
        }
        if let Some(size) = self.max_reply_size {
            each = each.max_reply_bytes(size.as_u64() as usize);
        }
        if let Some(retries) = self.retries {
            each = each.retries(retries);
        }
        if let Some(wait) = self.max_wait {
            each = each.max_wait(wait);
        }
        if let Some(failures) = self.halt {
            each = each.halt_after(failures);
        }
        if let Some(path) = &self.journal {
            each = each.journal(path);
        }
        self.fail_if.iter().fold(each, |each, (path, text)| each.fail_if(path.clone(), text))
    }

    fn effect(&self) -> Effect {
        let (ok, retried) = (self.ok_status.iter().copied(), self.retry_status.iter().copied());
        let Some(url) = &self.url else {
            let command = Command::new(&self.command).ok_codes(ok).retry_codes(retried);
            return self
                .stdin
                .iter()
                .fold(command.needs_placeholder(!self.no_placeholder), Command::stdin)
                .into();
        };
        let mut http = self
            .body_file
            .iter()
            .fold(Http::new(url).ok_statuses(ok).retry_statuses(retried), Http::body_file);
        if let Some(method) = &self.method {
            http = http.method(method);
        }
        if let Some(body) = &self.body {
            http = http.body(body);
        }
        self.header.iter().fold(http, |http, (name, value)| http.header(name, value)).into()
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once(':').ok_or("write a name, a colon and a value: 'Accept: text/csv'")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn status(text: &str) -> Result<u16, &'static str> {
    text.trim().parse().map_err(|_| "write HTTP statuses or exit codes with commas between them: 200,404")
}

/// An editor's byte order mark and last line break are no part of the template.
fn body(text: &str) -> Result<String, String> {
    match text.strip_prefix('@') {
        Some(path) if !path.starts_with('@') => match std::fs::read_to_string(path) {
            Ok(template) => Ok(template.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()),
            Err(cause) => {
                Err(format!("cannot read {path}: {cause}. For a body that starts with @, write @@"))
            }
        },
        escaped => Ok(escaped.unwrap_or(text).into()),
    }
}

fn condition(text: &str) -> Result<(JsonPath, String), String> {
    let (path, value) = text.split_once('=').ok_or("write a JSON path, = and a value: status=error")?;
    // `status!=ok` or `status==error` would never match, and every failure would pass for a success.
    if path.ends_with(['!', '<', '>', '~']) || value.starts_with('=') {
        return Err("only = is understood, as in status=error".into());
    }
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.trim().to_owned());
    Ok((path.trim().parse::<JsonPath>().map_err(|error| error.to_string())?, value))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.ok_or("write seconds, or a number with ms, s, m or h")
}
