//! Turns stacks into an observation's frames: functions, files and lines, and never a value.

use std::collections::HashMap;

use procfs::process::MMapPath;
use scull_progress::{Code, Frame};
use scull_stacks::{AddressSpace, NativeFrame, SourceLine, Stacks};

/// The folders that hold Python's installed packages.
const PACKAGE_FOLDERS: [&str; 2] = ["/site-packages/", "/dist-packages/"];
/// Machine code whose path has one of these is not the user's, so its lines are not looked up.
const INSTALLED_CODE: [&str; 7] =
    ["/usr/lib", "/usr/bin/", "/bin/python", "/libpython", "/lib/python", "/libjvm", "/libR."];

/// Says whose code each frame is, and remembers that by its address.
#[derive(Default)]
pub struct Codes(HashMap<u64, Code>);

impl Codes {
    pub fn of(&mut self, frames: &[NativeFrame]) -> Vec<Code> {
        let code = |frame: &NativeFrame| {
            *self.0.entry(frame.address).or_insert_with(|| plain(frame).code())
        };
        frames.iter().map(code).collect()
    }
}

/// With no file or line.
pub fn plain(frame: &NativeFrame) -> Frame {
    let function = frame.function.as_deref().map(Into::into);
    Frame { library: frame.library.to_string(), function, ..Frame::default() }
}

pub fn is_users_code(frame: &NativeFrame, space: &AddressSpace) -> bool {
    let Some(MMapPath::Path(path)) =
        space.mapping_at(frame.address).map(|mapping| &mapping.pathname)
    else {
        return false;
    };
    !INSTALLED_CODE.iter().any(|part| path.to_string_lossy().contains(part))
}

/// With the lines of the user's own code, where it has debug information.
pub fn with_lines(frames: &[NativeFrame], stacks: &mut Stacks<'_>) -> Vec<Frame> {
    let mut all = Vec::new();
    for native in frames {
        let is_users = is_users_code(native, stacks.space);
        let frame = plain(native);
        let lines = if is_users && frame.code() == Code::Own {
            stacks.lines(native.address)
        } else {
            Vec::new()
        };
        if lines.is_empty() {
            all.push(frame);
            continue;
        }
        all.extend(lines.into_iter().map(|SourceLine { function, file, line, .. }| Frame {
            has_no_timeout: false,
            library: frame.library.clone(),
            function: Some(function).filter(|name| !name.is_empty()).or(frame.function.clone()),
            is_installed: file.starts_with("/usr/") || file.contains("/include/c++/"),
            source: Some((file_name(&file).to_owned(), line)),
        }));
    }
    all
}

pub fn in_python(SourceLine { function, file, line, has_no_timeout }: SourceLine) -> Frame {
    let installed = installed_path(&file);
    let source = Some((installed.as_deref().unwrap_or(file_name(&file)).to_owned(), line));
    Frame {
        library: String::new(),
        function: Some(function),
        source,
        is_installed: installed.is_some(),
        has_no_timeout: has_no_timeout && installed.is_some(),
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The path of a file among Python's own or its packages, if it is there.
fn installed_path(file: &str) -> Option<String> {
    let in_packages = PACKAGE_FOLDERS.iter().find_map(|folder| Some(file.rsplit_once(folder)?.1));
    let in_python = || {
        let mut folders = ["/lib/python3", "/lib64/python3"].into_iter();
        Some(folders.find_map(|folder| file.rsplit_once(folder))?.1.split_once('/')?.1)
    };
    let frozen = || {
        Some(format!("{}.py", file.strip_prefix("<frozen ")?.strip_suffix('>')?.replace('.', "/")))
    };
    // Libraries generate code as text, and pip installs their commands with no ending.
    let name = file_name(file);
    let is_command = file.ends_with(&format!("/bin/{name}")) && !name.contains('.');
    let unnamed = || (file == "<string>" || is_command).then_some(name);
    in_packages.or_else(in_python).or_else(unnamed).map(Into::into).or_else(frozen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packages_file_keeps_its_path_among_the_packages_and_a_users_only_its_name() {
        let shown = |file: &str| {
            let frame = in_python(SourceLine {
                function: "f".into(),
                file: file.into(),
                line: 7,
                has_no_timeout: false,
            });
            (frame.shown(), frame.is_installed)
        };
        let installed = |text: &str| (text.to_owned(), true);
        assert_eq!(
            shown("/env/lib/python3.12/site-packages/tqdm/std.py"),
            installed("f (tqdm/std.py:7)")
        );
        assert_eq!(
            shown("/usr/lib/python3.11/multiprocessing/pool.py"),
            installed("f (multiprocessing/pool.py:7)")
        );
        assert_eq!(
            shown("<frozen importlib._bootstrap>"),
            installed("f (importlib/_bootstrap.py:7)")
        );
        assert_eq!(shown("/home/alice/secret-project/run.py"), ("f (run.py:7)".to_owned(), false));
    }
}
