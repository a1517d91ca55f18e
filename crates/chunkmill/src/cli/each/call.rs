//! The flags that describe the calls.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use chunkmill::effects::{Command, Each, Effect, Http, JsonPath, Rate};

const HTTP: &str = "HTTP";
const PACE: &str = "Pace and failures";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("effect").args(["url", "command"]).required(true))]
pub struct CallArgs {
    /// The program to run for each row, and its arguments. No shell is involved
    #[arg(last = true, conflicts_with_all = ["method", "header", "body", "ok_status"])]
    command: Vec<String>,

    /// The URL to request for each row. Values are percent-encoded; {+column} keeps slashes
    #[arg(long, value_name = "TEMPLATE", help_heading = HTTP)]
    pub url: Option<String>,

    /// The request's method [default: POST with a body, else GET]
    #[arg(short = 'X', long, help_heading = HTTP)]
    method: Option<String>,

    /// A header to send. {env:NAME} is an environment variable, which is kept secret
    #[arg(short = 'H', long, value_name = "NAME: TEMPLATE", value_parser = header, help_heading = HTTP)]
    header: Vec<(String, String)>,

    /// The request's body. Values are escaped for JSON, a form or XML; {column:json} is a whole JSON value
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true, help_heading = HTTP)]
    body: Option<String>,

    /// The statuses that count as success, such as 200,404 [default: 200 to 299]
    #[arg(long, value_name = "STATUSES", value_delimiter = ',', value_parser = status, help_heading = HTTP)]
    ok_status: Vec<u16>,

    /// How many calls are in flight at once [default: 8]
    #[arg(short, long, value_name = "N", help_heading = PACE)]
    jobs: Option<usize>,

    /// The most calls to start in a second, minute, hour or day, retries included
    #[arg(long, value_name = "N/s|m|h|d", help_heading = PACE)]
    rate: Option<Rate>,

    /// The time for each attempt, such as 30, 500ms or 2m [default: 2m for a request, none for a command]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = PACE)]
    timeout: Option<Duration>,

    /// Fail a call whose reply is larger than this [default: 16MB]
    #[arg(long, value_name = "SIZE", help_heading = PACE)]
    max_reply_size: Option<ByteSize>,

    /// How often to repeat a call whose failure may pass [default: 3, but 0 for a command, and for a POST or
    /// PATCH that may have arrived]
    #[arg(long, value_name = "N", help_heading = PACE)]
    retries: Option<u32>,

    /// Fail a call whose JSON reply has this value, such as status=error
    #[arg(long, value_name = "PATH=VALUE", value_parser = condition, help_heading = PACE)]
    fail_if: Vec<(JsonPath, String)>,

    /// Start no more calls after N rows have failed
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
}

impl CallArgs {
    /// The run that the flags describe, over rows with these columns.
    pub fn describe(&self, columns: &[String]) -> Each {
        let mut each = Each::new(columns, self.effect()).cache(self.cache).keep_order(self.keep_order);
        each = self.jobs.into_iter().fold(each, Each::jobs);
        each = self.rate.into_iter().fold(each, Each::rate);
        each = self.timeout.into_iter().fold(each, Each::timeout);
        each =
            self.max_reply_size.iter().map(|size| size.as_u64() as usize).fold(each, Each::max_reply_bytes);
        each = self.retries.into_iter().fold(each, Each::retries);
        each = self.halt.into_iter().fold(each, Each::halt_after);
        each = self.journal.iter().fold(each, Each::journal);
        self.fail_if.iter().fold(each, |each, (path, text)| each.fail_if(path.clone(), text))
    }

    fn effect(&self) -> Effect {
        let Some(url) = &self.url else { return Command::new(&self.command).into() };
        let mut http = Http::new(url).ok_statuses(self.ok_status.iter().copied());
        http = self.method.iter().fold(http, Http::method);
        http = self.body.iter().fold(http, Http::body);
        self.header.iter().fold(http, |http, (name, value)| http.header(name, value)).into()
    }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once(':').ok_or("write a name, a colon and a value: 'Accept: text/csv'")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn status(text: &str) -> Result<u16, &'static str> {
    let status = text.trim().parse().ok().filter(|status| (100..1000).contains(status));
    status.ok_or("write HTTP statuses with commas between them: 200,404")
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
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds = match unit {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => f64::NAN,
    };
    let count = number.trim().parse().unwrap_or(f64::NAN);
    Duration::try_from_secs_f64(count * seconds).map_err(|_| "write seconds, or a number with ms, s, m or h")
}
