//! Room for intermediate data: memory up to a cap, and past it a file with no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use crate::error::{Error, Result};

/// The most that one block holds.
pub const BLOCK_BYTES: usize = 1 << 15;
/// Larger batches sort no faster.
const MAX_SHARE: usize = 64 << 20;

/// Bytes that were put aside.
pub enum Block {
    Memory(Vec<u8>),
    Disk { slot: u32, len: u32 },
}

/// Blocks that any thread may put aside and take back. The room of one that is taken serves the next.
pub struct Scratch {
    folder: PathBuf,
    share: usize,
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    /// How many more blocks may be allocated.
    unallocated: usize,
    /// Kept here because an allocator may not hand one thread's memory to another.
    free_buffers: Vec<Vec<u8>>,
    file: Option<File>,
    slots: u32,
    free_slots: Vec<u32>,
}

impl Scratch {
    /// `memory` covers the blocks, and one batch and one merge of a [`Sorter`](super::Sorter) in each thread.
    pub fn new(folder: &Path, memory: usize, threads: usize) -> Self {
        let share = (memory / 4 / threads).min(MAX_SHARE);
        let unallocated = (memory - 2 * threads * share) / BLOCK_BYTES;
        Self {
            folder: folder.to_owned(),
            share,
            shelves: Shelves { unallocated, ..Shelves::default() }.into(),
        }
    }

    /// The bytes that a batch or a merge may take.
    pub(super) fn share(&self) -> usize {
        self.share
    }

    /// The most that has been on disk at once.
    pub fn peak_disk_bytes(&self) -> u64 {
        u64::from(self.shelves().slots) * BLOCK_BYTES as u64
    }

    /// Puts at most [`BLOCK_BYTES`] aside.
    pub fn keep(&self, bytes: &[u8]) -> Result<Block> {
        assert!(bytes.len() <= BLOCK_BYTES);
        let mut shelves = self.shelves();
        let Some(mut buffer) = shelves.buffer() else {
            return shelves.write(&self.folder, bytes).map_err(Error::io(&self.folder));
        };
        drop(shelves);
        buffer.extend_from_slice(bytes);
        Ok(Block::Memory(buffer))
    }

    /// Replaces `bytes` by the block's.
    pub fn take(&self, block: Block, bytes: &mut Vec<u8>) -> Result<()> {
        match block {
            Block::Memory(mut buffer) => {
                bytes.clear();
                bytes.append(&mut buffer);
                self.shelves().free_buffers.push(buffer);
                Ok(())
            }
            Block::Disk { slot, len } => {
                bytes.resize(len as usize, 0);
                let mut shelves = self.shelves();
                shelves.free_slots.push(slot);
                let read = shelves.seek(&self.folder, slot).and_then(|file| file.read_exact(bytes));
                read.map_err(Error::io(&self.folder))
            }
        }
    }

    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.shelves.lock().expect("nothing panics under this lock")
    }
}

impl Shelves {
    fn buffer(&mut self) -> Option<Vec<u8>> {
        self.free_buffers.pop().or_else(|| {
            self.unallocated = self.unallocated.checked_sub(1)?;
            Some(Vec::with_capacity(BLOCK_BYTES))
        })
    }

    fn write(&mut self, folder: &Path, bytes: &[u8]) -> io::Result<Block> {
        let slot = self.free_slots.pop().unwrap_or(self.slots);
        self.slots = self.slots.max(slot + 1);
        self.seek(folder, slot)?.write_all(bytes)?;
        Ok(Block::Disk { slot, len: bytes.len() as u32 })
    }

    fn seek(&mut self, folder: &Path, slot: u32) -> io::Result<&mut File> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(folder), Ok)?;
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(u64::from(slot) * BLOCK_BYTES as u64))?;
        Ok(file)
    }
}
