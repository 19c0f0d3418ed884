//! Drawing a derivation: the source tree above, the target tree upside down below, and the words between.

use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Derivation, Part, Step};

/// The width of a character of the monospaced font. All lengths are in pixels.
const CHARACTER: f32 = 8.5;
const LINE: f32 = 16.0;
const PADDING: f32 = 12.0;
/// The height of a level of a tree, and of the part of it in which branches fan out.
const LEVEL: f32 = 58.0;
const FAN: f32 = 16.0;
/// Half the distance between the two rows of words.
const AISLE: f32 = 50.0;
/// A rule's two nodes, its words and its link share a colour.
const COLOURS: [&str; 6] = ["#0b5fa5", "#c2410c", "#15803d", "#9d2a8f", "#8a6d00", "#0e7490"];

/// What hangs from a node.
enum Child<'a> {
    Word(&'a str),
    Marker(&'static str),
    Step(usize),
}

#[derive(Default)]
struct Node<'a> {
    label: &'a str,
    /// The label of the gap that the node fills, if it is another.
    gap_label: Option<&'a str>,
    /// Each with the middle of its column, or of its node.
    children: Vec<(Child<'a>, f32)>,
    /// Levels above the words.
    height: usize,
    width: f32,
    left: f32,
    /// From `left`, as the children's places are.
    middle: f32,
}

/// One side of a derivation, with a node for each step.
struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    /// The way in which the root lies from the words: -1 for up.
    outward: f32,
}

fn text_width(text: &str) -> f32 {
    text.width() as f32 * CHARACTER + PADDING
}

impl<'a> Tree<'a> {
    /// Children come after their parents, so one pass backwards sizes the nodes and one forwards places them.
    fn new(steps: &'a [Step], outward: f32, side: impl Fn(&'a Step) -> (&'a str, &'a [Part])) -> Self {
        let mut nodes: Vec<Node> = steps.iter().map(|_| Node::default()).collect();
        for (index, step) in steps.iter().enumerate().rev() {
            let (label, parts) = side(step);
            let mut node = Node { label, height: 1, ..Node::default() };
            for part in parts {
                let child = match part {
                    Part::Gap { label, step } if (index + 1..steps.len()).contains(step) => {
                        let filler = &mut nodes[*step];
                        filler.gap_label = Some(&**label).filter(|&label| label != filler.label);
                        filler.widen(filler.gap_label.map_or(0.0, text_width));
                        node.height = node.height.max(filler.height + 1);
                        Child::Step(*step)
                    }
                    Part::Word(text) | Part::Gap { label: text, .. } => Child::Word(text),
                    Part::Begin => Child::Marker("<s>"),
                    Part::End => Child::Marker("</s>"),
                };
                let (width, middle) = match child {
                    Child::Word(text) | Child::Marker(text) => (text_width(text), text_width(text) / 2.0),
                    Child::Step(step) => (nodes[step].width, nodes[step].middle),
                };
                node.children.push((child, node.width + middle));
                node.width += width;
            }
            let ends = node.children.first().zip(node.children.last());
            node.middle = ends.map_or(0.0, |(first, last)| first.1.midpoint(last.1));
            node.widen(text_width(label));
            nodes[index] = node;
        }
        if let Some(root) = nodes.first_mut() {
            root.left = -root.width / 2.0;
        }
        for index in 0..nodes.len() {
            let (earlier, later) = nodes.split_at_mut(index + 1);
            for (child, middle) in &earlier[index].children {
                if let Child::Step(step) = child {
                    let filler = &mut later[step - index - 1];
                    filler.left = earlier[index].left + middle - filler.middle;
                }
            }
        }
        Self { nodes, outward }
    }

    fn y(&self, height: usize) -> f32 {
        self.outward * (AISLE + height as f32 * LEVEL)
    }

    /// The centre of a step's label.
    fn place(&self, step: usize) -> (f32, f32) {
        let node = &self.nodes[step];
        (node.left + node.middle, self.y(node.height))
    }

    fn draw(&self, step: usize, out: &mut String) -> fmt::Result {
        let (node, (x, y), outward) = (&self.nodes[step], self.place(step), self.outward);
        let clearance = 0.625 * LINE;
        for (child, middle) in &node.children {
            let (child_x, word_y) = (node.left + middle, self.y(0));
            let child_y = match *child {
                Child::Word(word) => text(out, (child_x, word_y), word, "").map(|()| word_y)?,
                Child::Marker(marker) => text(out, (child_x, word_y), marker, ASIDE).map(|()| word_y)?,
                Child::Step(step) => {
                    self.place(step).1 + self.nodes[step].gap_label.map_or(0.0, |_| outward * LINE)
                }
            };
            // After the fan a branch keeps to its own column, so it crosses nothing.
            let (from, to) = (y - outward * clearance, child_y + outward * clearance);
            let bend = from - outward * FAN;
            writeln!(out, r##"<path d="M{x} {from}L{child_x} {bend}V{to}" fill="none" stroke="#444"/>"##)?;
        }
        if let Some(label) = node.gap_label {
            text(out, (x, y + outward * LINE), label, ASIDE)?;
        }
        text(out, (x, y), node.label, r#" font-weight="bold""#)
    }
}

impl Node<'_> {
    /// Makes room for a label of this width around the middle.
    fn widen(&mut self, label_width: f32) {
        let shift = (label_width / 2.0 - self.middle).max(0.0);
        self.children.iter_mut().for_each(|(_, middle)| *middle += shift);
        self.middle += shift;
        self.width = (self.width + shift).max(self.middle + label_width / 2.0);
    }
}

