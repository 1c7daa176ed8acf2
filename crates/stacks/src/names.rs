//! Makes the linker's names of functions readable.

/// A longer function name is cut off after this many characters.
pub const LONGEST_NAME: usize = 120;
/// A longer path is cut off after this many characters.
pub const LONGEST_PATH: usize = 1024;

/// Turns `_ZN4grid4stepEi` into `grid::step`, and gfortran's `__grid_MOD_step` into the same.
pub fn readable(symbol: &str) -> String {
    let name = of_cpp(symbol).or_else(|| of_fortran_module(symbol));
    printable(name.as_deref().unwrap_or(symbol).chars(), LONGEST_NAME)
}

/// A job's text ends up on an admin's terminal, so it may hold no control characters.
pub fn printable(text: impl Iterator<Item = char>, limit: usize) -> String {
    text.take(limit).map(|letter| if letter.is_control() { '?' } else { letter }).collect()
}

fn of_cpp(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let mut name = ShortName(String::new());
    let outcome = cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options);
    (outcome.is_ok() || name.is_full()).then_some(name.0)
}

fn of_fortran_module(symbol: &str) -> Option<String> {
    let (module, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{procedure}"))
}

/// A short symbol can stand for gigabytes of nested templates, so this stops the demangler early.
struct ShortName(String);

impl ShortName {
    fn is_full(&self) -> bool {
        self.0.len() >= LONGEST_NAME
    }
}

impl std::fmt::Write for ShortName {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.is_full() { Err(std::fmt::Error) } else { Ok(()) }
    }
}
