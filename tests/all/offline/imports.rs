//! Imports point down the layers, no file imports itself through others, and no two types share a name.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::ROOT;

const LAYERS: [&str; 18] = [
    "cli",
    "webhook",
    "controller",
    "tls",
    "source",
    "metrics",
    "suite",
    "import",
    "report",
    "plan",
    "simulate",
    "decide",
    "schedule",
    "cluster",
    "sizing",
    "policy",
    "machine",
    "k8s",
];

type Module = Vec<String>;

/// Each module's code, less its comments and its tests.
fn sources() -> BTreeMap<Module, String> {
    let (root, mut sources) = (format!("{ROOT}/src/"), BTreeMap::new());
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().path().to_str().unwrap().to_owned();
        let Some(name) = path[root.len()..].strip_suffix(".rs") else { continue };
        if ["lib", "main"].contains(&name) || name.contains("tests") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<_> = lines.filter(|line| !line.trim().starts_with("//")).collect();
        let module = name.split('/').filter(|part| *part != "mod").map(String::from).collect();
        sources.insert(module, code.join("\n"));
    }
    sources
}

/// Every path of two or more names, with `a::{b, c}` multiplied out.
fn paths(code: &str) -> Vec<Module> {
    let mut spaced = code.replace("::", " :: ");
    for mark in ['{', '}', ','] {
        spaced = spaced.replace(mark, &format!(" {mark} "));
    }
    let is_kept = |letter: char| letter.is_alphanumeric() || "_:{},".contains(letter);
    let (mut found, mut path, mut open) = (Vec::new(), Module::new(), Vec::<Module>::new());
    let mut previous = "";
    for word in spaced.split(|letter| !is_kept(letter)).filter(|word| !word.is_empty()) {
        match word {
            "::" => {}
            "{" if previous == "::" => open.push(path.clone()),
            "}" if !open.is_empty() => path = open.pop().unwrap(),
            _ => {
                if previous != "::" {
                    path = open.last().cloned().unwrap_or_default();
                }
                path.push(word.to_owned());
                found.extend(
                    (path.len() > 1 && word != "," && word != "self").then(|| path.clone()),
                );
            }
        }
        previous = word;
    }
    // Only the whole path counts, and not the folders on the way.
    let whole =
        |index: &usize| found.get(index + 1).is_none_or(|next| !next.starts_with(&found[*index]));
    (0..found.len()).filter(whole).map(|index| found[index].clone()).collect()
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let (sources, mut imports) = (sources(), BTreeMap::new());
    for (module, code) in &sources {
        let mut used = BTreeSet::new();
        for path in paths(code) {
            let mut target = module.clone();
            for name in path {
                match name.as_str() {
                    "crate" => target.clear(),
                    "super" => target.truncate(target.len() - 1),
                    _ => target.push(name),
                }
            }
            while !target.is_empty() && !sources.contains_key(&target) {
                target.pop();
            }
            used.extend((!target.is_empty() && target != *module).then_some(target));
        }
        imports.insert(module.clone(), used);
    }
    imports
}

#[test]
fn imports_point_down() {
    let layer = |module: &Module| LAYERS.iter().position(|layer| *layer == module[0]).unwrap();
    let imports = imports();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 500);
    for (module, used) in &imports {
        for target in used {
            assert!(layer(module) <= layer(target), "{module:?} imports {target:?}");
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let mut left = imports();
    // Taking away each file that imports none of the rest, or that none imports, leaves the cycles.
    loop {
        let before = left.clone();
        left.retain(|module, used| {
            used.iter().any(|target| before.contains_key(target))
                && before.values().any(|used| used.contains(module))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert!(left.is_empty(), "a cycle among {:?}", left.keys().collect::<Vec<_>>());
}

#[test]
fn no_two_types_share_a_name() {
    let mut homes = BTreeMap::new();
    for (module, code) in sources() {
        for line in code.lines() {
            let mut words = line.split_whitespace().skip_while(|word| word.starts_with("pub"));
            let (Some(keyword), Some(rest)) = (words.next(), words.next()) else { continue };
            // An indented `type` is a trait's own, such as `Output`.
            let is_alias = keyword == "type" && !line.starts_with(' ');
            if is_alias || ["struct", "enum", "trait"].contains(&keyword) {
                let name: String = rest.chars().take_while(char::is_ascii_alphanumeric).collect();
                let other = homes.insert(name.clone(), module.clone());
                assert_eq!(other, None, "{module:?} has a {name} too");
            }
        }
    }
    assert!(homes.len() > 300);
}
