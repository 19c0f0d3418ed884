use super::*;
use crate::backend::cpu::Screen;
use crate::backend::cpu::screen::{Bounds, PANEL, Scan, TILE_ROWS};
use crate::backend::{Affine, Backend, Decoded, Decoder, DecoderLayer, END, Request, Search, Start, UNKNOWN};

const EMBED: usize = 11;
const LAYERS: usize = 2;
const SENTENCES: usize = 9;

/// A random two-layer decoder whose output layer has the falling spectrum and biases of a trained one.
struct Toy {
    hidden: usize,
    /// The embedding, each layer's input and recurrent weights and biases, and the output's.
    tensors: Vec<Tensor<f16>>,
    screen: Screen,
}

impl Toy {
    fn new(vocab: usize, hidden: usize) -> Self {
        let mut tensors = vec![halves(&random(1, vocab * EMBED, 1.0), EMBED)];
        for (seed, inputs) in (2..).zip([EMBED, hidden, hidden, hidden]) {
            tensors.push(halves(&random(seed, 3 * hidden * inputs, 2.0 / (inputs as f32).sqrt()), inputs));
            tensors.push(halves(&random(seed + 10, 3 * hidden, 0.5), 3 * hidden));
        }
        let falling = random(20, vocab * hidden, 3.0)
            .into_iter()
            .enumerate()
            .map(|(at, value)| value / (1 + at % hidden) as f32);
        let mut bias: Vec<f32> = (0..vocab).map(|word| -(1.0 + word as f32).ln() / 2.0).collect();
        bias[END as usize] = -0.5;
        let (weight, bias) = (halves(&falling.collect::<Vec<_>>(), hidden), halves(&bias, vocab));
        let screen = Screen::build(Affine { weight: &weight, bias: &bias }, &random(21, 300 * hidden, 1.0));
        tensors.extend([weight, bias]);
        Self { hidden, tensors, screen }
    }

    /// Sentence `number`'s first states, and its conditioning.
    fn start(&self, number: usize) -> [Vec<f32>; 2] {
        [
            random(100 + number as u64, LAYERS * self.hidden, 1.0),
            random(200 + number as u64, 3 * self.hidden, 1.0),
        ]
    }

    fn decode(&self, cpu: &Cpu, sentences: &[usize], request: Request<'_>, screened: bool) -> Vec<Decoded> {
        let weights: Vec<_> = self.tensors.iter().map(|tensor| cpu.load(tensor).unwrap()).collect();
        let affine = |first: usize| Affine { weight: &weights[first], bias: &weights[first + 1] };
        let layers = (0..LAYERS)
            .map(|layer| DecoderLayer { input: affine(1 + 4 * layer), recurrent: affine(3 + 4 * layer) })
            .collect();
        let decoder = Decoder {
            embedding: &weights[0],
            layers,
            output: affine(9),
            screen: screened.then_some(&self.screen),
        };
        let rows = |part: usize| {
            let values: Vec<f32> =
                sentences.iter().flat_map(|&number| self.start(number)[part].clone()).collect();
            cpu.upload(&values, values.len() / sentences.len()).unwrap()
        };
        let keys: Vec<_> =
            (0..sentences.len() as u64).map(|item| NoiseKey::new(7, Stream::Words, item, 0)).collect();
        let request = Request { keys: &keys, unknown_budgets: &vec![1; sentences.len()], ..request };
        cpu.decode(&decoder, &Start { states: rows(0), conditioning: Some(rows(1)) }, &request).unwrap()
    }

    /// The log-probabilities of the word after `history`, with those that the rules forbid at -inf.
    fn plain_next(&self, sentence: usize, history: &[u32], request: &Request<'_>) -> Vec<f64> {
        let affine = |x: &[f64], first: usize| {
            plain_affine(x, &wide(&self.tensors[first]), &wide(&self.tensors[first + 1]))
        };
        let [states, conditioning] = self.start(sentence);
        let mut states: Vec<Vec<f64>> = states.chunks(self.hidden).map(wide).collect();
        for &word in [END].iter().chain(history) {
            let mut input = affine(&wide(&self.tensors[0][word as usize * EMBED..][..EMBED]), 1);
            input.iter_mut().zip(&conditioning).for_each(|(input, &more)| *input += f64::from(more));
            states[0] = plain_cell(&input, &affine(&states[0], 3), &states[0]);
            states[1] = plain_cell(&affine(&states[0], 5), &affine(&states[1], 7), &states[1]);
        }
        let mut log_probs = plain_log_softmax(&affine(&states[1], 9));
        for (word, log_prob) in (0..).zip(&mut log_probs) {
            let longer = [history, &[word]].concat();
            let repeats = |n: usize| longer.len() > n && history.windows(n).any(|run| longer.ends_with(run));
            let spent = word == UNKNOWN && history.contains(&UNKNOWN);
            if longer == [END]
                || spent
                || request.banned.contains(&word)
                || request.no_repeat_ngram.is_some_and(repeats)
            {
                *log_prob = f64::NEG_INFINITY;
            }
        }
        log_probs
    }

