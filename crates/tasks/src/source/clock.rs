//! Tells a column that counts the time from a channel.

/// How many samples decide it.
pub(super) const SAMPLES_SEEN: usize = 16;

/// These leave little doubt.
const TIME_WORDS: [&str; 6] = ["time", "times", "timestamp", "timestamps", "timebase", "datetime"];
/// These may name a measurement too, as `T` does a temperature.
const OTHER_WORDS: [&str; 10] =
    ["t", "ts", "epoch", "elapsed", "sec", "secs", "seconds", "sample", "index", "idx"];

/// Whether one of `known` is a word of the name, as `time` is of `Time (s)`, `time_ms` and `sampleTime`.
fn has_word(name: &str, known: &[&str]) -> bool {
    let mut words = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        words.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        words.extend(letter.to_lowercase());
    }
    words.split(|c: char| !c.is_alphanumeric()).any(|word| known.contains(&word))
}

/// pandas saves its index with no name.
pub(super) fn is_named_so(name: &str) -> bool {
    name.is_empty() || has_word(name, &TIME_WORDS) || has_word(name, &OTHER_WORDS)
}

/// Whether a column with such a name also starts as a clock does. A coarse clock may stand still for a while, but
/// so may a measurement.
pub(super) fn runs_so(name: &str, first_samples: &[f64]) -> bool {
    match has_word(name, &TIME_WORDS) {
        true => first_samples.is_sorted(),
        false => first_samples.len() > 1 && first_samples.is_sorted_by(|a, b| a < b),
    }
}
