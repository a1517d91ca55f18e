//! Opens a query's sources so that those which grow give only the rows that no earlier round has read.
//!
//! Appends to stores and [rounds](crate::Rounds) share this. `pace` says when a round starts, and a `pipe` is read as
//! a file that grows.

mod pace;
mod pipe;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use chunkmill_scan::{self as scan, Input, ReadOptions, Resume, Whole};
use chunkmill_source::{Constants, Listing, Request, ScanContext, Seen, Source, glance};
use chunkmill_sql::{Outline, Phase, SourceId};
use chunkmill_store::append::{self, PartChange};
use chunkmill_store::fingerprint::{Known, Rest, Surveyor};
use chunkmill_store::folder::Folder;
use chunkmill_store::manifest::Part;
use chunkmill_store::stamp::Stamp;
use chunkmill_store::{IfChanged, Store};
use parking_lot::Mutex;
use pipe::Pipe;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::query::{Opener, Phases};
use crate::{Error, ErrorKind, Result, Session};

/// What the query does with its sources, by their positions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Roles {
    pub followed: Vec<SourceId>,
    /// Those that must not change.
    pub joined: Vec<SourceId>,
}

/// What one round leaves the next of a source, besides the stamps of its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mark {
    pub seen: Seen,
    /// Its [`glance`] just before it was listed.
    pub glance: String,
    /// The files that it is followed to beyond its own paths.
    beside: Vec<String>,
    /// A hash of all its content, if it must not change.
    content: Option<String>,
    /// What is not yet whole.
    pub waiting: Vec<String>,
}

/// What the current round has found of a source.
#[derive(Default)]
pub(crate) struct Found {
    /// Those to glance at.
    paths: Vec<String>,
    pub mark: Mark,
    /// All its files, once the round is over. `None` if they are as they were, or it has none that can be known again.
    pub stamps: Option<Vec<Stamp>>,
    /// The files that earlier rounds have read.
    pub known: Vec<(String, Stamp)>,
    pub added: Vec<String>,
    pub grown: Vec<String>,
    /// Whether there may be rows to read.
    pub has_rows: bool,
    /// Whether all its rows so far could be read again.
    pub is_complete: bool,
    /// Whether some of them have been corrected, so that they must be.
    pub is_corrected: bool,
}

pub(crate) struct Feed {
    session: Session,
    /// Whether files may still be written to, so that what is not whole waits.
    pub is_live: bool,
    /// Whether more rounds follow in this process.
    pub follows: bool,
    pub if_changed: IfChanged,
    /// Whether the rows of a corrected file can be taken back.
    pub can_correct: bool,
    /// The store or state, while a round has it.
    pub folder: Option<Folder>,
    /// The files and folders that are written, and so must not be read.
    pub outputs: Vec<PathBuf>,
    /// What the stamps of new files get as their query.
    pub query: Mutex<Option<String>>,
    pub roles: Option<Roles>,
    pub stamps: Vec<Stamp>,
    pub marks: BTreeMap<SourceId, Mark>,
    pub found: Mutex<BTreeMap<SourceId, Found>>,
    /// The roles that the current round has worked out.
    settled: Mutex<Option<Roles>>,
    pipe: Mutex<Option<Pipe>>,
}

fn has_pipe(request: &Request) -> bool {
    let is_special = |path| std::fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir());
    request.paths.iter().any(|path| path == "-" || is_special(path))
}

impl Feed {
    pub fn new(session: &Session, if_changed: IfChanged) -> Self {
        Self {
            session: session.clone(),
            is_live: false,
            follows: false,
            if_changed,
            can_correct: false,
            folder: None,
            outputs: Vec::new(),
            query: Mutex::default(),
            roles: None,
            stamps: Vec::new(),
            marks: BTreeMap::new(),
            found: Mutex::default(),
            settled: Mutex::default(),
            pipe: Mutex::default(),
        }
    }

