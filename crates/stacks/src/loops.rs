//! Finds the loop around a frame, and what else that loop calls.

use foldhash::HashSet;

use crate::{
    Stacks,
    control_flow::Code,
    processor::{Callee, Operation},
};

/// A called function of up to this many bytes counts as part of the loop, as a wrapper would.
const LARGEST_HELPER: u64 = 512;
/// Helpers are followed this many calls deep.
const DEEPEST_HELPER: usize = 2;
/// No more calls than this are looked at for one loop.
const MOST_CALLS: usize = 128;
/// The code that follows a call of one of these belongs to some other path.
const NEVER_RETURN: [&str; 14] = [
    "abort",
    "exit",
    "_exit",
    "pthread_exit",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "_gfortran_stop_string",
    "_gfortran_stop_numeric",
    "_gfortran_error_stop_string",
    "_gfortran_runtime_error",
    "_gfortran_runtime_error_at",
];

/// What a loop does each time round.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Loop {
    /// The functions that it calls, itself or through small functions of the same file.
    pub calls: Vec<String>,
    /// It reads the processor's own clock, which takes no call.
    pub reads_cycle_counter: bool,
}

impl Stacks<'_> {
    /// The shortest loop through a frame's `address`, if its function has one.
    pub fn loop_at(&mut self, address: u64) -> Option<Loop> {
        let mut code = Code::new(self.space);
        // A caller's address is the last byte of a call, and the innermost frame's starts an instruction.
        let starts = [code.call_before(address.wrapping_add(1)), code.at(address)];
        let mut starts = starts.into_iter().flatten();
        let mut body = starts.find_map(|start| self.cycle_through(&mut code, start))?;
        body.retain(|instruction| !instruction.is_jump());

        let (mut found, mut entered) = (Loop::default(), HashSet::default());
        let mut calls_left = MOST_CALLS;
        for _ in 0..=DEEPEST_HELPER {
            found.reads_cycle_counter |= body.iter().any(|next| next.reads_cycle_counter);
            let mut helpers = Vec::new();
            // The only jumps that are left in the body are tail calls.
            let calls = body.iter().filter(|next| next.is_call() || next.is_jump());
            for call in calls.take(calls_left) {
                calls_left -= 1;
                let (target, name) = self.resolve(&code, call);
                found.calls.extend(name.filter(|name| !found.calls.contains(name)));
                if let Some(target) = target.filter(|&target| entered.insert(target)) {
                    helpers.extend(self.helper(&mut code, call, target).unwrap_or_default());
                }
            }
            body = helpers;
        }
        Some(found)
    }

    /// The shortest way from this instruction back to itself, within its function.
    pub(crate) fn cycle_through(
        &mut self,
        code: &mut Code,
        start: Operation,
    ) -> Option<Vec<Operation>> {
        let (first, end) = self.space.code_at(start.address)?.address;
        let function = self.module_at(start.address)?.function_around(start.address);
        code.shortest_cycle(start, &function.unwrap_or(first..end), |code, call| {
            let (_, name) = self.resolve(code, call);
            !name.is_some_and(|name| NEVER_RETURN.contains(&name.as_str()))
        })
    }

    /// The address and the name of the function that is called.
    fn resolve(&mut self, code: &Code, call: &Operation) -> (Option<u64>, Option<String>) {
        let target = code.target(call);
        let imported = match code.callee(call) {
            Callee::Through(slot) => self
                .module_at(call.address)
                .and_then(|module| module.library.as_ref()?.import(module.linked(slot))),
            _ => None,
        };
        let name = imported.or_else(|| {
            let place = self.module_at(target?)?.place(target?)?;
            place.function.as_deref().map(String::from)
        });
        (target, name)
    }

    /// The code of a small function of the caller's own file, without the jumps within it.
    fn helper(&mut self, code: &mut Code, call: &Operation, target: u64) -> Option<Vec<Operation>> {
        if self.space.code_at(call.address)?.address != self.space.code_at(target)?.address {
            return None;
        }
        let function = self.module_at(target)?.function_around(target)?;
        // A slot that has not been filled yet leads into the middle of the PLT.
        if function.start != target || function.end.wrapping_sub(target) > LARGEST_HELPER {
            return None;
        }
        let body = code.onwards(target).take_while(|next| function.contains(&next.address));
        let stays = |next: &Operation| next.target().is_some_and(|to| function.contains(&to));
        Some(body.filter(|next| !stays(next)).collect())
    }
}
