//! An object as an input of the scanners, fetched in ranges that grow as a reader goes on.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::{Buf, Bytes};
use chunkmill_scan::{Input, RangeRead};
use object_store::{GetOptions, OBJECT_STORE_COALESCE_DEFAULT, coalesce_ranges};
use parking_lot::Mutex;

use super::location::Location;
use super::requests::{Pending, explain};

/// Enough to sniff a file or find a cut, which is all that most readers want.
const FIRST_BYTES: u64 = 128 << 10;
const MOST_BYTES: u64 = 4 << 20;
const GROWTH: u64 = 4;

thread_local! {
    /// The start of the object last opened on this thread. Each of its pieces looks at that twice.
    static START: RefCell<(Weak<Object>, Bytes)> = RefCell::default();
}

/// The object at the `s3://` address `name`, as it was when it was listed.
pub fn input(name: String, size: u64, version: Option<String>) -> Input {
    let object = Arc::new(Object { name, size, version });
    Input::ranged(object.name.clone(), Arc::new(Cursor::new(object, size)))
}

/// Some ranges of an object, which must still have its `version`.
pub async fn get_ranges(
    location: Location<'_>,
    version: Option<&str>,
    ranges: &[Range<u64>],
) -> io::Result<Vec<Bytes>> {
    let (objects, path) = (&location.objects()?, &location.path()?);
    let get = |range| async move {
        objects
            .get_opts(path, GetOptions::new().with_range(Some(range)).with_if_match(version))
            .await?
            .bytes()
            .await
    };
    coalesce_ranges(ranges, get, OBJECT_STORE_COALESCE_DEFAULT).await.map_err(explain)
}

struct Object {
    name: String,
    size: u64,
    version: Option<String>,
}

type Fetch = Pending<object_store::Result<Bytes>>;

impl Object {
    fn fetch(&self, range: Range<u64>) -> io::Result<Fetch> {
        let location = Location::of(&self.name).ok_or(io::ErrorKind::InvalidFilename)?;
        let (objects, path) = (location.objects()?, location.path()?);
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.version.clone());
        Pending::start(async move { objects.get_opts(&path, options).await?.bytes().await })
    }

    fn start(self: &Arc<Self>) -> io::Result<Bytes> {
        START.with_borrow_mut(|(owner, bytes)| {
            if owner.as_ptr() != Arc::as_ptr(self) {
                *bytes = finish(self.fetch(0..FIRST_BYTES.min(self.size))?)?;
                *owner = Arc::downgrade(self);
            }
            Ok(bytes.clone())
        })
    }
}

fn finish(fetch: Fetch) -> io::Result<Bytes> {
    fetch.wait()?.map_err(explain)
}

/// One reader's way through an object, up to `end`.
struct Cursor {
    object: Arc<Object>,
    end: u64,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    /// Where `bytes` start.
    offset: u64,
    bytes: Bytes,
    /// How much the last request asked for.
    length: u64,
    /// The request for what follows `bytes`.
    next: Option<Fetch>,
}

impl Cursor {
    fn new(object: Arc<Object>, end: u64) -> Self {
        Self { end: end.min(object.size), object, window: Mutex::default() }
    }

    fn request(&self, window: &mut Window, offset: u64) -> io::Result<Fetch> {
        window.length = (window.length * GROWTH).clamp(FIRST_BYTES, MOST_BYTES);
        self.object.fetch(offset..self.end.min(offset + window.length))
    }

    fn refill(&self, window: &mut Window) -> io::Result<()> {
        let (offset, is_reading_on) = (window.offset, window.length > 0);
        window.bytes = match window.next.take() {
            Some(fetch) => finish(fetch)?,
            None if offset < FIRST_BYTES => {
                window.length = FIRST_BYTES;
                let start = self.object.start()?;
                start.slice(start.len().min(offset as usize)..)
            }
            None => finish(self.request(window, offset)?)?,
        };
        if window.bytes.is_empty() {
            return Err(chunkmill_scan::changed_while_read());
        }
        let next = offset + window.bytes.len() as u64;
        if is_reading_on && next < self.end {
            window.next = Some(self.request(window, next)?);
        }
        Ok(())
    }
}

impl RangeRead for Cursor {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if offset >= self.end {
            return Ok(0);
        }
        let mut window = self.window.lock();
        if window.offset != offset {
            *window = Window { offset, ..Window::default() };
        }
        if window.bytes.is_empty() {
            self.refill(&mut window)?;
        }
        let count = (&mut window.bytes).reader().read(buffer)?;
        window.offset += count as u64;
        Ok(count)
    }

    fn cursor(&self, range: Range<u64>) -> Option<Arc<dyn RangeRead>> {
        Some(Arc::new(Self::new(self.object.clone(), range.end)))
    }

    fn version(&self) -> Option<&str> {
        self.object.version.as_deref()
    }
}