    /// Outlines the query, with only the new rows of the sources that it follows.
    ///
    /// Which those are shows only once the query is bound. So the first time, they are opened twice. `earlier` is what
    /// is known of the first.
    pub fn settle(
        &self,
        phases: &mut Phases,
        earlier: Option<Seen>,
        joins_may_change: bool,
    ) -> Result<Outline> {
        phases.plan(Some(Phase::Whole))?;
        if self.roles.is_none() {
            let Outline { followed, joined, .. } = phases.outline().clone();
            let roles = Roles { followed, joined: if joins_may_change { Vec::new() } else { joined } };
            for &position in roles.followed.iter().chain(&roles.joined) {
                let seen = earlier.clone().filter(|_| roles.followed[0] == position);
                let is_opened = |request: &Request| !self.follows && has_pipe(request);
                if position < phases.requests().len() && !is_opened(&phases.requests()[position]) {
                    phases
                        .reopen(position, |request, at| self.open_as(&roles, position, request, seen, at))?;
                } else {
                    self.found.lock().entry(position).or_default().has_rows = true;
                }
            }
            // The other files were opened as if they could grow, and so without a last line that has no line break.
            let has_role =
                |position: &SourceId| roles.followed.contains(position) || roles.joined.contains(position);
            for position in (0..phases.requests().len()).filter(|it| self.is_live && !has_role(it)) {
                phases.reopen(position, |request, at| {
                    let is_file = !has_pipe(request);
                    let every_file = |constants: &Constants| (0..constants.0.num_rows()).collect();
                    Ok(is_file
                        .then(|| Source::open(request.clone(), None, every_file, None, at))
                        .transpose()?)
                })?;
            }
            *self.settled.lock() = Some(roles);
            phases.plan(Some(Phase::Whole))?;
        }
        Ok(phases.outline().clone())
    }

    fn with_roles<T>(&self, read: impl FnOnce(Option<&Roles>) -> T) -> T {
        read(self.roles.as_ref().or(self.settled.lock().as_ref()))
    }

    /// Whether `test` holds for what has been found of some followed source.
    pub fn any(&self, test: impl Fn(&Found) -> bool) -> bool {
        let found = self.found.lock();
        self.with_roles(|roles| {
            roles.iter().flat_map(|it| &it.followed).filter_map(|at| found.get(at)).any(test)
        })
    }

    /// The roles, stamps and marks as they will be if the round is committed.
    pub fn next(&self, sources: &[Source]) -> (Option<Roles>, Vec<Stamp>, BTreeMap<SourceId, Mark>) {
        let (roles, found) = (self.with_roles(|roles| roles.cloned()), self.found.lock());
        let (mut stamps, mut marks) = (self.stamps.clone(), BTreeMap::new());
        for (rank, position) in roles.iter().flat_map(|it| it.followed.iter().chain(&it.joined)).enumerate() {
            let Some((found, source)) = found.get(position).zip(sources.get(*position)) else { continue };
            marks.insert(*position, Mark { seen: source.seen(), ..found.mark.clone() });
            if let Some(own) = &found.stamps {
                stamps.retain(|stamp| stamp.query_and_source().1 != rank);
                stamps.extend_from_slice(own);
            }
        }
        (roles, stamps, marks)
    }

    /// Goes on from a round that has been committed.
    pub fn advance(&mut self, next: (Option<Roles>, Vec<Stamp>, BTreeMap<SourceId, Mark>)) -> Result<()> {
        (self.roles, self.stamps, self.marks) = next;
        self.pipe.get_mut().as_mut().map_or(Ok(()), Pipe::advance)
    }

    /// Forgets what has been read, so that the round reads all the files.
    pub fn start_afresh(&mut self) {
        self.stamps.clear();
        self.marks.clear();
    }

    fn list(&self, request: &Request, at: &ScanContext) -> Result<Listing> {
        let stdin = request.paths.iter().any(|path| path == "-").then(|| self.session.0.stdin(at.watch));
        Ok(Source::list(request, stdin.transpose()?.as_ref(), at)?)
    }

