//! Paired bootstrap resampling (Koehn, 2004) of the difference in BLEU between two systems.

use super::{BleuCounts, Smoothing};
use crate::backend::noise::{NoiseKey, Stream};
use crate::error::{Error, Result, require};

/// Two systems, each scored by the mean BLEU of its runs.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The system's score.
    pub system: f64,
    /// The baseline's score.
    pub baseline: f64,
    /// The system's less the baseline's.
    pub difference: f64,
    /// Where the middle 95% of resampled differences lie.
    pub interval: [f64; 2],
    /// The chance of a difference this large, in either direction, if the systems were equally good.
    pub p: f64,
}

/// Each run has the counts of the same sentences, and every run is scored on the same resamples of them.
pub fn paired_bootstrap(
    system: &[Vec<BleuCounts>],
    baseline: &[Vec<BleuCounts>],
    smoothing: Smoothing,
    resamples: usize,
    seed: u64,
) -> Result<Comparison> {
    require!(!system.is_empty() && !baseline.is_empty(), "a comparison needs a run on each side");
    require!(resamples > 0, "a comparison needs at least one resample");
    let sentences = system[0].len();
    if system.iter().chain(baseline).any(|run| run.len() != sentences) {
        return Err(Error::Input("the runs differ in their numbers of sentences".into()));
    }
    let means = |sample: &[usize]| {
        let bleu = |run: &Vec<_>| sample.iter().map(|&line| run[line]).sum::<BleuCounts>().bleu(smoothing);
        [system, baseline].map(|runs| runs.iter().map(bleu).sum::<f64>() / runs.len() as f64)
    };
    let mut sample: Vec<usize> = (0..sentences).collect();
    let [system, baseline] = means(&sample);
    let difference = system - baseline;
    let resample = |number| {
        let mut draws = NoiseKey::new(seed, Stream::Resampling, number, 0).draws();
        sample.fill_with(|| draws.below(sentences));
        let [system, baseline] = means(&sample);
        system - baseline
    };
    let mut differences: Vec<f64> = (0..resamples as u64).map(resample).collect();
    differences.sort_unstable_by(f64::total_cmp);
    // Less the observed difference, the resampled ones are what chance alone would give.
    let as_large = differences.iter().filter(|&other| (other - difference).abs() >= difference.abs()).count();
    let tail = resamples / 40;
    Ok(Comparison {
        system,
        baseline,
        difference,
        interval: [differences[tail], differences[resamples - 1 - tail]],
        p: (as_large + 1) as f64 / (resamples + 1) as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With equal precisions and lengths, BLEU is the share of right sentences, whose spread is binomial.
    fn run(is_right: impl Fn(usize) -> bool) -> Vec<BleuCounts> {
        let counts = |line| BleuCounts {
            matches: [u32::from(is_right(line)); 4],
            totals: [1; 4],
            length: 1,
            reference_length: 1,
        };
        (0..1000).map(counts).collect()
    }

    #[test]
    fn agrees_with_the_normal_approximation() {
        // The system wins 110 lines and loses 90: 2 points, with a standard error of 1.413.
        let (system, baseline) = (run(|line| line < 510), run(|line| (110..600).contains(&line)));
        let found = paired_bootstrap(&[system], &[baseline], Smoothing::None, 4000, 1).unwrap();
        assert!((found.difference - 2.0).abs() < 1e-9);
        assert!(
            (found.interval[0] + 0.77).abs() < 0.2 && (found.interval[1] - 4.77).abs() < 0.2,
            "{found:?}"
        );
        assert!((found.p - 0.157).abs() < 0.025, "{found:?}");
    }

    #[test]
    fn runs_are_averaged_over_the_same_resamples() {
        let (low, high) = (run(|line| line < 200), run(|line| line < 400));
        let (system, baseline) = ([low.clone(), high.clone()], [high, low]);
        let found = paired_bootstrap(&system, &baseline, Smoothing::None, 50, 1).unwrap();
        assert!((found.system - 30.0).abs() < 1e-9);
        assert_eq!((found.interval, found.p), ([0.0; 2], 1.0));
    }
}
