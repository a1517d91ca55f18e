//! Column names: making them distinct, and matching them across files.

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Whether two names differ at most in letter case and outer spaces.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.trim().eq_ignore_ascii_case(b.trim()) } else { fold(a) == fold(b) }
}

pub(crate) fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// A name that needs no quotes: `Unit Price (€)` becomes `unit_price`, and `2nd` becomes `_2nd`.
pub(crate) fn normalized(name: &str) -> String {
    let is_kept = |&sign: &char| {
        (sign.is_alphanumeric() || sign.is_whitespace() || sign == '_') && !is_combining_mark(sign)
    };
    let kept = name.nfkd().filter(is_kept).nfc().collect::<String>().to_lowercase();
    let words = kept.split_whitespace().collect::<Vec<_>>().join("_");
    if words.starts_with(|first: char| first.is_ascii_digit()) { format!("_{words}") } else { words }
}

/// Calls an unnamed column `c1`, `c2`, … by position, and repeats `name_1`, `name_2`, ….
pub(crate) fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut repeats: HashMap<String, usize> = HashMap::default();
    let mut result = Vec::with_capacity(names.len());
    for (index, written) in names.iter().enumerate() {
        let base = if written.is_empty() { format!("c{}", index + 1) } else { written.clone() };
        let is_first = !repeats.contains_key(&base) && (!written.is_empty() || !taken.contains(&base));
        let suffix = repeats.entry(base.clone()).or_default();
        let mut name = base.clone();
        while !is_first && taken.contains(&name) {
            *suffix += 1;
            name = format!("{base}_{suffix}");
        }
        taken.insert(name.clone());
        result.push(name);
    }
    result
}

/// For each of `names`, its position among `known`: spelled the same, or else the same but for
/// letter case and spaces. No position is given out twice.
#[cfg(feature = "arrow")]
pub(crate) fn unite(names: &[&str], known: &[&str]) -> Vec<Option<usize>> {
    if names == known {
        return (0..names.len()).map(Some).collect();
    }
    let exact: HashMap<&str, usize> = known.iter().copied().zip(0..).collect();
    let mut positions: Vec<Option<usize>> = names.iter().map(|name| exact.get(name).copied()).collect();
    let taken: HashSet<usize> = positions.iter().flatten().copied().collect();
    let free = (0..known.len()).rev().filter(|position| !taken.contains(position));
    let mut folded: HashMap<String, usize> = free.map(|position| (fold(known[position]), position)).collect();
    for (position, name) in positions.iter_mut().zip(names) {
        *position = position.or_else(|| folded.remove(&fold(name)));
    }
    positions
}
