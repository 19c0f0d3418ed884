//! The samplers. Their noise differs from the CPU's, so they are held to the model's distribution.

use super::model::{GREEDY, Model, STACKED, TIED, sample, unknown_budget};
use super::{assert_close, devices};
use crate::backend::{END, Request, Search, UNKNOWN};

/// The probability of each word after `history` in the request's first sentence, by sorting.
fn distribution(logits: &[f32], history: &[u32], request: &Request<'_>) -> Vec<f64> {
    let Search::Sample { temperature, top_k, top_p } = request.search else { panic!("not a sampler") };
    let mut words: Vec<usize> =
        (0..logits.len()).filter(|&word| request.allows(0, history, word as u32)).collect();
    words.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    words.truncate(top_k.unwrap_or(usize::MAX));
    let mass = |word: usize| (f64::from(logits[word] - logits[words[0]]) / f64::from(temperature)).exp();
    let goal = f64::from(top_p.unwrap_or(f32::INFINITY)) * words.iter().map(|&word| mass(word)).sum::<f64>();
    let (mut masses, mut kept) = (vec![0.0; logits.len()], 0.0);
    for &word in &words {
        if kept < goal {
            masses[word] = mass(word);
            kept += mass(word);
        }
    }
    masses.iter().map(|mass| mass / kept).collect()
}

/// Pearson's test, with rare outcomes pooled. A right sampler fails it for about one seed in 30,000.
fn fits(counts: &[usize], probabilities: &[f64]) -> bool {
    let draws = counts.iter().sum::<usize>() as f64;
    let (mut cells, mut rare) = (Vec::new(), (0.0, 0.0));
    for (&count, &probability) in counts.iter().zip(probabilities) {
        if probability == 0.0 && count > 0 {
            return false;
        } else if probability * draws >= 5.0 {
            cells.push((count as f64, probability * draws));
        } else {
            rare = (rare.0 + count as f64, rare.1 + probability * draws);
        }
    }
    cells.extend((rare.1 > 0.0).then_some(rare));
    let chi_squared: f64 = cells.iter().map(|(count, expected)| (count - expected).powi(2) / expected).sum();
    // Wilson and Hilferty's quantile, four standard deviations out.
    let freedom = (cells.len() - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    chi_squared < freedom * (1.0 - variance + 4.0 * variance.sqrt()).powi(3)
}

/// With constant logits, every word of every sentence is a draw from one distribution.
fn check_frequencies(temperature: f32, top_k: Option<usize>, top_p: Option<f32>) {
    // Likely words that share a lane, a warp or nothing, over a tail; 129 and 130 tie.
    let mut logits = vec![-3.0; 140];
    let likely = [
        (4, 2.0),
        (5, 1.0),
        (7, 1.5),
        (9, 3.0),
        (64, 0.5),
        (127, 2.5),
        (129, 0.25),
        (130, 0.25),
        (139, 1.25),
    ];
    likely.iter().for_each(|&(word, logit)| logits[word] = logit);
    (logits[END as usize], logits[UNKNOWN as usize]) = (-500.0, -500.0);
    let search = sample(temperature, top_k, top_p);
    let request =
        Request { search, max_words: 32, banned: &[9], unknown_budgets: &[0], log_probs: false, ..GREEDY };
    let (_, cuda) = devices();
    let sentences = Model::constant(&cuda, &logits).decode(0..64, &request);
    let expected = distribution(&logits, &[], &request);

    let mut counts = vec![0; logits.len()];
    sentences.iter().flat_map(|sentence| &sentence.words).for_each(|&word| counts[word as usize] += 1);
    assert!(fits(&counts, &expected), "{counts:?}");
    let hotter = Request { search: sample(1.4 * temperature, top_k, top_p), ..request };
    assert!(!fits(&counts, &distribution(&logits, &[], &hotter)), "the test is too weak to mean anything");

    // Noise shared between steps or between sentences would make neighbours agree too often.
    let agreement: f64 = expected.iter().map(|p| p * p).sum();
    let mut steps = [0; 2];
    let mut neighbours = [0; 2];
    for pair in sentences.chunks(2) {
        pair[0].words.chunks(2).for_each(|words| steps[usize::from(words[0] == words[1])] += 1);
        pair[0].words.iter().zip(&pair[1].words).for_each(|(a, b)| neighbours[usize::from(a == b)] += 1);
    }
    assert!(fits(&steps, &[1.0 - agreement, agreement]), "{steps:?}");
    assert!(fits(&neighbours, &[1.0 - agreement, agreement]), "{neighbours:?}");
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn temperature_sampling_follows_the_softmax() {
    check_frequencies(0.7, None, None);
    check_frequencies(1.3, None, None);
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn top_k_sampling_follows_the_cut_softmax() {
    check_frequencies(0.8, Some(7), None);
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn top_p_sampling_follows_the_cut_softmax() {
    check_frequencies(1.0, None, Some(0.8));
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn top_p_takes_its_share_of_what_top_k_left() {
    check_frequencies(1.5, Some(6), Some(0.85));
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn sampled_words_are_allowed_and_have_the_log_probabilities_of_the_cpu() {
    let (cpu, cuda) = devices();
    let searches = [
        sample(1.0, None, None),
        sample(1e-40, None, Some(0.5)),
        sample(3e38, Some(3), None),
        sample(2.0, Some(130), Some(0.3)),
    ];
    for (shape, search) in
        [TIED, STACKED].into_iter().flat_map(|shape| searches.map(|search| (shape, search)))
    {
        let request = Request { search, banned: &[2, 64, 128], no_repeat_ngram: Some(1), ..GREEDY };
        let reference = Model::new(&cpu, shape);
        for (index, sentence) in Model::new(&cuda, shape).decode(0..6, &request).iter().enumerate() {
            let rules = Request { unknown_budgets: &[unknown_budget(index)], ..request };
            let log_probs = reference.log_probs(index, &sentence.words);
            let mut expected = Vec::new();
            for (step, &word) in sentence.words.iter().chain(sentence.finished.then_some(&END)).enumerate() {
                let chances = distribution(&log_probs[step], &sentence.words[..step], &rules);
                assert!(
                    chances[word as usize] > 0.0,
                    "{search:?} chose {word} at step {step} of {sentence:?}"
                );
                expected.push(log_probs[step][word as usize]);
            }
            assert_close(&sentence.log_probs, &expected, 1e-4);
        }
    }
}
