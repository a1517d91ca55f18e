//! Gives rows their keys, and finds what the journal knows of them. It sees the rows in the input's order.

use std::sync::{Arc, Weak};

use crate::action::Identity;
use crate::error::{Error, Result};
use crate::journal::{CallId, Journal};
use crate::key::{ContentHasher, Key, Keys};
use crate::matcher::{Lookup, Matcher};
use crate::scratch::Occurrences;
use crate::settings::Settings;
use crate::value::Value;
use crate::widening::{TypedColumn, earlier_requests};

/// The rows of the run, a second time.
pub(crate) type Preview = Box<dyn Iterator<Item = Result<Vec<Value>>> + Send>;

pub(crate) struct Identified {
    pub(crate) keys: Keys,
    /// The row's place in the input, from 1.
    pub(crate) number: u64,
    /// The call of an earlier run that answers the row.
    pub(crate) success: Option<CallId>,
    /// Whether that call was made when the row was not quite the same.
    pub(crate) has_changed: bool,
}

pub(crate) struct Keyer {
    columns: Vec<String>,
    used: Vec<usize>,
    row: ContentHasher,
    request: ContentHasher,
    /// Absent when nothing would read the count.
    occurrences: Option<Occurrences>,
    resume: Option<Resume>,
    rows: u64,
}

struct Resume {
    /// Weak, since an input that is blocked on a pipe outlives the run, and must not keep the journal locked.
    journal: Weak<Journal>,
    matcher: Matcher,
    /// With a cache, one call answers every row with its request.
    is_shared: bool,
    typed_columns: Vec<TypedColumn>,
    /// The columns to report to the journal once they hold a number or a boolean.
    not_yet_typed: Vec<usize>,
    preview: Option<Preview>,
}

impl Keyer {
    pub(crate) fn new(columns: &[String], identity: &Identity, settings: &Settings) -> Result<Self> {
        let mut used = identity.columns.clone().unwrap_or_else(|| (0..columns.len()).collect());
        used.sort_unstable();
        used.dedup();
        Ok(Self {
            columns: columns.to_vec(),
            row: ContentHasher::new(identity.key, columns, 0..columns.len()),
            request: ContentHasher::new(identity.key, columns, used.iter().copied()),
            used,
            occurrences: (identity.uses_row_key || settings.journal.is_some())
                .then(Occurrences::new)
                .transpose()?,
            resume: None,
            rows: 0,
        })
    }

    /// From now on, looks rows up among those of `journal`, and enters the new ones.
    pub(crate) fn resume(
        &mut self,
        journal: &Arc<Journal>,
        settings: &Settings,
        preview: Option<Preview>,
    ) -> Result<()> {
        let mut matcher = Matcher::new()?;
        journal.for_each_entry(settings.cache, |entry| matcher.insert(&entry))?;
        let mut typed_columns = Vec::new();
        for &index in self.used.iter().filter(|&&index| !settings.verbatim.contains(&self.columns[index])) {
            typed_columns
                .push(TypedColumn { index, held_literals: journal.was_typed(&self.columns[index])? });
        }
        self.resume = Some(Resume {
            journal: Arc::downgrade(journal),
            matcher,
            is_shared: settings.cache,
            not_yet_typed: typed_columns
                .iter()
                .filter(|column| !column.held_literals)
                .map(|column| column.index)
                .collect(),
            typed_columns,
            preview,
        });
        Ok(())
    }

    pub(crate) fn identify(&mut self, values: &[Value]) -> Result<Identified> {
        let width = self.columns.len();
        let row = row_key(&self.row, self.occurrences.as_ref(), width, values)?;
        let keys = Keys { row, request: self.request.key(values) };
        self.rows += 1;
        let unknown = Identified { keys, number: self.rows, success: None, has_changed: false };
        let Some(resume) = &mut self.resume else { return Ok(unknown) };
        let Some(journal) = resume.journal.upgrade() else { return Ok(unknown) };
        for index in resume.not_yet_typed.extract_if(.., |index| matches!(values[*index], Value::Json(_))) {
            journal.set_typed(&self.columns[index])?;
        }
        let Resume { matcher, typed_columns, preview, .. } = resume;
        let requests = || earlier_requests(&self.request, typed_columns, values);
        if resume.is_shared {
            if let Some(call) = matcher.success(keys.request)? {
                return Ok(Identified { success: Some(call), ..unknown });
            }
            let widened = matcher.has_unclaimed().then(requests).into_iter().flatten();
            let success =
                widened.map(|request| matcher.success(request)).find_map(Result::transpose).transpose()?;
            return Ok(Identified { success, has_changed: true, ..unknown });
        }

        let unused_key = match matcher.claim_same_row(row)? {
            Lookup::Claimed(success) => return Ok(Identified { success, ..unknown }),
            Lookup::Missing { unused_key } => unused_key,
        };
        // The upgrade must not last through a preview, which can take as long as the input.
        drop(journal);
        for request in matcher.has_unclaimed().then(requests).into_iter().flatten() {
            if preview.is_some() {
                if !matcher.has_request(request)? {
                    continue;
                }
                let occurrences = Occurrences::new()?;
                for values in preview.take().into_iter().flatten() {
                    matcher.reserve(row_key(&self.row, Some(&occurrences), width, &values?)?)?;
                }
            }
            if let Some((row, success)) = matcher.claim_same_request(request, unused_key)? {
                // A call that is still to make keeps its `{@key}`, so that the server knows a repeat.
                return Ok(Identified { keys: Keys { row, ..keys }, success, has_changed: true, ..unknown });
            }
        }
        let keys = Keys { row: unused_key, ..keys };
        if let Some(journal) = resume.journal.upgrade() {
            journal.announce(keys)?;
        }
        Ok(Identified { keys, ..unknown })
    }
}

fn row_key(
    hasher: &ContentHasher,
    occurrences: Option<&Occurrences>,
    width: usize,
    values: &[Value],
) -> Result<Key> {
    if values.len() != width {
        return Err(Error::Input(format!("a row has {} values for {width} columns", values.len()).into()));
    }
    let content = hasher.key(values);
    occurrences.map_or(Ok(content), |seen| seen.next(content))
}
