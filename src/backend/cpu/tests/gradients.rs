use super::*;
use crate::backend::cpu::Matrix;
use crate::backend::{AdamStep, Affine, AffineGradient, Backend, CrossEntropy, Gradients, Groups, Gru};

/// An operation's inputs as matrices, for a forward or a backward pass.
type Inputs = Vec<Matrix>;

/// A fixed weighting of an output, which makes a loss of it and is that loss's gradient.
fn probe(cpu: &Cpu, like: &Matrix) -> Matrix {
    cpu.upload(&random(99, like.len(), 1.0), like.columns()).unwrap()
}

fn probed(cpu: &Cpu, output: &Matrix) -> f64 {
    output.iter().zip(probe(cpu, output).iter()).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn zeros_like(cpu: &Cpu, matrix: &Matrix) -> Matrix {
    cpu.zeros(matrix.rows(), matrix.columns()).unwrap()
}

fn master(cpu: &Cpu, matrix: &Matrix) -> <Cpu as Backend>::Weight {
    cpu.master(cpu.upload(matrix, matrix.columns()).unwrap()).unwrap()
}

/// Checks `operation`, which returns a loss and the gradient of each input, by central differences.
fn check(shapes: &[[usize; 2]], operation: impl Fn(&Cpu, &Inputs) -> (f64, Vec<Matrix>)) {
    const STEP: f32 = 0.01;
    for cpu in every_cpu() {
        let inputs = shapes
            .iter()
            .zip(1..)
            .map(|(&[rows, columns], seed)| cpu.upload(&random(seed, rows * columns, 0.7), columns).unwrap());
        let mut inputs: Inputs = inputs.collect();
        let gradients = operation(&cpu, &inputs).1;
        assert_eq!(gradients.len(), inputs.len());
        for (which, gradient) in gradients.iter().enumerate() {
            let places: Vec<usize> = (0..gradient.len()).rev().step_by(gradient.len() / 40 + 1).collect();
            let slopes = places.iter().map(|&place| {
                let original = inputs[which][place];
                let [above, below] = [STEP, -STEP].map(|step| {
                    inputs[which][place] = original + step;
                    operation(&cpu, &inputs).0
                });
                inputs[which][place] = original;
                (above - below) / f64::from(2.0 * STEP)
            });
            let slopes: Vec<f64> = slopes.collect();
            assert!(slopes.iter().any(|slope| slope.abs() > 0.02), "input {which} hardly matters");
            assert_close(&places.iter().map(|&place| gradient[place]).collect::<Vec<_>>(), &slopes, 2e-3);
        }
    }
}

#[test]
fn linear() {
    check(&[[333, 21], [55, 21], [1, 55]], |cpu, inputs| {
        let (weight, bias) = (master(cpu, &inputs[1]), master(cpu, &inputs[2]));
        let y = cpu.linear(&inputs[0], Affine { weight: &weight, bias: &bias }).unwrap();
        let (mut d_weight, mut d_bias) = (zeros_like(cpu, &inputs[1]), zeros_like(cpu, &inputs[2]));
        let d_x = cpu.linear_backward(
            &inputs[0],
            &weight,
            &probe(cpu, &y),
            AffineGradient { weight: &mut d_weight, bias: &mut d_bias },
        );
        (probed(cpu, &y), vec![d_x.unwrap(), d_weight, d_bias])
    });
}

#[test]
fn relu_dropout_and_sums_of_rows() {
    let groups: Groups = [vec![2, 0, 2], vec![1], vec![3, 1]].into_iter().collect();
    let key = NoiseKey::new(1, Stream::Dropout, 2, 3);
    check(&[[5, 7]], |cpu, inputs| {
        let mut hidden = cpu.sum_rows(&inputs[0], &groups).unwrap();
        cpu.relu(&mut hidden).unwrap();
        let mut y = cpu.join(&[(&hidden, 0..7)]).unwrap();
        cpu.dropout(&mut y, 0.3, key).unwrap();
        let mut d_y = probe(cpu, &y);
        cpu.dropout(&mut d_y, 0.3, key).unwrap();
        cpu.relu_backward(&hidden, &mut d_y).unwrap();
        (probed(cpu, &y), vec![cpu.sum_rows(&d_y, &groups.transposed(5)).unwrap()])
    });
}

#[test]
fn gru() {
    let sentences: Groups = [3, 1, 5, 2].into_iter().map(|len| 0..len).collect();
    for reverse in [false, true] {
        check(&[[11, 57], [4, 19], [57, 19], [1, 57]], |cpu, inputs| {
            let (weight, bias) = (master(cpu, &inputs[2]), master(cpu, &inputs[3]));
            let gru = Gru {
                recurrent: Affine { weight: &weight, bias: &bias },
                start: &inputs[1],
                sequences: sentences.bounds(),
                reverse,
            };
            let (states, record) = cpu.gru_recorded(&gru, &inputs[0]).unwrap();
            let (mut d_weight, mut d_bias) = (zeros_like(cpu, &inputs[2]), zeros_like(cpu, &inputs[3]));
            let gradient = AffineGradient { weight: &mut d_weight, bias: &mut d_bias };
            let (d_gates, d_start) = cpu.gru_backward(&gru, &record, &probe(cpu, &states), gradient).unwrap();
            (probed(cpu, &states), vec![d_gates, d_start, d_weight, d_bias])
        });
    }
}

#[test]
fn reparameterisation_with_kl() {
    let keys = [0, 1, 2].map(|item| NoiseKey::new(1, Stream::Meaning, item, 0));
    check(&[[3, 38]], |cpu, inputs| {
        let z = cpu.reparameterize(&inputs[0], &keys, 1.0).unwrap();
        let gradient = cpu.reparameterize_backward(&inputs[0], &z, &probe(cpu, &z), 0.4).unwrap();
        (probed(cpu, &z) + 0.4 * cpu.kl(&inputs[0]).unwrap(), vec![gradient])
    });
}

#[test]
fn cross_entropy_full_and_sampled() {
    let sample: Vec<(u32, f32)> =
        (0..23).filter(|word| word % 5 != 1).map(|word| (word, (word % 2) as f32)).collect();
    // 330 rows are more than one chunk.
    for (rows, sample) in [(7, None), (7, Some(&sample[..])), (330, None)] {
        let targets: Groups =
            (0..rows as u32).map(|row| (0..=row % 3).map(move |k| 5 * ((row + k / 2) % 5) + 2)).collect();
        check(&[[rows, 9], [23, 9], [1, 23]], |cpu, inputs| {
            let (weight, bias) = (master(cpu, &inputs[1]), master(cpu, &inputs[2]));
            let layer =
                CrossEntropy { output: Affine { weight: &weight, bias: &bias }, targets: &targets, sample };
            let (mut d_weight, mut d_bias) = (zeros_like(cpu, &inputs[1]), zeros_like(cpu, &inputs[2]));
            let gradient = AffineGradient { weight: &mut d_weight, bias: &mut d_bias };
            let (loss, d_x) = cpu.cross_entropy_backward(&inputs[0], &layer, 0.5, gradient).unwrap();
            (0.5 * loss, vec![d_x, d_weight, d_bias])
        });
    }
}

#[test]
fn dropout_drops_its_share_and_keeps_the_mean() {
    let cpu = Cpu::new(3).unwrap();
    let mut ones = cpu.upload(&vec![1.0; 301 * 333], 333).unwrap();
    cpu.dropout(&mut ones, 0.25, NoiseKey::new(1, Stream::Dropout, 0, 0)).unwrap();
    let mean = |value: fn(f32) -> f32| ones.iter().map(|&x| value(x)).sum::<f32>() / ones.len() as f32;
    assert_close(&[mean(|x| f32::from(x == 0.0)), mean(|x| x)], &[0.25, 1.0], 0.005);
}

#[test]
fn adam_follows_the_formula_and_clears_the_gradient() {
    let len = 70_001;
    let [weight, gradient, first, second] = [1, 2, 3, 4].map(|seed| random(seed, len, 1.0));
    let second: Vec<f32> = second.iter().map(|value| value.abs()).collect();
    let step =
        AdamStep { rate: 0.1, beta1: 0.9, beta2: 0.99, epsilon: 0.01, gradient_scale: 0.5, retain: 0.98 };
    let expected = (0..len).map(|index| {
        let g = 0.5 * f64::from(gradient[index]);
        let (mean, square) =
            (0.9 * f64::from(first[index]) + 0.1 * g, 0.99 * f64::from(second[index]) + 0.01 * g * g);
        0.98 * f64::from(weight[index]) - 0.1 * mean / (square.sqrt() + 0.01)
    });
    let expected: Vec<f64> = expected.collect();
    for cpu in every_cpu() {
        let [weight, mut matrix, first, second] =
            [&weight, &gradient, &first, &second].map(|values| cpu.upload(values, len).unwrap());
        assert_close(
            &[cpu.squared_norm(&matrix).unwrap() as f32],
            &[wide(&gradient).iter().map(|g| g * g).sum()],
            1e-6,
        );
        let mut weight = cpu.master(weight).unwrap();
        cpu.adam(&mut weight, &mut matrix, &mut [first, second], step).unwrap();
        assert_close(weight.floats(), &expected, 1e-5);
        assert!(matrix.iter().all(|&value| value == 0.0));
    }
}