const ASIDE: &str = r##" font-style="italic" fill="#666""##;

/// Centred text, on a patch that hides the links behind it.
fn text(out: &mut String, (x, y): (f32, f32), text: &str, style: &str) -> fmt::Result {
    let width = text_width(text) - PADDING;
    let (left, top, baseline) = (x - width / 2.0, y - LINE / 2.0, y + LINE / 4.0);
    let is_legal = |c: char| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}');
    let legal = text.replace(|c| !is_legal(c), "\u{fffd}");
    write!(out, r#"<rect x="{left}" y="{top}" width="{width}" height="{LINE}" fill="white"/>"#)?;
    writeln!(out, r#"<text x="{x}" y="{baseline}"{style}>{}</text>"#, quick_xml::escape::escape(&legal))
}

impl Derivation {
    /// A standalone picture of both trees, with a dashed link between the two nodes of each rule.
    /// Where a gap asks for another label than the rule that fills it has, that label is in italics.
    pub fn svg(&self) -> String {
        let mut out = String::new();
        self.draw(&mut out).expect("a string takes any text");
        out
    }

    fn draw(&self, out: &mut String) -> fmt::Result {
        let source = Tree::new(&self.steps, -1.0, |step| (&step.source_label, &step.source));
        let target = Tree::new(&self.steps, 1.0, |step| (&step.target_label, &step.target));
        let [(source_width, top), (target_width, bottom)] = [&source, &target].map(|tree| {
            let (width, height) = tree.nodes.first().map_or((0.0, 0), |root| (root.width, root.height));
            (width + 2.0 * PADDING, tree.y(height) + tree.outward * 2.0 * PADDING)
        });
        let (width, height) = (source_width.max(target_width), bottom - top);
        let (left, size) = (-width / 2.0, format!(r#"width="{width}" height="{height}""#));
        write!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{left} {top} {width} {height}""#
        )?;
        writeln!(out, r#" font-family="monospace" font-size="14" text-anchor="middle">"#)?;
        writeln!(out, r#"<rect x="{left}" y="{top}" {size} fill="white"/>"#)?;
        let steps = || (0..self.steps.len()).zip(COLOURS.iter().cycle());
        writeln!(out, r#"<g fill="none" stroke-dasharray="4 3" stroke-opacity="0.55">"#)?;
        for (step, colour) in steps() {
            let ((x1, y1), (x2, y2)) = (source.place(step), target.place(step));
            // The bow keeps a link off the branches under its nodes.
            let bow = (y2 - y1).sqrt() * 2.0;
            let (c1, c2) = (x1 + bow, x2 + bow);
            writeln!(out, r#"<path d="M{x1} {y1}C{c1} 0 {c2} 0 {x2} {y2}" stroke="{colour}"/>"#)?;
        }
        for (step, colour) in steps() {
            writeln!(out, "</g>\n<g fill=\"{colour}\">")?;
            source.draw(step, out)?;
            target.draw(step, out)?;
        }
        writeln!(out, "</g>\n</svg>")
    }
}

#[cfg(test)]
mod tests {
    use quick_xml::events::Event;

    use super::*;

    fn step(label: &str, source: Vec<Part>, target: Vec<Part>) -> Step {
        let (source_label, target_label) = (label.into(), "X".into());
        Step { start: 0, end: 0, table: None, scores: vec![], source_label, target_label, source, target }
    }

    fn gap(label: &str, step: usize) -> Part {
        Part::Gap { label: label.into(), step }
    }

    fn word(word: &str) -> Part {
        Part::Word(word.into())
    }

    /// The rows of text from the top down, as an XML reader finds them.
    fn rows(steps: Vec<Step>) -> Vec<String> {
        let svg = Derivation { steps }.svg();
        let (mut reader, mut texts) = (quick_xml::Reader::from_str(&svg), Vec::new());
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) if tag.name().into_inner() == "text" => {
                    let number =
                        |key| tag.try_get_attribute(key).unwrap().unwrap().value.parse::<f32>().unwrap();
                    let text = reader.read_text(tag.name()).unwrap();
                    let text = quick_xml::escape::unescape(&text).unwrap().into_owned();
                    texts.push((number("y") as i32, number("x") as i32, text));
                }
                Event::Eof => break,
                _ => {}
            }
        }
        texts.sort();
        let words = |row: &[(_, _, String)]| row.iter().map(|text| &*text.2).collect::<Vec<_>>().join(" ");
        texts.chunk_by(|a, b| a.0 == b.0).map(words).collect()
    }

    #[test]
    fn shows_each_side_in_its_own_order() {
        let steps = vec![
            step(
                "S",
                vec![Part::Begin, gap("NP", 1), gap("V", 2)],
                vec![gap("X", 2), gap("X", 1), Part::End],
            ),
            step("PRO", vec![word("</text>&amp;")], vec![word("\u{1}\u{ffff}")]),
            step("V", vec![word("vu")], vec![word("see")]),
        ];
        let expected = ["S", "NP", "PRO V", "<s> </text>&amp; vu", "see \u{fffd}\u{fffd} </s>", "X X", "X"];
        assert_eq!(rows(steps), expected);
        assert!(rows(vec![]).is_empty());
    }

    #[test]
    fn draws_a_deep_chain() {
        let link = |next| step("X", vec![gap("X", next), word("a")], vec![gap("X", next)]);
        // The last gap has no step, so it is a leaf.
        assert_eq!(rows((1..=5000).map(link).collect()).len(), 2 * 5001);
    }
}