    /// A source that is followed may be empty for a while.
    fn list_or_nothing(&self, request: &Request, at: &ScanContext) -> Result<Listing> {
        let mut all = Listing::default();
        for path in &request.paths {
            let is_awaited = self.roles.is_some()
                || self.follows && (Path::new(path).is_dir() || path.contains(['*', ':']));
            match self.list(&Request { paths: vec![path.clone()], ..request.clone() }, at) {
                Err(Error::Read(scan::Error::NoMatch { .. })) if is_awaited => {}
                listing => {
                    let Listing { inputs, is_swept, chunks } = listing?;
                    all.inputs.extend(inputs);
                    all.chunks.extend(chunks);
                    all.is_swept |= is_swept;
                }
            }
        }
        Ok(all)
    }

    fn open_as(
        &self,
        roles: &Roles,
        position: SourceId,
        request: &Request,
        earlier: Option<Seen>,
        at: &ScanContext,
    ) -> Result<Option<Source>> {
        let mark = self.marks.get(&position).cloned().unwrap_or_default();
        let seen = earlier.unwrap_or_else(|| mark.seen.clone());
        let mut found = self.look(request, &mark.beside)?;
        let is_untouched = !found.paths.is_empty() && found.mark.glance == mark.glance;
        let source = match roles.followed.iter().position(|&followed| followed == position) {
            Some(_) if self.follows && has_pipe(request) => {
                Some(self.open_pipe(request, seen, &mut found, at)?)
            }
            Some(_) if is_untouched => {
                found.mark = mark;
                Some(Source::of_files(request, Listing::default(), seen, at)?)
            }
            Some(rank) => {
                let listing = self.new_rows(rank, request, &mut found, at)?;
                Some(Source::of_files(request, listing, seen, at)?)
            }
            None if roles.joined.contains(&position) => {
                let (content, listing) =
                    self.content(request, mark.content.clone().filter(|_| is_untouched), at)?;
                if mark.content.is_some_and(|known| known != content) {
                    let message = format!(
                        "{} has changed since earlier rows were joined to it; start afresh, or join it after the aggregate",
                        request.table
                    );
                    return Err(Error::query(ErrorKind::File, message));
                }
                found.mark.content = Some(content);
                listing.map(|listing| Source::of_files(request, listing, seen, at)).transpose()?
            }
            None => None,
        };
        self.found.lock().insert(position, found);
        Ok(source)
    }

    /// A glance that comes before the listing misses no change.
    fn look(&self, request: &Request, beside: &[String]) -> Result<Found> {
        let mut found = Found::default();
        if self.is_live && !has_pipe(request) {
            found.paths = [&request.paths[..], beside].concat();
            found.mark.glance = glance(&found.paths)?;
        }
        Ok(found)
    }

    fn open_pipe(
        &self,
        request: &Request,
        seen: Seen,
        found: &mut Found,
        at: &ScanContext,
    ) -> Result<Source> {
        let ([path], None) = (&request.paths[..], &self.session.0.remote) else {
            return Err(Error::Usage("a pipe is followed alone, and not on a cluster".into()));
        };
        let mut pipe = self.pipe.lock();
        let pipe = pipe.get_or_insert_with(|| Pipe::open(path, &request.options));
        let (input, has_rows) = pipe.peek()?;
        let request = Request { options: pipe.options().clone(), ..request.clone() };
        found.has_rows = has_rows && !is_bare(&input, &request.options);
        Ok(Source::of_files(&request, Listing { inputs: vec![input], ..Listing::default() }, seen, at)?)
    }

