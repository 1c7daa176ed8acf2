//! Reading of a process's memory and its list of mappings.

use crate::process::Program;

#[test]
fn a_mapping_of_a_device_is_never_read_and_shared_memory_is() {
    let program = Program::compile("cc -O2", "waits.c");
    let process = program.start("plain");
    let top = process.at_rest(process.pid).stack_pointer();
    let word_if_named =
        |name| process.space_with(&process.maps().replace("[stack]", name)).word_at(top);
    assert_eq!(word_if_named("/dev/nvidia0"), None);
    assert_eq!(word_if_named("anon_inode:[io_uring]"), None);
    for name in ["/dev/shm/segment", "/dev/zero (deleted)", "/SYSV", "/a name with spaces"] {
        assert!(word_if_named(name).is_some(), "{name}");
    }
    assert_eq!(process.space().word_at(u64::MAX - 3), None);
}
