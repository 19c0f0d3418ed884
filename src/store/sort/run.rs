//! Sorted runs of coded records, and their merging. A record is stored as what it adds to the one before.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::code::{self, PADDING};
use crate::error::Result;
use crate::store::scratch::{BLOCK_BYTES, Block, Scratch};

pub type Run = Vec<Block>;

pub struct RunWriter<'a> {
    scratch: &'a Scratch,
    run: Run,
    block: Vec<u8>,
    previous: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, run: Run::new(), block: Vec::new(), previous: Vec::new() }
    }

    pub fn add(&mut self, record: &[u8]) -> Result<()> {
        let shared = shared_bytes(record, &self.previous);
        let rest = &record[shared..];
        if self.block.len() + 2 * code::MAX_BYTES + rest.len() > BLOCK_BYTES {
            self.close_block()?;
        }
        code::append(shared as u32, &mut self.block);
        code::append(rest.len() as u32, &mut self.block);
        self.block.extend_from_slice(rest);
        record.clone_into(&mut self.previous);
        Ok(())
    }

    fn close_block(&mut self) -> Result<()> {
        self.run.push(self.scratch.keep(&self.block)?);
        self.block.clear();
        Ok(())
    }

    /// Call it after at least one record.
    pub fn finish(mut self) -> Result<Run> {
        self.close_block()?;
        Ok(self.run)
    }
}

/// How many first bytes agree. It compares eight at a time, so it may miss the last few.
fn shared_bytes(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        shared += difference.trailing_zeros() as usize / 8;
        if difference != 0 {
            break;
        }
    }
    shared
}

struct RunReader {
    blocks: std::vec::IntoIter<Block>,
    /// Padded.
    block: Vec<u8>,
    place: usize,
}

impl RunReader {
    fn new(run: Run) -> Self {
        let mut block = Vec::with_capacity(BLOCK_BYTES + PADDING);
        block.resize(PADDING, 0);
        Self { blocks: run.into_iter(), block, place: 0 }
    }

    /// Moves `head` to the run's next record, if it has one.
    fn advance(&mut self, head: &mut Head, scratch: &Scratch) -> Result<bool> {
        if self.place + PADDING == self.block.len() {
            let Some(block) = self.blocks.next() else { return Ok(false) };
            scratch.take(block, &mut self.block)?;
            self.block.extend([0; PADDING]);
            self.place = 0;
        }
        let [shared, rest] = [(); 2].map(|()| code::decode(&self.block, &mut self.place) as usize);
        head.record.truncate(shared);
        head.record.extend_from_slice(&self.block[self.place..][..rest]);
        head.record.extend_from_slice(&[0; PADDING]);
        head.prefix = code::prefix(&head.record);
        self.place += rest;
        Ok(true)
    }
}

/// The least record that is left in a run.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Head {
    /// Settles most comparisons.
    prefix: u128,
    /// Padded.
    record: Vec<u8>,
    run: usize,
}

pub struct Merge<'a> {
    scratch: &'a Scratch,
    readers: Vec<RunReader>,
    heads: BinaryHeap<Reverse<Head>>,
}

impl<'a> Merge<'a> {
    pub fn new(scratch: &'a Scratch, runs: impl IntoIterator<Item = Run>) -> Result<Self> {
        let mut readers: Vec<_> = runs.into_iter().map(RunReader::new).collect();
        let mut heads = BinaryHeap::new();
        for (run, reader) in readers.iter_mut().enumerate() {
            let mut head = Head { prefix: 0, record: Vec::new(), run };
            if reader.advance(&mut head, scratch)? {
                heads.push(Reverse(head));
            }
        }
        Ok(Self { scratch, readers, heads })
    }

    /// Calls `visit` with each record, padded, in order.
    pub fn for_each(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        while let Some(mut least) = self.heads.peek_mut() {
            visit(&least.0.record)?;
            if !self.readers[least.0.run].advance(&mut least.0, self.scratch)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}
