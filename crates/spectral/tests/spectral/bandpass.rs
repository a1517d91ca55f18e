use std::f64::consts::{PI, TAU};

use chunkmill_spectral::{Bandpass, Complex};

use crate::{assert_close, noise};

#[test]
fn the_gain_is_a_butterworth_curve() {
    let (low, high, rate) = (50.0, 200.0, 1000.0);
    let warp = |hertz: f64| (PI * hertz / rate).tan();
    for order in 1..=8 {
        let mut response = vec![0.0; 2000];
        response[0] = 1.0;
        Bandpass::new(order, low, high, rate).unwrap().apply(&mut response, 1).unwrap();
        for hertz in [5.0, 50.0, 100.0, 200.0, 333.0, 490.0] {
            let turn = |(n, &h): (usize, &f64)| Complex::from_polar(h, -TAU * hertz * n as f64 / rate);
            let gain = response.iter().enumerate().map(turn).sum::<Complex>().norm();
            let x = (warp(hertz).powi(2) - warp(low) * warp(high)) / (warp(hertz) * (warp(high) - warp(low)));
            assert_close(&[gain], &[(1.0 + x.powi(2 * order as i32)).sqrt().recip()], 1e-11);
        }
        assert!(response[0] > 0.0, "order {order} inverts the signal");
    }
}

#[test]
fn pieces_of_many_channels_equal_each_whole_channel() {
    let (channels, len) = (11, 700);
    let signal = noise(1, channels * len);
    let filter = Bandpass::new(4, 0.05, 0.3, 1.0).unwrap();
    let mut expected = signal.clone();
    expected.chunks_mut(len).for_each(|channel| filter.clone().apply(channel, 1).unwrap());

    let mut carried = filter.clone();
    for piece in [0..1, 1..1, 1..300, 300..700] {
        let cut = |all: &[f64]| all.chunks(len).flat_map(|c| c[piece.clone()].to_vec()).collect::<Vec<_>>();
        let mut samples = cut(&signal);
        carried.apply(&mut samples, channels).unwrap();
        assert_eq!(samples, cut(&expected));
    }
}

#[test]
fn impossible_bands_are_refused() {
    for (order, low, high, name) in
        [(0, 1.0, 2.0, "order"), (4, 0.0, 2.0, "low"), (4, 3.0, 2.0, "high"), (4, 1.0, 5.0, "high")]
    {
        assert!(Bandpass::new(order, low, high, 10.0).unwrap_err().to_string().starts_with(name));
    }
}