    fn survey<T>(&self, request: &Request, at: &ScanContext, work: impl FnOnce(Surveyor) -> T) -> T {
        let (mut options, watch) = (request.options.clone(), at.watch);
        options.decoder_bytes = options.decoder_bytes.min(at.budget.decoder_bytes());
        let threads = if at.budget.is_tight() { 1 } else { at.budget.threads };
        let is_cancelled = &|| watch.check().is_err();
        work(Surveyor {
            text: Some(&options),
            is_live: self.is_live,
            looks_beside: true,
            threads,
            is_cancelled,
        })
    }

    /// The files of the followed source of this `rank` that have new rows, each cut to those.
    fn new_rows(
        &self,
        rank: usize,
        request: &Request,
        found: &mut Found,
        at: &ScanContext,
    ) -> Result<Listing> {
        let listing = self.list_or_nothing(request, at)?;
        let Some((stamps, folder)) = Stamp::of_all(&listing.inputs).zip(self.folder.as_ref()) else {
            found.has_rows = true;
            return Ok(listing);
        };
        let outputs: Vec<_> = self.outputs.iter().filter_map(|output| output.canonicalize().ok()).collect();
        if let Some(file) =
            stamps.iter().find(|file| outputs.iter().any(|it| Path::new(&file.path).starts_with(it)))
        {
            return Err(Error::Usage(format!(
                "the source includes {}, which this command writes",
                file.path
            )));
        }
        let files = self.stamps.iter().filter(|stamp| stamp.query_and_source().1 == rank).cloned().collect();
        let is_sealed = !self.can_correct || self.if_changed != IfChanged::Replace;
        let parts = [Part { files, chunks: Vec::new(), is_sealed }];
        let mut changes = self.survey(request, at, |surveyor| {
            append::compare(folder, &parts, (&listing.inputs, stamps), &surveyor, self.if_changed)
        })?;
        let Some(PartChange::Kept(Part { files: mut stamps, .. }, tails)) = changes.parts.pop() else {
            (found.is_corrected, found.is_complete) = (true, true);
            return Ok(Listing::default());
        };
        let name = |&position: &usize| changes.inputs[position].name().to_owned();
        found.known = changes.known.iter().map(|at| (name(at), changes.stamps[*at].clone())).collect();
        (found.added, found.grown) =
            (changes.added.iter().map(name).collect(), changes.grown.iter().map(name).collect());
        for &position in &changes.added {
            changes.stamps[position].set_query(self.query.lock().as_deref(), rank);
            stamps.push(changes.stamps[position].clone());
        }
        let read: BTreeMap<usize, Resume> =
            changes.added.iter().map(|&position| (position, Resume::default())).chain(tails).collect();
        found.has_rows = read.keys().any(|&position| !changes.stamps[position].is_bare);
        let beside: BTreeSet<_> =
            changes.stamps[listing.inputs.len()..].iter().map(|file| &file.path).collect();
        let present = stamps.iter().filter(|file| !file.is_gone).map(|file| &file.path);
        found.mark.beside = present.filter(|path| beside.contains(path)).cloned().collect();
        found.is_complete =
            found.mark.beside.is_empty() && stamps.iter().all(|file| !file.is_gone || file.is_bare);
        for (position, rest) in &changes.waiting {
            found.mark.waiting.push(match rest {
                Rest::Record => {
                    format!("the last record of {} has no line break yet, so it waits", name(position))
                }
                _ => format!("{} is not yet whole, so it waits", name(position)),
            });
        }
        found.stamps = Some(stamps);
        let cut = |(position, resume): (usize, Resume)| {
            let (input, stamp) =
                (changes.inputs[position].clone().resumed(resume), &changes.stamps[position]);
            let end = stamp.content.as_ref().filter(|_| stamp.has_rest).map(|content| content.bytes);
            input.until(end.unwrap_or(u64::MAX))
        };
        Ok(Listing { inputs: read.into_iter().map(cut).collect(), ..listing })
    }