    /// Greedy search is a beam of one. Returns the words, with END if it was chosen, and their scores.
    fn plain_beam(&self, sentence: usize, width: usize, request: &Request<'_>) -> (Vec<u32>, Vec<f64>) {
        let mut beam = vec![(Vec::new(), Vec::new())];
        while !beam[0].0.ends_with(&[END]) && beam[0].0.len() <= request.max_words {
            let (ended, live): (Vec<_>, Vec<_>) =
                beam.into_iter().partition(|(words, _)| words.ends_with(&[END]));
            beam = ended;
            for (words, scores) in live {
                let next = (0..).zip(self.plain_next(sentence, &words, request));
                beam.extend(
                    next.map(|(word, score)| {
                        ([&words[..], &[word]].concat(), [&scores[..], &[score]].concat())
                    }),
                );
            }
            beam.sort_by(|a, b| b.1.iter().sum::<f64>().total_cmp(&a.1.iter().sum()));
            beam.truncate(width);
        }
        beam.swap_remove(0)
    }
}

fn request(search: Search) -> Request<'static> {
    Request {
        search,
        max_words: 6,
        banned: &[3, 40],
        no_repeat_ngram: Some(2),
        unknown_budgets: &[],
        keys: &[],
        log_probs: true,
    }
}

fn sampling(temperature: f32, top_k: Option<usize>, top_p: Option<f32>) -> Search {
    Search::Sample { temperature, top_k, top_p }
}

#[test]
fn greedy_and_beam_match_plain_search() {
    let (toy, sentences): (_, Vec<_>) = (Toy::new(333, 37), (0..SENTENCES).collect());
    let request = |search| Request { max_words: 4, ..request(search) };
    let mut endings = [0, 0];
    for (search, width) in
        [(Search::Greedy, 1), (Search::Beam { width: 1 }, 1), (Search::Beam { width: 5 }, 5)]
    {
        let expected: Vec<_> =
            sentences.iter().map(|&sentence| toy.plain_beam(sentence, width, &request(search))).collect();
        for cpu in every_cpu() {
            for (found, (words, scores)) in
                toy.decode(&cpu, &sentences, request(search), true).iter().zip(&expected)
            {
                assert_eq!(
                    (&found.words[..], found.finished),
                    (&words[..words.len() - 1], words.ends_with(&[END]))
                );
                assert_close(
                    &found.log_probs,
                    &scores[..found.words.len() + usize::from(found.finished)],
                    1e-4,
                );
                endings[usize::from(found.finished)] += 1;
            }
        }
    }
    assert!(endings[0] > 0 && endings[1] > 0, "both cut and finished sentences are covered: {endings:?}");
}

#[test]
fn screening_changes_no_word() {
    let sentences: Vec<_> = (0..250).collect();
    for toy in [Toy::new(41, 1), Toy::new(257, 16), Toy::new(1777, 75)] {
        for cpu in every_cpu() {
            for search in [Search::Greedy, sampling(1.0, None, None), sampling(4.0, None, None)] {
                let decode = |screened, log_probs| {
                    let decoded =
                        toy.decode(&cpu, &sentences, Request { log_probs, ..request(search) }, screened);
                    decoded.into_iter().map(|decoded| decoded.words).collect::<Vec<_>>()
                };
                assert_eq!(decode(true, false), decode(false, true));
            }
        }
    }
}

#[test]
fn the_bound_holds_for_any_state_and_rules_out_most_words() {
    let (toy, vocab, hidden) = (Toy::new(1777, 75), 1777, 75);
    let (weight, bias) = (wide(&toy.tensors[9]), wide(&toy.tensors[10]));
    let spike = (0..hidden).map(|unit| f32::from(unit == 70) * 30.0).collect();
    let along = |word: usize, gain: f32| {
        toy.tensors[9][word * hidden..][..hidden].iter().map(|w| gain * w.to_f32()).collect()
    };
    let signs = random(3, hidden, 1.0).iter().map(|value| value.signum()).collect();
    let states: [Vec<f32>; 7] = [
        random(1, hidden, 1.0),
        random(2, hidden, 1e3),
        vec![0.0; hidden],
        spike,
        along(900, 1.0),
        along(5, -50.0),
        signs,
    ];
    for cpu in every_cpu() {
        let (mut scan, mut found) =
            (Scan::new(&cpu, &toy.screen, states.len()), <[Bounds; TILE_ROWS]>::default());
        scan.load(&states.concat());
        let logits = states.each_ref().map(|state| plain_affine(&wide(state), &weight, &bias));
        let best = logits.each_ref().map(|logits| logits.iter().fold(f64::MIN, |a, &b| a.max(b)) as f32);
        let mut passed = 0;
        for table in toy.screen.opening().iter().chain(toy.screen.profiles().flatten()) {
            for rows in [&[0, 1, 2, 3][..], &[6, 5, 4], &[2, 6], &[4]] {
                scan.sweep(table, rows, &best, None, &mut found);
                for (&row, found) in rows.iter().zip(&found) {
                    for (place, word) in table.words.clone().enumerate() {
                        let bound = found.panels.as_flattened()[place] + found.common;
                        assert!(f64::from(bound) >= logits[row][word], "state {row}, word {word}");
                        assert!(bound < best[row] || found.hits >> (place / PANEL) & 1 == 1);
                        passed += usize::from(row == 0 && bound >= best[row]);
                    }
                }
            }
        }
        assert!((1..vocab / 10).contains(&passed), "{passed} words passed");
    }
}

