//! Tells a column that counts the time from a channel.

/// How many samples decide it.
pub(super) const SAMPLES_SEEN: usize = 16;

const CLOCK_WORDS: [&str; 16] = [
    "t",
    "ts",
    "time",
    "times",
    "timestamp",
    "timestamps",
    "timebase",
    "datetime",
    "epoch",
    "elapsed",
    "sec",
    "secs",
    "seconds",
    "sample",
    "index",
    "idx",
];

/// Whether some word of the name says so, as in `Time (s)`, `time_ms` or `sampleTime`. pandas saves its index
/// with no name.
pub(super) fn is_named_so(name: &str) -> bool {
    let mut words = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        words.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        words.extend(letter.to_lowercase());
    }
    name.is_empty() || words.split(|c: char| !c.is_alphanumeric()).any(|word| CLOCK_WORDS.contains(&word))
}

/// Whether a column with such a name also starts as a clock does. A coarse clock may stand still for a while, so
/// that is enough where the name leaves no doubt.
pub(super) fn runs_so(name: &str, first_samples: &[f64]) -> bool {
    let is_certain = ["time", "timestamp"].iter().any(|word| name.eq_ignore_ascii_case(word));
    first_samples.is_sorted() && (is_certain || first_samples.first() < first_samples.last())
}
