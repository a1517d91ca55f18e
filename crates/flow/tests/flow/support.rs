use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId, sleep};
use std::time::{Duration, Instant};

use chunkmill_flow::{Flow, Pool};

/// Long enough for any step on a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        sleep(Duration::from_millis(1));
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    /// Returns the count before.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// The count once it has stopped rising. A stall can only make this too low, so compare it with an upper bound.
    pub fn settled(&self) -> usize {
        let start = Instant::now();
        loop {
            let before = self.get();
            sleep(Duration::from_millis(50));
            if self.get() == before {
                return before;
            }
            assert!(start.elapsed() < PATIENCE, "the count never stopped rising");
        }
    }

    /// An endless source that counts what is taken from it.
    pub fn source(&self) -> impl Iterator<Item = usize> + Send + use<> {
        let counter = self.clone();
        std::iter::repeat_with(move || counter.add())
    }
}

/// Measures how many calls are in progress at once.
#[derive(Clone, Default)]
pub struct Gauge(Arc<Mutex<(usize, usize)>>);

impl Gauge {
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut levels = self.0.lock().unwrap();
        *levels = (levels.0 + 1, levels.1.max(levels.0 + 1));
        drop(levels);
        let result = call();
        self.0.lock().unwrap().0 -= 1;
        result
    }

    pub fn now(&self) -> usize {
        self.0.lock().unwrap().0
    }

    pub fn peak(&self) -> usize {
        self.0.lock().unwrap().1
    }
}

/// Knows which of the threads that have called `note` are still alive, by a thread-local destructor.
#[derive(Clone, Default)]
pub struct Threads {
    alive: Arc<Mutex<HashSet<ThreadId>>>,
    pub seen: Counter,
}

struct Farewell(Threads, ThreadId);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.alive.lock().unwrap().remove(&self.1);
    }
}

impl Threads {
    pub fn note(&self) {
        thread_local!(static FAREWELLS: RefCell<Vec<Farewell>> = RefCell::default());
        let id = thread::current().id();
        if self.alive.lock().unwrap().insert(id) {
            self.seen.add();
            FAREWELLS.with_borrow_mut(|farewells| farewells.push(Farewell(self.clone(), id)));
        }
    }

    pub fn alive(&self) -> usize {
        self.alive.lock().unwrap().len()
    }
}

/// One way of cutting the work.
#[derive(Debug)]
pub struct Cut {
    pool: Option<Pool>,
    pub workers: usize,
    pub batch_size: usize,
    read_ahead: usize,
    is_ready: bool,
}

impl Cut {
    pub fn flow<T: Clone + Send + 'static>(&self, items: &[T]) -> Flow<T> {
        let items = Vec::from(items);
        self.apply(if self.is_ready { Flow::from_ready(items) } else { Flow::new(items) })
    }

    pub fn apply<T: Send + 'static>(&self, flow: Flow<T>) -> Flow<T> {
        let flow = flow.workers(self.workers).batch_size(self.batch_size).read_ahead(self.read_ahead);
        match &self.pool {
            Some(pool) => flow.pool(pool),
            None => flow,
        }
    }
}

/// Runs `check` on seeded random inputs, each cut in a different way. A failure's output ends with its seed.
pub fn for_all_cuts(check: impl Fn(&Cut, Vec<u32>, &mut fastrand::Rng)) {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pool = match seed % 4 {
            0 => None,
            1 => Some(Pool::serial()),
            2 => Some(Pool::new(1).unwrap()),
            _ => Some(Pool::new(rng.usize(2..6)).unwrap()),
        };
        let batch_size = rng.choice([1, 2, 7, 64, 10_000]).unwrap();
        let cut = Cut {
            pool,
            workers: rng.usize(1..7),
            batch_size,
            read_ahead: rng.usize(1..5),
            is_ready: seed % 3 == 0,
        };
        let length = rng.choice([0, 1, 2, 30, 300, 1000]).unwrap();
        let items = (0..length).map(|_| rng.u32(..200)).collect();
        println!("seed {seed}, {length} items, {cut:?}");
        check(&cut, items, &mut rng);
    }
}