/// What each word's probability should be under a sampler, from the model's log-probabilities.
fn plain_distribution(log_probs: &[f64], search: Search) -> Vec<f64> {
    let Search::Sample { temperature, top_k, top_p } = search else { unreachable!() };
    let mut ranked: Vec<(usize, f64)> =
        log_probs.iter().map(|log_prob| (log_prob / f64::from(temperature)).exp()).enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(top_k.unwrap_or(usize::MAX));
    let mass = |ranked: &[(usize, f64)]| ranked.iter().map(|entry| entry.1).sum::<f64>();
    if let Some(share) = top_p {
        ranked.truncate(
            (1..).find(|&count| mass(&ranked[..count]) >= f64::from(share) * mass(&ranked)).unwrap(),
        );
    }
    let mut distribution = vec![0.0; log_probs.len()];
    ranked.iter().for_each(|&(word, weight)| distribution[word] = weight / mass(&ranked));
    distribution
}

/// Pearson's statistic in standard deviations above its mean. Words expected under 10 times are pooled.
fn chi_squared(words: &[u32], distribution: &[f64]) -> f64 {
    let mut counts = vec![0.0; distribution.len()];
    words.iter().for_each(|&word| counts[word as usize] += 1.0);
    let (mut cells, mut pool) = (Vec::new(), (0.0, 0.0));
    for (count, probability) in counts.into_iter().zip(distribution) {
        assert!(*probability > 0.0 || count == 0.0, "a forbidden word was drawn");
        pool = (pool.0 + count, pool.1 + probability * words.len() as f64);
        if pool.1 >= 10.0 {
            cells.push(std::mem::take(&mut pool));
        }
    }
    let (statistic, freedom) = (
        cells.iter().map(|(count, expected)| (count - expected).powi(2) / expected).sum::<f64>(),
        cells.len() as f64 - 1.0,
    );
    (statistic - freedom) / (2.0 * freedom).sqrt()
}

#[test]
fn each_sampler_passes_chi_squared_on_its_first_two_words() {
    let (toy, sentences) = (Toy::new(700, 21), vec![0; 40_000]);
    let searches = [
        sampling(1.0, None, None),
        sampling(0.5, None, None),
        sampling(1.7, None, None),
        sampling(0.8, Some(25), None),
        sampling(1.2, None, Some(0.8)),
        sampling(1.0, Some(60), Some(0.7)),
    ];
    for cpu in every_cpu() {
        for search in searches {
            let request = || Request { max_words: 2, log_probs: false, ..request(search) };
            let decoded = toy.decode(&cpu, &sentences, request(), true);
            let distribution =
                |history: &[u32]| plain_distribution(&toy.plain_next(0, history, &request()), search);
            let (first, firsts) =
                (distribution(&[]), decoded.iter().map(|decoded| decoded.words[0]).collect::<Vec<_>>());
            assert!(chi_squared(&firsts, &first) < 4.0, "{search:?}");

            let usual = (0..first.len()).max_by(|&a, &b| first[a].total_cmp(&first[b])).unwrap() as u32;
            let seconds = decoded
                .iter()
                .filter(|decoded| decoded.words[0] == usual)
                .map(|decoded| *decoded.words.get(1).unwrap_or(&END));
            assert!(chi_squared(&seconds.collect::<Vec<_>>(), &distribution(&[usual])) < 4.0, "{search:?}");

            // The test can tell a temperature that is a fifth too high.
            let warmer: Vec<f64> = first.iter().map(|probability| probability.ln()).collect();
            assert!(
                chi_squared(&firsts, &plain_distribution(&warmer, sampling(1.2, None, None))) > 4.0,
                "{search:?}"
            );
        }
    }
}
