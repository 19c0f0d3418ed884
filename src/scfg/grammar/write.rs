//! Writing a grammar in one pass, children before their parents, holding only the current path.

use std::io::{self, Seek, Write};

use super::{FORMAT, Piece, Symbol};
use crate::scfg::lexicon::Lexicon;
use crate::store::TensorStream;

/// Cells are handed to the stream in blocks of this many.
const BLOCK: usize = 1 << 16;

/// The strings that a grammar's numbers stand for.
pub struct Words<'a> {
    /// Plain text, starting with the markers.
    pub source: &'a [String],
    /// In Moses's spelling.
    pub target: &'a [String],
    /// Plain text, starting with `X`.
    pub labels: &'a [String],
}

pub struct GrammarWriter<W> {
    stream: TensorStream<W>,
    /// The cells already in the stream.
    flushed: usize,
    pending: Vec<u32>,
    path: Vec<Symbol>,
    /// The finished branches of each node on the path, end to end, and where each node's start.
    branches: Vec<(Symbol, u32)>,
    starts: Vec<usize>,
    /// Where in `pending` the open group's count is.
    group: usize,
    rules: u64,
}

impl<W: Write + Seek> GrammarWriter<W> {
    pub fn new(out: W, features: usize) -> io::Result<Self> {
        let mut stream = TensorStream::new(out, FORMAT)?;
        stream.text("features", features);
        let (pending, path, branches) = Default::default();
        Ok(Self { stream, flushed: 0, pending, path, branches, starts: vec![0], group: 0, rules: 0 })
    }

    /// Adds a rule. `source` ends with its head. Rules whose sources start alike must come together.
    pub fn add(&mut self, source: &[Symbol], target: &[Piece], scores: &[f32]) -> io::Result<()> {
        if source != self.path {
            let shared = source.iter().zip(&self.path).take_while(|(new, old)| new == old).count();
            self.close(shared)?;
            self.path.extend(&source[shared..]);
            self.starts.resize(source.len(), self.branches.len());
            self.group = self.pending.len();
            self.pending.push(0);
        }
        self.rules += 1;
        self.pending[self.group] += 1;
        self.pending.push(target.len() as u32);
        self.pending.extend(bytemuck::cast_slice::<_, u32>(scores));
        self.pending.extend(bytemuck::cast_slice::<_, u32>(target));
        Ok(())
    }

    /// Finishes the open group, and the nodes above it until `depth` symbols of the path are left.
    fn close(&mut self, depth: usize) -> io::Result<()> {
        let mut finished = self.group;
        while let Some(symbol) = self.path.pop() {
            self.branches.push((symbol, (self.flushed + finished) as u32));
            if self.path.len() == depth {
                break;
            }
            finished = self.write_node();
        }
        if self.pending.len() >= BLOCK { self.flush() } else { Ok(()) }
    }

    /// Returns the node's place in `pending`.
    fn write_node(&mut self) -> usize {
        let (place, start) = (self.pending.len(), self.starts.pop().expect("each open node has a start"));
        let branches = &mut self.branches[start..];
        branches.sort_unstable();
        debug_assert!(branches.is_sorted_by(|a, b| a.0 < b.0), "rules that start alike came apart");
        self.pending.push(branches.len() as u32);
        self.pending.extend(branches.iter().map(|(symbol, _)| symbol.0));
        self.pending.extend(branches.iter().map(|(_, place)| place));
        self.branches.truncate(start);
        place
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flushed += self.pending.len();
        if u32::try_from(self.flushed).is_err() {
            return Err(io::Error::other("the grammar is past the limit of 16 GiB; keep fewer rules"));
        }
        self.stream.append("trie", &self.pending)?;
        self.pending.clear();
        Ok(())
    }

    pub fn finish(mut self, words: &Words) -> io::Result<W> {
        self.close(0)?;
        let root = self.flushed + self.write_node();
        self.flush()?;
        self.stream.text("root", root);
        self.stream.text("rules", self.rules);
        for (name, strings) in [("source", words.source), ("target", words.target), ("labels", words.labels)]
        {
            Lexicon::write(&mut self.stream, name, strings)?;
        }
        self.stream.finish()
    }
}
