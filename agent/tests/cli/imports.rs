//! The agent's modules form layers: none needs itself, by any path.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

/// `a::{b, c::{d, e}}` as `a::b`, `a::c::d` and `a::c::e`.
fn paths_in(tree: &str) -> Vec<String> {
    let (innermost, mut list) =
        (Regex::new(r"([\w:]*)\{([^{}]*)\}").unwrap(), tree.replace([' ', '\n'], ""));
    while let Some(group) = innermost.captures(&list) {
        let each: Vec<_> =
            group[2].split_terminator(',').map(|it| format!("{}{it}", &group[1])).collect();
        list = list.replacen(&group[0], &each.join(","), 1);
    }
    list.split(',').map(str::to_owned).collect()
}

#[test]
fn no_module_of_the_agent_imports_itself_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for file in glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().flatten() {
        let name = file
            .strip_prefix(&root)
            .unwrap()
            .with_extension("")
            .to_str()
            .unwrap()
            .replace('/', "::");
        let text = fs::read_to_string(&file).unwrap();
        let code = text
            .split("#[cfg(test)]")
            .next()
            .unwrap()
            .lines()
            .filter(|it| !it.trim().starts_with("//"));
        sources
            .insert(format!("crate::{}", name.trim_end_matches("::mod")), code.collect::<String>());
    }
    let named =
        Regex::new(r"\buse ((?:crate|super)::[^;]+);|\b((?:crate|super)(?:::\w+)+)").unwrap();
    let mut needs = BTreeMap::new();
    for (module, code) in &sources {
        let parent = module.rsplit_once("::").unwrap().0;
        let paths = named.captures_iter(code).flat_map(|it| paths_in(it.extract::<1>().1[0]));
        let home = |path: String| {
            let path = path.replacen("super", parent, 1) + "::";
            sources.keys().rfind(|it| path.starts_with(&format!("{it}::")))
        };
        // A module needs those that it declares.
        let children = sources.keys().filter(|it| it.rsplit_once("::").unwrap().0 == module);
        needs.insert(module, paths.filter_map(home).chain(children).collect::<BTreeSet<_>>());
    }
    assert!(
        needs[&"crate::daemon::watch".to_owned()].contains(&"crate::daemon::effects".to_owned())
    );
    while let Some(leaf) = needs.iter().find(|(_, all)| all.is_empty()).map(|(&module, _)| module) {
        needs.remove(leaf);
        needs.values_mut().for_each(|all| _ = all.remove(leaf));
    }
    assert!(needs.is_empty(), "these lie on a circle, or need one: {needs:#?}");
}
