//! `chunkmill load`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use chunkmill::table::store::{Agg, Chunk, IfExists, LoadOptions, Loaded, Store};
use chunkmill::table::{Query, Session, is_query};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Failure;
use super::args::{ReadArgs, ResourceArgs};
use super::cluster::ClusterArgs;
use super::follow::FollowArgs;
use super::progress::{counted, say};
use super::script::{self, ScriptArgs};
use super::session::reading_bar;

/// Past this many, the files that an append added or read again are only counted.
const MOST_NAMED: usize = 20;
/// A store that is followed into has its size told no more often than this.
const QUIET: Duration = Duration::from_secs(10);

/// Load files into a store: a folder of Parquet chunks that queries read much faster
///
/// The store changes in one step or not at all, and a load of files that was killed goes on from its finished
/// chunks. Files keep the order of their names, and rows their order, unless --index sorts them. That sort spills
/// to disk within --memory-limit.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill load 'sales/*.csv' --output bin --chunks 100 --index store,day"
)]
pub struct Args {
    /// A file, a glob, a folder, a store, - for standard input, or a SELECT
    #[arg(required_unless_present = "files")]
    source: Option<String>,
    #[command(flatten)]
    script: ScriptArgs,
    /// The store's folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Make exactly this many chunks, of about equal size [default: one for each 64 MB]
    #[arg(long, value_name = "N")]
    chunks: Option<usize>,
    /// Sort the rows by these columns, so that queries on them skip chunks
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    index: Vec<String>,
    /// Keep one row for each key of the index, made from its rows in this way
    #[arg(long, value_name = "HOW", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Agg::NAMES).try_map(|name| name.parse::<Agg>()))]
    agg: Option<Agg>,
    /// Add the files whose content the store lacks, and the new rows of those that have grown. With --agg last, an upsert
    #[arg(long, conflicts_with = "overwrite", group = "incremental")]
    append: bool,
    /// Replace the store if there is one
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    rounds: FollowArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    if args.rounds.follow && !args.append {
        return Err(Failure::usage("--follow adds to a store, so it needs --append"));
    }
    args.read.logs_rejects = args.rounds.follow;
    args.script
        .check_apart(&[("--output", Some(&args.output)), ("--rejects", args.read.rejects.as_deref())])?;
    let mut options = LoadOptions::new().index(&args.index).if_exists(match (args.append, args.overwrite) {
        (true, _) => IfExists::Append,
        (_, true) => IfExists::Overwrite,
        _ => IfExists::Refuse,
    });
    options = options.if_changed(args.rounds.if_changed());
    options = args.chunks.into_iter().fold(options, LoadOptions::chunks);
    options = args.agg.into_iter().fold(options, LoadOptions::agg);
    let builder = args.script.bind(args.resources.builder());
    args.cluster.with_session(builder, &args.resources, &args.read, |session| {
        let path = args.source.as_deref().filter(|source| !is_query(source));
        if let Some(path) = path.filter(|_| args.script.files.is_empty()) {
            return load(session, &session.source(path)?, &args, &options);
        }
        if path.is_some() {
            return Err(Failure::usage(
                "after -f, the source is a query, such as FROM 'a.csv' or FROM a_view",
            ));
        }
        let steps = args.script.steps(session, args.source.as_deref())?;
        match script::results(&steps) {
            1 => script::run(session, &steps, |query| load(session, query, &args, &options)),
            count => Err(Failure::Usage(format!("a store holds one result, and there are {count} queries"))),
        }
    })
}

fn load(session: &Session, query: &Query, args: &Args, options: &LoadOptions) -> Result<(), Failure> {
    let say_size = |store: &Store| say(&format!("{}: {}", args.output.display(), size(store)));
    if args.rounds.follow {
        let mut last = None;
        return Ok(query.follow_into(
            &args.output,
            options,
            args.rounds.interval,
            |Loaded { store, .. }| {
                let is_due = last.is_none_or(|(rows, time): (u64, Instant)| {
                    rows != store.rows() && time.elapsed() > QUIET
                });
                if is_due {
                    last = Some((store.rows(), Instant::now()));
                    say_size(store);
                }
            },
        )?);
    }
    let bar = reading_bar(session);
    let loaded = query.load(&args.output, options)?;
    drop(bar);
    report(&loaded);
    say_size(&loaded.store);
    Ok(())
}

fn report(loaded: &Loaded) {
    if loaded.resumed > 0 {
        say(&format!("resumed from {}", counted(loaded.resumed as u64, "finished chunk")));
    }
    let lists = [
        ("added", &loaded.added),
        ("added the new rows of", &loaded.grown),
        ("replaced the rows of", &loaded.changed),
    ];
    for (verb, files) in lists {
        files.iter().take(MOST_NAMED).for_each(|file| say(&format!("{verb} {file}")));
        if files.len() > MOST_NAMED {
            say(&format!("{verb} {}", counted((files.len() - MOST_NAMED) as u64, "more file")));
        }
    }
    if loaded.is_append && !loaded.is_changed && lists.iter().all(|(_, files)| files.is_empty()) {
        say("no file is new or has changed");
    }
}

/// Such as `360 rows in 3 chunks, 12.5 kB`.
fn size(store: &Store) -> String {
    let (rows, chunks) = (counted(store.rows(), "row"), counted(store.chunks().count() as u64, "chunk"));
    format!("{rows} in {chunks}, {}", ByteSize(store.chunks().map(Chunk::bytes).sum()).display().si())
}
