//! Sums of fractional counts that do not depend on the order of adding.

/// A count in fixed point.
pub type Count = u64;
const ONE: Count = 1 << 34;

pub fn one_over(divisor: u32) -> Count {
    ONE / Count::from(divisor)
}

pub fn as_float(count: Count) -> f64 {
    count as f64 / ONE as f64
}

/// Counts by key. Nearly all tallies have a handful of keys, so a list beats a hash table.
#[derive(Default)]
pub struct Tally<K> {
    entries: Vec<(K, Count)>,
    /// How many entries the last merge left.
    merged: usize,
}

impl<K: Copy + Ord> Tally<K> {
    pub fn add(&mut self, key: K, count: Count) {
        self.entries.push((key, count));
        if self.entries.len() > 2 * self.merged + 1024 {
            self.totals();
        }
    }

    /// One entry a key, in order.
    pub fn totals(&mut self) -> &[(K, Count)] {
        self.entries.sort_unstable_by_key(|entry| entry.0);
        self.entries.dedup_by(|later, first| {
            let same = later.0 == first.0;
            first.1 += if same { later.1 } else { 0 };
            same
        });
        self.merged = self.entries.len();
        &self.entries
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.merged = 0;
    }
}
