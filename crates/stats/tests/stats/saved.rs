//! States saved by the first release still load and merge. The fixture must never be regenerated.

use chunkmill_stats::*;

type Numbers = (Sum, Mean, Variance, Skewness, Kurtosis, Extrema<f64>, Histogram, Quantiles);
type Pairs = (Covariance, Correlation, LinearRegression);
type Words = (Count<String>, CountMap<String>, HeavyHitters<String>, Distinct<String>);

fn states() -> (Numbers, Pairs, Words, SkipNulls<Reservoir<u8>>) {
    let histogram = Histogram::uniform(0.0..8.0, 2).unwrap();
    let (sum, mean, variance, skewness, kurtosis, extrema, quantiles) = Default::default();
    let numbers: Numbers = (sum, mean, variance, skewness, kurtosis, extrema, histogram, quantiles);
    let words: Words = (Count::new(), CountMap::new(), HeavyHitters::new(4), Distinct::new());
    (
        numbers.fit(&[1.0, 2.0, 4.0, 9.0]),
        Pairs::default().fit(&[(1.0, 2.0), (2.0, 5.0), (4.0, 6.0)]),
        words.fit(&["a", "b", "a"].map(String::from)),
        SkipNulls::new(Reservoir::new(4)).fit(&[Some(7), None]),
    )
}

#[test]
fn saved_states_merge_with_new_ones() {
    let merged_into_new = |(numbers, pairs, words, sample)| {
        let mut all = states();
        all.0.merge(numbers);
        all.1.merge(pairs);
        all.2.merge(words);
        all.3.merge(sample);
        (all.0.value(), all.1.value(), all.2.value(), all.3.value())
    };
    let saved = serde_json::from_str(include_str!("states-v1.json")).unwrap();
    assert_eq!(merged_into_new(saved), merged_into_new(states()));
}
