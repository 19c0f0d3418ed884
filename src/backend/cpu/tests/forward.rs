use fearless_simd::prelude::*;

use super::*;
use crate::backend::cpu::isa::dispatch;
use crate::backend::cpu::vector::{self, for_lanes};
use crate::backend::{Affine, Backend, CrossEntropy, Gradients, Groups, Gru};

#[test]
fn products_match_at_awkward_sizes_and_ignore_their_batch() {
    let sizes =
        (1..=13).map(|rows| (rows, 37, 139)).chain([(1, 1, 1), (7, 321, 15), (5, 700, 17), (29, 300, 1031)]);
    for (rows, inputs, outputs) in sizes {
        let x = random(1, rows * inputs, 1.0);
        let (weight, bias) =
            (halves(&random(2, outputs * inputs, 1.0), inputs), halves(&random(3, outputs, 1.0), outputs));
        let expected: Vec<f64> =
            x.chunks(inputs).flat_map(|x| plain_affine(&wide(x), &wide(&weight), &wide(&bias))).collect();
        for cpu in every_cpu() {
            let (stored, bias) = (cpu.load(&weight).unwrap(), cpu.load(&bias).unwrap());
            let master = cpu.master(cpu.upload(stored.floats(), inputs).unwrap()).unwrap();
            let product = |x: &[f32], weight| {
                cpu.linear(&cpu.upload(x, inputs).unwrap(), Affine { weight, bias: &bias }).unwrap().to_vec()
            };
            let found = product(&x, &stored);
            assert_close(&found, &expected, 5e-5);
            assert_eq!(product(&x, &master), found);
            assert_eq!(x.chunks(inputs).flat_map(|x| product(x, &stored)).collect::<Vec<_>>(), found);
        }
    }
}

#[test]
fn every_finite_half_widens_exactly() {
    let all: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).filter(|half| half.is_finite()).collect();
    for cpu in every_cpu() {
        let table = cpu.load(&Tensor::from_values(&all, all.len())).unwrap();
        assert_close(&cpu.lookup(&table, &Groups::singles([0])).unwrap(), &wide(&all), 0.0);
    }
}

#[test]
fn exp_keeps_its_stated_error() {
    let inputs: Vec<f32> = (-60_000..=60_000).map(|step| step as f32 / 1000.0).collect();
    for isa in Isa::supported() {
        let mut outputs = vec![0.0; inputs.len()];
        dispatch!(isa, simd => for_lanes!(simd, inputs.len(), |at| at.store(&mut outputs, vector::exp(simd, at.load(&inputs)))));
        for (&x, y) in inputs.iter().zip(outputs) {
            assert!((f64::from(y) / f64::from(x).exp() - 1.0).abs() < 3e-7, "exp({x}) is not {y}");
        }
    }
}

#[test]
fn quad_products_survive_wrapping_on_the_way() {
    use crate::backend::cpu::isa::Kernels;
    #[inline(always)]
    fn product<S: Kernels>(simd: S, quads: &[([i8; 4], [i8; 4])]) -> i32 {
        let splat = |cell: i32| S::i32s::splat(simd, cell);
        let half = |first: usize| {
            quads
                .iter()
                .map(|(_, weights)| i16::from(weights[first]) + i16::from(weights[first + 1]))
                .sum::<i16>()
        };
        let mut sums = simd.quads_start(splat(bytemuck::cast([half(0), half(2)])));
        for &(state, weights) in quads {
            sums = simd.quads_add(
                sums,
                splat(bytemuck::cast(state.map(|value| value as u8 ^ 0x80))),
                splat(bytemuck::cast(weights)),
            );
        }
        simd.quads_total(sums).as_slice()[S::i32s::LEN - 1]
    }
    let quads = [
        ([127, 127, -127, -127], [64, 64, 64, 64]),
        ([127, 127, 3, 5], [64, 64, -64, 7]),
        ([0, 1, -9, 0], [64, 64, 2, -64]),
    ];
    let expected: i32 = quads
        .iter()
        .flat_map(|(state, weights)| state.iter().zip(weights))
        .map(|(&a, &b)| i32::from(a) * i32::from(b))
        .sum();
    for isa in Isa::supported() {
        assert_eq!(dispatch!(isa, simd => product(simd, &quads)), expected);
    }
}

