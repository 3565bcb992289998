//! Finds cycles among the children of each module. A child stands for all the modules below it too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::modules::{Import, Path};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Cycles among the children of one module.
    Siblings,
    /// Cycles through the parent's own code.
    Parents,
}

/// The edges among one module and its children, each with the imports that cause it.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], Vec<&'a Import>>>;

/// A description of the shortest cycle through each module that is part of one.
pub(crate) fn cycles(imports: &BTreeSet<Import>, scope: Scope) -> Vec<String> {
    let mut graphs: BTreeMap<&[String], Graph<'_>> = BTreeMap::new();
    for import @ Import { from, to, .. } in imports {
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let [source, target] = [from, to].map(|module| &module[..module.len().min(depth + 1)]);
        if scope == Scope::Parents || (source.len() > depth && target.len() > depth) {
            graphs
                .entry(&from[..depth])
                .or_default()
                .entry(source)
                .or_default()
                .entry(target)
                .or_default()
                .push(import);
        }
    }
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    for (parent, graph) in &graphs {
        for cycle in graph.keys().filter_map(|start| shortest_cycle(graph, start)) {
            if (scope == Scope::Siblings || cycle.contains(parent)) && seen.insert(BTreeSet::from_iter(cycle.clone())) {
                found.push(describe(graph, &cycle));
            }
        }
    }
    found
}

/// The modules along the cycle, with `start` at both ends.
fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a [String]) -> Option<Vec<&'a [String]>> {
    let (mut paths, mut visited) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(path) = paths.pop_front() {
        for &next in graph.get(path.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [path.as_slice(), &[next]].concat();
            if next == start {
                return Some(longer);
            }
            paths.extend(visited.insert(next).then_some(longer));
        }
    }
    None
}

fn describe(graph: &Graph<'_>, cycle: &[&[String]]) -> String {
    let mut text = cycle.iter().map(|module| name(module)).collect::<Vec<_>>().join(" -> ");
    for edge in cycle.windows(2) {
        for Import { from, to, item } in graph[edge[0]][edge[1]].iter().take(5) {
            let path: Path = to.iter().chain(item).cloned().collect();
            text += &format!("\n    {} uses {}", name(from), name(&path));
        }
    }
    text
}

fn name(path: &[String]) -> String {
    if path.is_empty() { "crate".into() } else { path.join("::") }
}
