//! Every operation but decoding, at sizes on both sides of each tile's edge.

use super::{Dense, assert_close, devices, load, random};
use crate::backend::noise::{NoiseKey, Stream};
use crate::backend::{Backend, Groups, Gru};
use crate::error::Error;

fn matrix<B: Backend>(backend: &B, seed: u64, [rows, columns]: [usize; 2], limit: f32) -> B::Matrix {
    backend.upload(&random(seed, rows * columns, limit), columns).unwrap()
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn look_ups_sums_joins_and_relu_give_the_bits_of_the_cpu() {
    fn run<B: Backend>(backend: &B, columns: usize) -> Vec<Vec<f32>> {
        let groups: Groups = [vec![6], vec![], vec![3, 0, 3, 6, 1], vec![2, 5]].into_iter().collect();
        let table = load(backend, &random(1, 7 * columns, 4.0), columns);
        let x = matrix(backend, 2, [7, columns], 4.0);
        let looked_up = backend.lookup(&table, &groups).unwrap();
        let summed = backend.sum_rows(&x, &groups).unwrap();
        let mut added = matrix(backend, 3, [4, columns], 4.0);
        backend.add_rows(&mut added, &x, &groups).unwrap();
        let mut joined =
            backend.join(&[(&added, columns / 2..columns), (&summed, 0..columns), (&added, 0..1)]).unwrap();
        backend.relu(&mut joined).unwrap();
        let zeros = backend.zeros(3, columns).unwrap();
        [looked_up, summed, added, joined, zeros]
            .iter()
            .map(|result| backend.download(result).unwrap())
            .collect()
    }
    let (cpu, cuda) = devices();
    for columns in [1, 33, 300] {
        assert_eq!(run(&cuda, columns), run(&cpu, columns));
    }
}

fn linear<B: Backend>(backend: &B, x: &[f32], [outputs, inputs]: [usize; 2]) -> Vec<f32> {
    let layer = Dense::random(backend, 1, [outputs, inputs], 1.0);
    backend.download(&backend.linear(&backend.upload(x, inputs).unwrap(), layer.affine()).unwrap()).unwrap()
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn products_keep_more_than_half_precision() {
    let (cpu, cuda) = devices();
    for (rows, outputs, inputs) in
        [(1, 1, 1), (8, 129, 31), (9, 127, 33), (33, 17, 300), (67, 260, 96), (2, 5, 4096)]
    {
        let x = random(2, rows * inputs, 3.0);
        // Activations rounded to fp16 would be off by about 1e-3.
        assert_close(&linear(&cuda, &x, [outputs, inputs]), &linear(&cpu, &x, [outputs, inputs]), 1e-4);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn a_row_of_a_product_has_the_same_bits_in_any_batch() {
    let (_, cuda) = devices();
    let (outputs, inputs) = (40, 70);
    let x = random(2, 66 * inputs, 3.0);
    let all = linear(&cuda, &x, [outputs, inputs]);
    for rows in [5..6, 43..66] {
        let some = linear(&cuda, &x[rows.start * inputs..rows.end * inputs], [outputs, inputs]);
        assert_eq!(some, all[rows.start * outputs..rows.end * outputs]);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn activations_beyond_the_range_of_fp16_saturate() {
    let (cpu, cuda) = devices();
    assert_close(&linear(&cuda, &[1e9, -1e30], [3, 2]), &linear(&cpu, &[65504.0, -65504.0], [3, 2]), 1e-4);
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn the_gru_reads_ragged_sequences_in_both_directions() {
    fn run<B: Backend>(backend: &B, sequences: usize, hidden: usize, reverse: bool) -> Vec<f32> {
        let tokens: Groups = (0..sequences).map(|i| vec![0; 1 + (i * 3 + 4) % 5]).collect();
        let sequences = tokens.bounds();
        let recurrent = Dense::random(backend, 1, [3 * hidden, hidden], 1.0);
        let start = matrix(backend, 2, [sequences.len(), hidden], 2.0);
        let mut gates = random(3, sequences.tokens() * 3 * hidden, 2.0);
        // Saturated gates must not turn into NaN.
        gates[..3].copy_from_slice(&[-200.0, 200.0, -88.0]);
        let gates = backend.upload(&gates, 3 * hidden).unwrap();
        let gru = Gru { recurrent: recurrent.affine(), start: &start, sequences, reverse };
        backend.download(&backend.gru(&gru, &gates).unwrap()).unwrap()
    }
    let (cpu, cuda) = devices();
    for (sequences, hidden) in [(1, 1), (35, 33), (9, 64), (2, 200)] {
        for reverse in [false, true] {
            assert_close(
                &run(&cuda, sequences, hidden, reverse),
                &run(&cpu, sequences, hidden, reverse),
                2e-5,
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn reparameterisation_draws_the_noise_of_the_cpu() {
    fn run<B: Backend>(backend: &B, latent: usize) -> Vec<f32> {
        let keys: Vec<_> = (0..3).map(|i| NoiseKey::new(u64::MAX - 5, Stream::Syntax, i << 31, 7)).collect();
        let posterior = matrix(backend, 1, [3, 2 * latent], 2.0);
        backend.download(&backend.reparameterize(&posterior, &keys, 0.7).unwrap()).unwrap()
    }
    let (cpu, cuda) = devices();
    for latent in [1, 6, 131] {
        assert_close(&run(&cuda, latent), &run(&cpu, latent), 2e-5);
    }
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn shapes_that_do_not_fit_are_errors() {
    let (_, cuda) = devices();
    let (x, layer) = (matrix(&cuda, 1, [2, 5], 1.0), Dense::random(&cuda, 2, [3, 4], 1.0));
    let results = [
        cuda.linear(&x, layer.affine()),
        cuda.lookup(&layer.weight, &Groups::singles([3])),
        cuda.sum_rows(&x, &Groups::singles([2])),
        cuda.join(&[(&x, 3..6)]),
        cuda.reparameterize(&x, &[NoiseKey::new(0, Stream::Meaning, 0, 0)], 1.0),
    ];
    assert!(results.iter().all(|result| matches!(result, Err(Error::Device(_)))));
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn the_device_and_its_data_move_between_threads() {
    let (_, cuda) = devices();
    let (x, weight) = (cuda.upload(&[1.0, 2.0], 2).unwrap(), load(&cuda, &[1.0], 1));
    std::thread::spawn(move || drop(weight)).join().unwrap();
    assert_eq!(std::thread::spawn(move || cuda.download(&x).unwrap()).join().unwrap(), [1.0, 2.0]);
}
