//! The sketches keep their stated error bounds, merged too.

use std::collections::{HashMap, HashSet};

use chunkmill_stats::*;
use fastrand::Rng;

use crate::merging::in_pieces;

#[test]
fn quantiles_stay_within_their_bound() {
    let shapes: [fn(&mut Rng) -> f64; 4] = [
        |rng| rng.f64() * 100.0,
        |rng| 10f64.powf(rng.f64() * 10.0),
        |rng| (rng.f64() - 0.5) * rng.f64(),
        |rng| f64::from(rng.i32(-3..4)) * f64::from(rng.i32(0..20_000)),
    ];
    for (seed, shape) in shapes.iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let mut items: Vec<f64> = (0..40_001).map(|_| shape(&mut rng)).collect();
        let seen = in_pieces(&Quantiles::new(), &items, &mut rng).value();
        let intervals = items.iter().map(|item| item.to_bits() >> 52).collect::<HashSet<_>>().len();
        let bound = seen.relative_error();
        assert!(bound > 0.0 && bound < 2.0 * intervals as f64 / 7000.0, "shape {seed}: {bound}");
        items.sort_by(f64::total_cmp);
        for step in 0..=64 {
            let (got, wanted) = (seen.quantile(step as f64 / 64.0).unwrap(), items[step * 625]);
            assert!((got - wanted).abs() <= bound * wanted.abs(), "shape {seed}: {got} for {wanted}");
        }
    }
}

#[test]
fn quantiles_of_timestamps_are_sharp_despite_an_outlier() {
    let seconds: Vec<f64> = (0..=86_400).map(|second| 1.7e9 + f64::from(second)).chain([0.0]).collect();
    let seen = Quantiles::new().fit(&seconds).value();
    assert!((seen.median().unwrap() - (1.7e9 + 43_199.5)).abs() < 1.0);
    assert_eq!(seen.count_below(1.7e9 + 1000.0), 1001);
}

#[test]
fn heavy_hitters_stay_within_their_bound() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let items: Vec<u64> = (0..20_000).map(|_| 5000f64.powf(rng.f64()) as u64).collect();
        let hitters = in_pieces(&HeavyHitters::new(100), &items, &mut rng);
        let listed: HashMap<u64, u64> = hitters.value().into_iter().collect();
        assert!(listed.len() <= 100 && (1..=2 * 20_000 / 100).contains(&hitters.error()));
        for (item, count) in CountMap::new().fit(&items).value() {
            let got = listed.get(&item).copied().unwrap_or(0);
            assert!((got..=got + hitters.error()).contains(&count), "{item}: {got} for {count}");
        }
    }
}

#[test]
fn distinct_stays_within_three_standard_errors() {
    for wanted in [1, 100, 5_000, 200_000u64] {
        let items: Vec<u64> = (0..wanted).chain(0..wanted).collect();
        let got = in_pieces(&Distinct::new(), &items, &mut Rng::with_seed(wanted)).value();
        assert!(got.abs_diff(wanted) as f64 <= 0.024 * wanted as f64, "{got} for {wanted}");
    }
}

#[test]
fn a_sample_merged_from_unequal_pieces_is_uniform() {
    fastrand::seed(1);
    let items: Vec<usize> = (0..50).collect();
    let mut picked = [0; 50];
    for _ in 0..5000 {
        let mut sample = Reservoir::new(5).fit(&items[..7]);
        sample.merge(Reservoir::new(5).fit(&items[7..]));
        let sample: HashSet<usize> = sample.value().into_iter().collect();
        assert_eq!(sample.len(), 5);
        sample.into_iter().for_each(|item| picked[item] += 1);
    }
    assert!(picked.iter().all(|times| (410..590).contains(times)), "{picked:?}");
}
