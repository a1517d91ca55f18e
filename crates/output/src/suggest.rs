//! The name that a user may have meant.

/// The share of its letters that a name must have right.
const LIKENESS: f64 = 0.5;

/// The first of the candidates that are spelled most like `name`, if any comes close. Letter case does not count, and
/// a dotted path is also compared by its last part.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    fn last(path: &str) -> &str {
        path.rsplit('.').next().unwrap_or_default()
    }
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let by_last_part = 0.9 * strsim::normalized_damerau_levenshtein(last(&name), last(&candidate));
        strsim::normalized_damerau_levenshtein(&name, &candidate).max(by_last_part)
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    let best = scored.filter(|&(likeness, _)| likeness >= LIKENESS).min_by(|a, b| b.0.total_cmp(&a.0));
    best.map(|(_, candidate)| candidate)
}