#[test]
fn the_gru_matches_in_both_directions() {
    for (hidden, reverse) in [(1, false), (21, true), (150, false), (150, true)] {
        let sentences: Groups = [3, 1, 17, 9, 9, 2, 14].into_iter().map(|len| 0..len).collect();
        let (tokens, sequences) = (sentences.members().len(), sentences.bounds());
        let (gates, start) = (random(1, tokens * 3 * hidden, 2.0), random(2, sequences.len() * hidden, 1.5));
        let (weight, bias) = (
            halves(&random(3, 3 * hidden * hidden, 0.2), hidden),
            halves(&random(4, 3 * hidden, 1.0), 3 * hidden),
        );
        let mut expected = vec![0.0; tokens * hidden];
        for (span, start) in sequences.spans().zip(start.chunks(hidden)) {
            let (mut state, order) =
                (wide(start), if reverse { span.rev().collect::<Vec<_>>() } else { span.collect() });
            for token in order {
                let input = wide(&gates[token * 3 * hidden..][..3 * hidden]);
                state = plain_cell(&input, &plain_affine(&state, &wide(&weight), &wide(&bias)), &state);
                expected[token * hidden..][..hidden].copy_from_slice(&state);
            }
        }
        for cpu in every_cpu() {
            let recurrent = Affine { weight: &cpu.load(&weight).unwrap(), bias: &cpu.load(&bias).unwrap() };
            let gru = Gru { recurrent, start: &cpu.upload(&start, hidden).unwrap(), sequences, reverse };
            assert_close(&cpu.gru(&gru, &cpu.upload(&gates, 3 * hidden).unwrap()).unwrap(), &expected, 1e-5);
        }
    }
}

#[test]
fn cross_entropy_matches_over_several_chunks() {
    let (rows, inputs, words) = (601, 19, 333);
    let (x, weight, bias) =
        (random(1, rows * inputs, 2.0), random(2, words * inputs, 2.0), random(3, words, 5.0));
    let targets: Groups =
        (0..rows as u32).map(|row| (0..=row % 3).map(move |k| (row * 7 + k / 2) % words as u32)).collect();
    let losses = x.chunks(inputs).zip(targets.iter()).map(|(x, targets)| {
        let log_probs = plain_log_softmax(&plain_affine(&wide(x), &wide(&weight), &wide(&bias)));
        -targets.iter().map(|&word| log_probs[word as usize]).sum::<f64>() / targets.len() as f64
    });
    let expected = losses.sum();
    for cpu in every_cpu() {
        let master = |values: &[f32], columns| cpu.master(cpu.upload(values, columns).unwrap()).unwrap();
        let layer = CrossEntropy {
            output: Affine { weight: &master(&weight, inputs), bias: &master(&bias, words) },
            targets: &targets,
            sample: None,
        };
        assert_close(
            &[cpu.cross_entropy(&cpu.upload(&x, inputs).unwrap(), &layer).unwrap() as f32],
            &[expected],
            1e-6,
        );
    }
}

#[test]
fn latents_and_their_divergence_follow_the_formulas() {
    let (latent, key) = (21, NoiseKey::new(5, Stream::Syntax, 6, 7));
    let (posterior, mut noise) = (random(1, 2 * latent, 3.0), vec![0.0; latent]);
    key.normals(&mut noise);
    let units = || {
        (0..latent).map(|unit| {
            (f64::from(posterior[unit]), f64::from(posterior[latent + unit]).exp(), f64::from(noise[unit]))
        })
    };
    let z: Vec<f64> = units().map(|(mean, variance, noise)| mean + 0.5 * variance.sqrt() * noise).collect();
    let kl = units().map(|(mean, variance, _)| 0.5 * (mean * mean + variance - 1.0 - variance.ln())).sum();
    for cpu in every_cpu() {
        let posterior = cpu.upload(&posterior, 2 * latent).unwrap();
        assert_close(&cpu.reparameterize(&posterior, &[key], 0.5).unwrap(), &z, 1e-6);
        assert_close(&[cpu.kl(&posterior).unwrap() as f32], &[kl], 1e-6);
    }
}
