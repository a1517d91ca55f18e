//! `--state` and `--follow`.

mod kills;
mod live;
mod state;

use std::process::Child;
use std::time::{Duration, Instant};

/// A process that is killed when it is dropped.
struct Following(Child);

impl Drop for Following {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Following {
    /// Ends it, and gives its standard error.
    fn said(&mut self) -> String {
        _ = self.0.kill();
        self.0.stderr.take().map(|it| std::io::read_to_string(it).unwrap()).unwrap_or_default()
    }

    /// Looks until it sees `wanted`, and fails if the process ends first.
    #[track_caller]
    fn comes_to(&mut self, wanted: &str, mut look: impl FnMut() -> String) {
        let start = Instant::now();
        loop {
            let seen = look();
            if seen == wanted {
                return;
            }
            if self.0.try_wait().unwrap().is_some() || start.elapsed() > Duration::from_secs(60) {
                panic!("wanted:\n{wanted}\nseen:\n{seen}\n{}", self.said());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
