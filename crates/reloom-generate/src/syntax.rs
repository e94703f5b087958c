//! The syntax tree of a generated program.
//!
//! A node is a template over its children, with the simpler templates that may stand in for it. The generator offers
//! only those that keep the program well defined, so a reducer needs to know nothing about C++.

/// In a template, this and a digit stand for a child.
const HOLE: char = '$';
/// In a template, this stands for what tells the program's global names from those of the others in its file.
const TAG: char = '@';

#[derive(Clone, Debug)]
pub enum Node {
    Text(Text),
    /// Statements or declarations, one to a line. A declaration is left out if nothing after it has its name.
    Lines(Vec<Node>),
}

#[derive(Clone, Debug)]
pub struct Text {
    template: String,
    children: Vec<Node>,
    simpler: Vec<String>,
    declares: Option<String>,
}

/// Replaces the template of the node at `path`. The tree keeps its shape, so edits do not disturb each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    path: Vec<usize>,
    template: String,
}

impl Text {
    pub fn new(template: impl Into<String>, children: impl IntoIterator<Item = Node>) -> Self {
        Self { template: template.into(), children: Vec::from_iter(children), simpler: Vec::new(), declares: None }
    }

    pub fn or(mut self, simpler: impl Into<String>) -> Self {
        self.simpler.push(simpler.into());
        self
    }

    /// As a statement that may be deleted.
    pub fn statement(self) -> Node {
        Node::Text(self.or(""))
    }

    pub fn declaring(self, name: &str) -> Node {
        Node::Text(Self { declares: Some(name.into()), ..self })
    }

    fn shows(&self, child: usize) -> bool {
        self.template.contains(&format!("{HOLE}{child}"))
    }

    fn spell(&self, template: &str) -> String {
        let mut pieces = template.split(HOLE);
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (digit, rest) in pieces.map(|piece| piece.split_at(1)) {
            text += &self.children[digit.parse::<usize>().expect("a hole has a digit")].spell();
            text += rest;
        }
        text
    }
}

impl From<Text> for Node {
    fn from(text: Text) -> Self {
        Node::Text(text)
    }
}

impl Node {
    pub fn leaf(text: impl Into<String>) -> Self {
        Text::new(text, []).into()
    }

    /// The indented source, with `tag` in its global names.
    pub fn source(&self, tag: &str) -> String {
        let (mut source, mut depth) = (String::new(), 0);
        for line in self.spell().replace(TAG, tag).lines().filter(|line| !line.is_empty()) {
            source += &"  ".repeat(depth - usize::from(line.starts_with('}')));
            source += line;
            source.push('\n');
            depth = depth + line.matches('{').count() - line.matches('}').count();
        }
        source
    }

    fn spell(&self) -> String {
        match self {
            Node::Text(text) => text.spell(&text.template),
            Node::Lines(lines) => lines.iter().rev().fold(String::new(), |later, line| match line {
                Node::Text(Text { declares: Some(name), .. }) if !later.contains(name) => later,
                _ => format!("{}\n{later}", line.spell()),
            }),
        }
    }

    /// Every edit that shortens the source, the best first.
    pub fn edits(&self) -> Vec<Edit> {
        let mut edits = Vec::new();
        self.collect_edits(&mut Vec::new(), &mut edits);
        let length = self.source("").len();
        let mut measured: Vec<(usize, Edit)> =
            edits.into_iter().map(|edit| (self.edited([&edit]).source("").len(), edit)).collect();
        measured.retain(|(edited, _)| *edited < length);
        measured.sort_by_key(|(edited, _)| *edited);
        measured.into_iter().map(|(_, edit)| edit).collect()
    }

    fn collect_edits(&self, path: &mut Vec<usize>, edits: &mut Vec<Edit>) {
        let shown: Vec<(usize, &Node)> = match self {
            Node::Lines(lines) => lines.iter().enumerate().collect(),
            Node::Text(text) => {
                edits.extend(text.simpler.iter().map(|it| Edit { path: path.clone(), template: it.clone() }));
                text.children.iter().enumerate().filter(|(index, _)| text.shows(*index)).collect()
            }
        };
        for (index, child) in shown {
            path.push(index);
            child.collect_edits(path, edits);
            path.pop();
        }
    }

    /// Of two edits to one node, the first counts.
    pub fn edited<'a>(&self, edits: impl IntoIterator<Item = &'a Edit, IntoIter: DoubleEndedIterator>) -> Self {
        let mut root = self.clone();
        for Edit { path, template } in edits.into_iter().rev() {
            let node = path.iter().fold(&mut root, |node, &index| match node {
                Node::Text(Text { children, .. }) | Node::Lines(children) => &mut children[index],
            });
            if let Node::Text(text) = node {
                text.template.clone_from(template);
            }
        }
        root
    }
}
