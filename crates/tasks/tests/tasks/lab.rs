//! A temporary folder with a signal, a config and results.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use chunkmill_flow::Pool;
use chunkmill_tasks::{Analysis, Config, Error, Mode, Monitor, Registry, Report, Result, Source, open_file};
use npyz::{NpyFile, WriteOptions, WriterBuilder};

pub const SOURCE: &str = "[source]\npath = 'shot.npy'\nsample_rate = 1000\nchunk_size = 100\n";
pub const STFT: &str = "[[preprocess]]\nstep = 'stft'\nnfft = 20\n";
pub const STATS: &str = "[[task]]\nkernel = 'stats'\n";

pub struct Lab(tempfile::TempDir);

impl Lab {
    pub fn new(channels: &[Vec<f64>]) -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        lab.save(channels);
        lab
    }

    pub fn save(&self, channels: &[Vec<f64>]) {
        let shape = [channels.len() as u64, channels[0].len() as u64];
        let file = File::create(self.path("shot.npy")).unwrap();
        let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd().unwrap();
        writer.extend(channels.concat()).unwrap();
        writer.finish().unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn config(&self, text: &str) -> Result<Config> {
        Config::parse(text, self.path("analysis.toml"))
    }

    pub fn source(&self) -> Box<dyn Source> {
        open_file(self.path("shot.npy"), &Default::default()).unwrap()
    }

    pub fn analysis(&self, text: &str, registry: &Registry) -> Analysis {
        Analysis::new(self.config(text).unwrap(), registry, Mode::Fresh).unwrap()
    }

    pub fn run_with(&self, text: &str, registry: &Registry, mode: Mode) -> Result<Report> {
        run(self.config(text)?, registry, mode)
    }

    pub fn run(&self, text: &str) -> Result<Report> {
        self.run_with(text, &Registry::new(), Mode::Fresh)
    }

    pub fn resume(&self, text: &str) -> Result<Report> {
        self.run_with(text, &Registry::new(), Mode::Resume)
    }

    pub fn load<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let file = NpyFile::new(File::open(self.path(name)).unwrap()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    pub fn values(&self, name: &str) -> Vec<f64> {
        self.load(name).1
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}

/// Runs a config on the file that it names.
pub fn run(config: Config, registry: &Registry, mode: Mode) -> Result<Report> {
    let analysis = Analysis::new(config.clone(), registry, mode)?;
    analysis.run(
        open_file(config.location().file().unwrap(), &config.file_options())?,
        &pool(),
        &Monitor::new(),
    )
}

pub fn pool() -> Pool {
    Pool::new(2).unwrap()
}

pub fn noise(channels: u64, samples: usize) -> Vec<Vec<f64>> {
    let channel = |mut rng: fastrand::Rng| (0..samples).map(|_| rng.f64() - 0.5).collect();
    (0..channels).map(fastrand::Rng::with_seed).map(channel).collect()
}

/// The files that a listing shows, with their bytes.
pub fn visible_files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let read = |name: String| (name.clone(), fs::read(folder.join(name)).unwrap());
    let mut files: Vec<_> = names.filter(|name| !name.starts_with('.')).map(read).collect();
    files.sort();
    files
}

#[track_caller]
pub fn incomplete(result: Result<Report>) -> Report {
    match result {
        Err(Error::Incomplete(report)) => *report,
        other => panic!("expected an incomplete run, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "`{expected}` is not in: {message}");
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(expected).all(|(a, e)| (a - e).abs() < 1e-9), "{actual:?} is not {expected:?}");
}
