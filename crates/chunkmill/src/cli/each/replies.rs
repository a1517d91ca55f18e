//! The flags that say how calls and rows relate: pages, items, batches and saved files.

use chunkmill::effects::{Each, ItemsPath, JsonPath, Paging, Split};

const MANY: &str = "Pages, batches and files";

#[derive(Debug, clap::Args)]
pub struct ReplyArgs {
    /// Follow each row's pages: link (the Link header), url=PATH, cursor=PATH with {@cursor}, page or page=0 with
    /// {@page}, or offset with {@offset}
    #[arg(long, value_name = "HOW", value_parser = paging, help_heading = MANY)]
    pub paginate: Option<Paging>,

    /// Write a row for each item of a JSON reply, such as 'items[*]'. With --batch, these are the rows' parts
    #[arg(long, value_name = "PATH", help_heading = MANY)]
    pub items: Option<ItemsPath>,

    /// Send N rows in one call, and split the reply among them in order. Placeholders then stand for lists
    #[arg(short = 'N', long, value_name = "N", help_heading = MANY)]
    pub batch: Option<usize>,

    /// Give each row of a batch the item that has its value, such as id=user.id
    #[arg(long = "match", value_name = "COLUMN=PATH", value_parser = key, requires = "batch", help_heading = MANY)]
    key: Option<(String, JsonPath)>,

    /// Give each row of a batch the whole reply
    #[arg(long, requires = "batch", conflicts_with_all = ["key", "items"], help_heading = MANY)]
    no_split: bool,

    /// Save each reply's bytes to a file, such as 'images/{id}.png'
    #[arg(long, value_name = "TEMPLATE", help_heading = MANY)]
    save: Option<String>,
}

impl ReplyArgs {
    pub fn apply(&self, mut each: Each) -> Each {
        if let Some(paging) = &self.paginate {
            each = each.paging(paging.clone());
        }
        if let Some(items) = &self.items {
            each = each.items(items.clone());
        }
        if let Some(rows) = self.batch {
            each = each.batch(rows);
        }
        if let Some(path) = &self.save {
            each = each.save(path);
        }
        each.split(match &self.key {
            Some((column, path)) => Split::ByKey(column.clone(), path.clone()),
            None if self.no_split => Split::Whole,
            None => Split::InOrder,
        })
    }
}

fn path(text: &str) -> Result<JsonPath, String> {
    text.trim().parse::<JsonPath>().map_err(|error| error.to_string())
}

fn paging(text: &str) -> Result<Paging, String> {
    match text.split_once('=').map_or((text, None), |(how, value)| (how, Some(value))) {
        ("link", None) => Ok(Paging::Link),
        ("offset", None) => Ok(Paging::Offset),
        ("page", first) => {
            first.unwrap_or("1").parse().map(Paging::Numbers).map_err(|_| "write page, or page=0".into())
        }
        ("cursor", Some(at)) => path(at).map(Paging::Cursor),
        ("url", Some(at)) => path(at).map(Paging::Url),
        _ => Err("write link, url=PATH, cursor=PATH, page, page=0 or offset".into()),
    }
}

fn key(text: &str) -> Result<(String, JsonPath), String> {
    let (column, at) = text.split_once('=').unwrap_or((text, text));
    Ok((column.trim().to_owned(), path(at)?))
}
