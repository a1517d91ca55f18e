//! A session as every command runs it: with Ctrl-C, notes, a progress bar and `--rejects`.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use chunkmill::scan::Reject;
use chunkmill::table::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use chunkmill::table::output::{Format, OutputError, OutputOptions, Writer};
use chunkmill::table::{self, Session, SessionBuilder};

use super::args::ReadArgs;
use super::progress::{self, Bar};
use super::{Failure, hints, interrupt};

/// Runs `work`, and then completes the file of rejects if there is one.
pub fn with_session<T>(
    builder: SessionBuilder,
    read: &ReadArgs,
    work: impl FnOnce(&Session) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut builder = builder
        .read_options(read.options())
        .hints(hints::for_remedy)
        .on_note(|note| progress::say(&format!("note: {note}")));
    if let Some(path) = read.rejects.as_ref().filter(|path| *path != Path::new("-")) {
        builder = builder.side_output(path);
    }
    let rejects = read
        .rejects
        .as_deref()
        .map(|path| RejectsFile::create(path, read.logs_rejects))
        .transpose()?
        .map(Arc::new);
    if let Some(rejects) = rejects.clone() {
        builder = builder.on_reject(move |reject| rejects.add(reject));
    }
    let outcome = builder.build().map_err(Failure::from).and_then(|session| {
        let running = session.clone();
        interrupt::on_interrupt(move || running.interrupt());
        work(&session)
    });
    let writer = rejects.and_then(|rejects| rejects.0.lock().unwrap_or_else(PoisonError::into_inner).take());
    if let (Ok(_), Some(writer), Some(path)) = (&outcome, writer, &read.rejects) {
        let rows = writer.finish()?.rows;
        let plural = if rows == 1 { "" } else { "s" };
        progress::say(&format!("{rows} bad row{plural} left out, and written to {}", path.display()));
    }
    outcome
}

/// A bar of the bytes that the session's query has read.
pub fn reading_bar(session: &Session) -> Bar {
    let session = session.clone();
    Bar::start(move |bar| {
        let progress = session.progress();
        bar.set_style(progress::style(match progress.bytes_total {
            Some(total) if progress.bytes_read < total => {
                "[{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left"
            }
            _ if progress.bytes_read > 0 => "{spinner} {decimal_bytes} read, {elapsed}",
            _ => "{spinner} {elapsed}",
        }));
        bar.set_length(progress.bytes_total.unwrap_or(u64::MAX));
        bar.set_position(progress.bytes_read);
    })
}

struct RejectsFile(Mutex<Option<Writer>>);

impl RejectsFile {
    fn create(path: &Path, is_log: bool) -> Result<Self, Failure> {
        let options = match OutputOptions::for_path(path, None) {
            Err(OutputError::UnknownExtension(_)) => OutputOptions::for_path(path, Some(Format::Csv)),
            named => named,
        };
        let options = options?.buffer_bytes(4 << 20);
        let schema = rows(&[])?.schema();
        if !is_log || path == Path::new("-") {
            return Ok(Self(Mutex::new(Some(Writer::create(path, schema, &options)?))));
        }
        if !["csv", "tsv", "jsonl"].contains(&options.extension().as_str()) {
            return Err(Failure::usage(
                "with --follow, --rejects is added to line by line; name a .csv or .jsonl file",
            ));
        }
        let file = File::options().create(true).append(true).open(path);
        let file = file.map_err(|cause| Failure::Failed(format!("{}: {cause}", path.display())))?;
        let is_headed = options.format() != Format::JsonLines && file.metadata()?.len() > 0;
        Ok(Self(Mutex::new(Some(Writer::new(file, schema, &options.header(!is_headed))?))))
    }

    fn add(&self, reject: Reject) -> table::Result<()> {
        let mut writer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(writer.as_mut().ok_or(OutputError::Abandoned)?.write(&rows(&[reject])?)?)
    }
}

fn rows(rejects: &[Reject]) -> table::Result<RecordBatch> {
    let text = |value: fn(&Reject) -> String| {
        Arc::new(StringArray::from_iter_values(rejects.iter().map(value))) as ArrayRef
    };
    let lines = UInt64Array::from_iter_values(rejects.iter().map(|reject| reject.place.line));
    Ok(RecordBatch::try_from_iter([
        ("file", text(|reject| reject.place.file.clone())),
        ("line", Arc::new(lines)),
        ("reason", text(|reject| reject.fault.to_string())),
        ("record", text(|reject| reject.record.clone())),
    ])?)
}
