//! `chunkmill load`

use std::path::PathBuf;

use bytesize::ByteSize;
use chunkmill::table::store::{Agg, Chunk, IfChanged, IfExists, LoadOptions, Loaded, Store};
use chunkmill::table::{Session, is_query};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Failure;
use super::args::{ReadArgs, ResourceArgs};
use super::cluster::ClusterArgs;
use super::progress::{counted, say};
use super::script::{self, ScriptArgs};
use super::session::reading_bar;

/// Past this many, the files that an append added or read again are only counted.
const MOST_NAMED: usize = 20;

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
    /// Add the files whose content the store lacks, and the new rows of those that have grown
    #[arg(long, conflicts_with = "overwrite")]
    append: bool,
    /// What --append does with a file that has changed in another way than by growing [default: refuse it]
    #[arg(long, value_name = "HOW", ignore_case = true, requires = "append")]
    changed: Option<Changed>,
    /// Replace the store if there is one
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Changed {
    /// It is a correction: its rows take the place of those that it had
    Replace,
    /// It is new data: its rows are added, and those that it had stay
    Add,
}

pub fn run(args: Args) -> Result<(), Failure> {
    args.script
        .check_apart(&[("--output", Some(&args.output)), ("--rejects", args.read.rejects.as_deref())])?;
    let mut options = LoadOptions::new().index(&args.index).if_exists(match (args.append, args.overwrite) {
        (true, _) => IfExists::Append,
        (_, true) => IfExists::Overwrite,
        _ => IfExists::Refuse,
    });
    options = options.if_changed(match args.changed {
        Some(Changed::Replace) => IfChanged::Replace,
        Some(Changed::Add) => IfChanged::Add,
        None => IfChanged::Refuse,
    });
    options = args.chunks.into_iter().fold(options, LoadOptions::chunks);
    options = args.agg.into_iter().fold(options, LoadOptions::agg);
    let builder = args.script.bind(args.resources.builder());
    let loaded = args
        .cluster
        .with_session(builder, &args.resources, &args.read, |session| load(session, &args, &options))?;
    report(&loaded);
    say(&format!("{}: {}", args.output.display(), size(&loaded.store)));
    Ok(())
}

fn load(session: &Session, args: &Args, options: &LoadOptions) -> Result<Loaded, Failure> {
    let path = args.source.as_deref().filter(|source| !is_query(source));
    if let Some(path) = path.filter(|_| args.script.files.is_empty()) {
        let _bar = reading_bar(session);
        return Ok(session.load(path, &args.output, options)?);
    }
    if path.is_some() {
        return Err(Failure::usage("after -f, the source is a query, such as FROM 'a.csv' or FROM a_view"));
    }
    let steps = args.script.steps(session, args.source.as_deref())?;
    let (count, mut loaded) = (script::results(&steps), None);
    let misfit = || Failure::Usage(format!("a store holds one result, and there are {count} queries"));
    if count != 1 {
        return Err(misfit());
    }
    script::run(session, &steps, |query| {
        let _bar = reading_bar(session);
        loaded = Some(query.load(&args.output, options)?);
        Ok(())
    })?;
    loaded.ok_or_else(misfit)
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
    if loaded.is_append && lists.iter().all(|(_, files)| files.is_empty()) {
        say("no file is new or has changed");
    }
}

/// Such as `360 rows in 3 chunks, 12.5 kB`.
fn size(store: &Store) -> String {
    let (rows, chunks) = (counted(store.rows(), "row"), counted(store.chunks().count() as u64, "chunk"));
    format!("{rows} in {chunks}, {}", ByteSize(store.chunks().map(Chunk::bytes).sum()).display().si())
}
