//! A hypergraph in flat arrays, which a device could read as they are.

use std::ops::Range;

/// Nodes come after the tails of their edges, and the last node is the root. An edge's score is its weight plus
/// the scores of its tails; higher is better.
pub struct Forest {
    /// Node `n` owns the edges `first_edges[n]..first_edges[n + 1]`.
    first_edges: Vec<u32>,
    /// Edge `e` owns `tails[first_tails[e]..first_tails[e + 1]]`.
    first_tails: Vec<u32>,
    tails: Vec<u32>,
    /// One for each edge.
    pub weights: Vec<f32>,
}

impl Default for Forest {
    fn default() -> Self {
        Self { first_edges: vec![0], first_tails: vec![0], tails: Vec::new(), weights: Vec::new() }
    }
}

impl Forest {
    pub fn clear(&mut self) {
        self.first_edges.truncate(1);
        self.first_tails.truncate(1);
        self.tails.clear();
        self.weights.clear();
    }

    /// Adds an edge to the node that the next [`Forest::close_node`] makes.
    pub fn add_edge(&mut self, weight: f32, tails: impl IntoIterator<Item = u32>) {
        self.tails.extend(tails);
        self.first_tails.push(self.tails.len() as u32);
        self.weights.push(weight);
    }

    pub fn close_node(&mut self) {
        self.first_edges.push(self.weights.len() as u32);
    }

    pub fn nodes(&self) -> usize {
        self.first_edges.len() - 1
    }

    pub fn edges(&self, node: usize) -> Range<usize> {
        self.first_edges[node] as usize..self.first_edges[node + 1] as usize
    }

    /// The node that owns an edge.
    pub fn head(&self, edge: usize) -> usize {
        self.first_edges.partition_point(|&first| first as usize <= edge) - 1
    }

    pub fn tails(&self, edge: usize) -> &[u32] {
        &self.tails[self.first_tails[edge] as usize..self.first_tails[edge + 1] as usize]
    }

    /// The edge's score, given a score for each node.
    pub fn score(&self, edge: usize, nodes: &[f32]) -> f32 {
        self.tails(edge).iter().fold(self.weights[edge], |sum, &tail| sum + nodes[tail as usize])
    }

    /// For each node, the score of its best derivation.
    pub fn inside(&self, inside: &mut Vec<f32>) {
        inside.clear();
        for node in 0..self.nodes() {
            let scores = self.edges(node).map(|edge| self.score(edge, inside));
            inside.push(scores.fold(f32::NEG_INFINITY, f32::max));
        }
    }

    /// Outside scores, as each node's slack: how far the best derivation through it is behind the best of all.
    /// Past `limit` a slack is infinite, which spares most of the work.
    pub fn slack(&self, inside: &[f32], limit: f32, slack: &mut Vec<f32>) {
        slack.clear();
        slack.resize(self.nodes() - 1, f32::INFINITY);
        slack.push(0.0);
        for node in (0..self.nodes()).rev() {
            if slack[node].is_infinite() {
                continue;
            }
            for edge in self.edges(node) {
                let through = self.edge_slack(node, edge, inside, slack);
                if through <= limit {
                    for &tail in self.tails(edge) {
                        slack[tail as usize] = slack[tail as usize].min(through);
                    }
                }
            }
        }
    }

    /// The slack of one of a node's edges. That of its best edge is exactly the node's own.
    pub fn edge_slack(&self, node: usize, edge: usize, inside: &[f32], slack: &[f32]) -> f32 {
        slack[node] + (inside[node] - self.score(edge, inside))
    }
}
