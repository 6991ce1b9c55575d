use super::super::mic;

/// By the number of points and the shape, from minepy through `benches/mic_reference.py`.
const MINEPY: [(usize, [f64; 5]); 9] = [
    (2, [1.000000000, 1.000000000, 1.000000000, 1.000000000, 1.000000000]),
    (3, [0.918295834, 0.918295834, 0.918295834, 0.251629167, 0.000000000]),
    (5, [0.970950594, 0.970950594, 0.419973094, 0.970950594, 0.970950594]),
    (8, [0.548794941, 1.000000000, 1.000000000, 0.548794941, 0.000000000]),
    (16, [0.311278124, 0.548794941, 0.418821231, 0.418821231, 0.338557949]),
    (30, [0.284251525, 0.869995516, 0.918295834, 0.427636217, 0.428615049]),
    (64, [0.272060008, 0.696970358, 0.918045117, 0.329039290, 0.300169444]),
    (228, [0.204420955, 0.830782914, 0.982456140, 0.307445386, 0.312996172]),
    (1000, [0.127862906, 0.733824510, 0.903362757, 0.321746212, 0.300098149]),
];

type Shape = fn(i64, i64) -> (i64, i64);

/// Noise, a line, a V, a few values with many ties, and a saw over a mostly constant load.
const SHAPES: [Shape; 5] = [
    |a, b| (a, b),
    |a, b| (a, a + b / 2),
    |a, b| (a, (a - 500).abs() + b / 10),
    |a, b| (a / 200, (a + b) / 400),
    |a, b| (a.max(700), a % 250 + b / 20),
];

#[test]
fn mic_agrees_with_minepy() {
    for (points, row) in MINEPY {
        let states = std::iter::successors(Some(points as i64), |state| Some(state * 48_271 % 2_147_483_647));
        let draws: Vec<i64> = states.skip(1).take(2 * points).map(|state| state / 7 % 1_000).collect();
        for (shape, expected) in SHAPES.iter().zip(row) {
            let (x, y): (Vec<f32>, Vec<f32>) =
                draws.chunks(2).map(|pair| shape(pair[0], pair[1])).map(|(x, y)| (x as f32, y as f32)).unzip();
            assert!((mic(&x, &y) - expected).abs() < 1e-8, "{points} points: {} is not {expected}", mic(&x, &y));
            assert_eq!(mic(&x, &y), mic(&y, &x));
        }
    }
}