    /// A hash of all that a table holds, unless it is `known`, and its files unless it is a store.
    fn content(
        &self,
        request: &Request,
        known: Option<String>,
        at: &ScanContext,
    ) -> Result<(String, Option<Listing>)> {
        let hash = |parts: Vec<String>| format!("{:032x}", XxHash3_128::oneshot(parts.join(" ").as_bytes()));
        if let [path] = &request.paths[..]
            && let Some(store) = Store::find(path)?
        {
            return Ok((hash(store.chunks().map(|chunk| chunk.checksum.clone()).collect()), None));
        }
        if has_pipe(request) {
            return Err(Error::Usage("only one pipe can be followed, and none can be joined to".into()));
        }
        let listing = self.list(request, at)?;
        let inputs: Vec<_> = listing.inputs.iter().filter(|_| known.is_none()).collect();
        let surveys = self.survey(request, at, |it| {
            Surveyor { is_live: false, ..it }.survey_all(&inputs, &Known::default())
        })?;
        let content =
            known.unwrap_or_else(|| hash(surveys.into_iter().map(|survey| survey.whole.xxh3).collect()));
        Ok((content, Some(listing)))
    }

    /// Opens a source whose role is not yet known, without the files that cannot be read yet.
    fn open_whole_files(
        &self,
        position: SourceId,
        request: &Request,
        at: &ScanContext,
    ) -> Result<Option<Source>> {
        let (mut found, is_piped) = (self.look(request, &[])?, has_pipe(request));
        let is_store = matches!(&request.paths[..], [path] if Store::find(path)?.is_some());
        let source = if is_piped && self.follows {
            Some(self.open_pipe(request, Seen::default(), &mut found, at)?)
        } else if is_piped || is_store {
            found.has_rows = true;
            None
        } else {
            let mut listing = self.list_or_nothing(request, at)?;
            let inputs = listing
                .inputs
                .into_iter()
                .filter_map(|input| whole_part(input, &request.options).transpose());
            listing.inputs = inputs.collect::<scan::Result<_>>()?;
            found.has_rows = listing.inputs.iter().any(|input| !is_bare(input, &request.options));
            Some(Source::of_files(request, listing, Seen::default(), at)?)
        };
        self.found.lock().insert(position, found);
        Ok(source)
    }
}

fn is_bare(input: &Input, options: &ReadOptions) -> bool {
    chunkmill_source::read::sniff(input, options, &[], false).is_ok_and(|layout| !layout.has_rows())
}

/// A sample that has no good record would take one that is half written for a broken file.
fn whole_part(input: Input, options: &ReadOptions) -> scan::Result<Option<Input>> {
    /// A longer text has good records too, and finding its last one may mean reading it all.
    const SHORT_BYTES: u64 = 1 << 20;
    let is_plain_text =
        [".csv", ".tsv", ".jsonl", ".ndjson", ".log"].iter().any(|ending| input.name().ends_with(ending));
    let Some(size @ 1..) = input.size().filter(|_| input.local_path().is_some()) else {
        return Ok(Some(input));
    };
    // This only saves looking into each of many files.
    let is_ended = || {
        input
            .bytes(size - 1..size)
            .is_ok_and(|mut last| std::io::read_to_string(&mut last).is_ok_and(|it| it == "\n"))
    };
    if is_plain_text && (size >= SHORT_BYTES || is_ended()) {
        return Ok(Some(input));
    }
    Ok(match scan::whole(&input, options)? {
        Whole::File => Some(input),
        Whole::Text(bytes) => Some(input.until(bytes)),
        Whole::Nothing => None,
    })
}

impl Opener for Feed {
    fn open(&self, position: SourceId, request: &Request, at: &ScanContext) -> Result<Option<Source>> {
        match &self.roles {
            Some(roles) => self.open_as(roles, position, request, None, at),
            None if self.is_live => self.open_whole_files(position, request, at),
            None => Ok(None),
        }
    }

    fn is_followed(&self, position: SourceId) -> Option<bool> {
        self.with_roles(|roles| roles.map(|roles| roles.followed.contains(&position)))
    }
}
