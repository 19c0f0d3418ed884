//! The best derivations of a forest, one after another (Huang and Chiang, 2005, algorithm 3).

use std::collections::BinaryHeap;
use std::hash::Hash;

use hashbrown::{HashMap, HashSet};

use super::{Forest, Queued};

/// A derivation of a node: an edge, and which derivation of each tail it takes.
#[derive(Clone, Copy)]
pub struct Choice {
    pub edge: usize,
    /// Where the tails' ranks start.
    ranks: usize,
}

struct Found<K> {
    choice: Choice,
    score: f32,
    key: Option<K>,
}

struct Node<K> {
    found: Vec<Found<K>>,
    queue: BinaryHeap<Queued>,
    /// The last to leave the queue. Its successors wait until another is asked for.
    last: Option<Choice>,
    keys: HashSet<K>,
}

/// `key` makes a derivation's key from its edge and its tails' keys. Of a node's derivations with one key only the
/// best is kept, so a key of `None` keeps them all.
pub struct KBest<'a, K, F> {
    forest: &'a Forest,
    inside: &'a [f32],
    key: F,
    nodes: HashMap<u32, Node<K>>,
    choices: Vec<Choice>,
    ranks: Vec<u32>,
}

impl<'a, K: Copy + Eq + Hash, F: FnMut(usize, &[K]) -> Option<K>> KBest<'a, K, F> {
    pub fn new(forest: &'a Forest, inside: &'a [f32], key: F) -> Self {
        Self { forest, inside, key, nodes: HashMap::new(), choices: Vec::new(), ranks: Vec::new() }
    }

    /// The node's derivation of this rank, from 0, if it has so many.
    pub fn get(&mut self, node: u32, rank: usize) -> Option<Choice> {
        self.find(node, rank).map(|found| found.choice)
    }

    /// The derivation that `choice` takes for its tail of this number.
    pub fn tail(&mut self, choice: Choice, number: usize) -> Choice {
        let (node, rank) = (self.forest.tails(choice.edge)[number], self.ranks[choice.ranks + number]);
        self.get(node, rank as usize).expect("a queued derivation's tails exist")
    }

    fn find(&mut self, node: u32, rank: usize) -> Option<&Found<K>> {
        if self.nodes.get(&node).is_none_or(|state| state.found.len() <= rank) {
            // Tails are other nodes, so this one can be set aside while they are asked.
            let mut state = self.nodes.remove(&node).unwrap_or_else(|| self.start(node));
            while state.found.len() <= rank && self.advance(&mut state) {}
            self.nodes.insert(node, state);
        }
        self.nodes[&node].found.get(rank)
    }

    fn start(&mut self, node: u32) -> Node<K> {
        let queue = self.forest.edges(node as usize).map(|edge| {
            self.choices.push(Choice { edge, ranks: self.ranks.len() });
            self.ranks.resize(self.ranks.len() + self.forest.tails(edge).len(), 0);
            Queued::new(self.forest.score(edge, self.inside), self.choices.len() - 1)
        });
        Node { queue: queue.collect(), found: Vec::new(), last: None, keys: HashSet::new() }
    }

    /// Takes one derivation from the queue, unless it is empty.
    fn advance(&mut self, state: &mut Node<K>) -> bool {
        if let Some(last) = state.last.take() {
            self.queue_successors(last, &mut state.queue);
        }
        let Some(next) = state.queue.pop() else { return false };
        let choice = self.choices[next.index()];
        state.last = Some(choice);
        let mut keys = Vec::new();
        for (number, &tail) in self.forest.tails(choice.edge).iter().enumerate() {
            keys.extend(
                self.find(tail, self.ranks[choice.ranks + number] as usize).and_then(|found| found.key),
            );
        }
        let key = (self.key)(choice.edge, &keys);
        if key.is_none_or(|key| state.keys.insert(key)) {
            state.found.push(Found { choice, score: next.score(), key });
        }
        true
    }

    fn queue_successors(&mut self, Choice { edge, ranks }: Choice, queue: &mut BinaryHeap<Queued>) {
        let tails = self.forest.tails(edge);
        let own = ranks..ranks + tails.len();
        // Only the last rank that is not 0 and those after it rise, so each derivation follows one other.
        for moved in self.ranks[own.clone()].iter().rposition(|&rank| rank > 0).unwrap_or(0)..own.len() {
            let score =
                tails.iter().enumerate().try_fold(self.forest.weights[edge], |sum, (number, &tail)| {
                    let rank = self.ranks[ranks + number] as usize + usize::from(number == moved);
                    Some(sum + self.find(tail, rank)?.score)
                });
            if let Some(score) = score {
                let ranks = self.ranks.len();
                self.ranks.extend_from_within(own.clone());
                self.ranks[ranks + moved] += 1;
                queue.push(Queued::new(score, self.choices.len()));
                self.choices.push(Choice { edge, ranks });
            }
        }
    }
}
