//! Ragged batches: sequences laid end to end, and lists of row numbers.

use std::ops::Range;

/// The boundaries of sequences whose tokens are stored one sequence after another.
#[derive(Clone, Debug, PartialEq)]
pub struct Sequences {
    offsets: Vec<u32>,
}

impl Sequences {
    /// One more entry than there are sequences, from 0 to the number of tokens.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn tokens(&self) -> usize {
        self.offsets[self.len()] as usize
    }

    pub fn span(&self, sequence: usize) -> Range<usize> {
        self.offsets[sequence] as usize..self.offsets[sequence + 1] as usize
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.len()).map(|sequence| self.span(sequence))
    }
}

/// Lists of row numbers: a sparse matrix of counts. Multiplying by one is an embedding look-up, a
/// pooling or a broadcast, and multiplying by its transpose is the backward pass of each.
#[derive(Clone, Debug, PartialEq)]
pub struct Groups {
    bounds: Sequences,
    members: Vec<u32>,
}

impl Default for Groups {
    fn default() -> Self {
        Self { bounds: Sequences { offsets: vec![0] }, members: Vec::new() }
    }
}

impl Groups {
    /// One group of one for each member.
    pub fn singles(members: impl IntoIterator<Item = u32>) -> Self {
        let members: Vec<u32> = members.into_iter().collect();
        Self { bounds: Sequences { offsets: (0..=members.len() as u32).collect() }, members }
    }

    pub fn push(&mut self, group: impl IntoIterator<Item = u32>) {
        self.members.extend(group);
        self.bounds.offsets.push(self.members.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.bounds.len()
    }

    pub fn group(&self, index: usize) -> &[u32] {
        &self.members[self.bounds.span(index)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        self.bounds.spans().map(|span| &self.members[span])
    }

    /// Where each group lies in [`Groups::members`].
    pub fn bounds(&self) -> &Sequences {
        &self.bounds
    }

    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// For each of `rows` rows, the groups that hold it, in rising order.
    pub fn transposed(&self, rows: usize) -> Self {
        let mut offsets = vec![0u32; rows + 1];
        for &member in &self.members {
            offsets[member as usize + 1] += 1;
        }
        for row in 0..rows {
            offsets[row + 1] += offsets[row];
        }
        let mut next = offsets.clone();
        let mut members = vec![0; self.members.len()];
        for (index, group) in self.iter().enumerate() {
            for &member in group {
                members[next[member as usize] as usize] = index as u32;
                next[member as usize] += 1;
            }
        }
        Self { bounds: Sequences { offsets }, members }
    }
}

impl<G: IntoIterator<Item = u32>> FromIterator<G> for Groups {
    fn from_iter<I: IntoIterator<Item = G>>(groups: I) -> Self {
        let mut all = Self::default();
        groups.into_iter().for_each(|group| all.push(group));
        all
    }
}
