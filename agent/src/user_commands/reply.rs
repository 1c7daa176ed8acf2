//! Cuts an answer that has long stacks down to what the agent can send in one reply.

use scull_protocol::MOST_BODY_BYTES;
use serde_json::Value;

/// The frames of a stack and the bytes of a string that are left, the mildest cut first.
const CUTS: [(usize, usize); 6] =
    [(24, 8000), (16, 8000), (8, 4000), (4, 2000), (2, 400), (1, 100)];

/// A reply holds the answer as a string, in which some characters take more room.
fn fits(answer: &str) -> bool {
    serde_json::to_vec(&Ok::<_, ()>(answer)).is_ok_and(|reply| reply.len() <= MOST_BODY_BYTES)
}

/// Stacks lose their outermost frames, and then long strings lose their ends.
pub fn json_that_fits(mut answer: Value) -> String {
    for (frames, bytes) in CUTS {
        if fits(&answer.to_string()) {
            break;
        }
        cut(&mut answer, frames, bytes);
    }
    answer.to_string()
}

/// The longest lines lose their ends, so that the last line still says what to do next.
pub fn text_that_fits(mut answer: String) -> String {
    for (_, bytes) in CUTS {
        if fits(&answer) {
            break;
        }
        answer = answer.lines().map(|line| clipped(line, bytes) + "\n").collect();
    }
    answer
}

fn cut(value: &mut Value, frames: usize, bytes: usize) {
    match value {
        Value::String(text) => *text = clipped(text, bytes),
        Value::Array(items) => items.iter_mut().for_each(|item| cut(item, frames, bytes)),
        Value::Object(fields) => {
            let stack = fields.get_mut("stack").and_then(Value::as_array_mut);
            if let Some(stack) = stack.filter(|stack| stack.len() > frames) {
                stack.truncate(frames);
                stack.push("…".into());
            }
            fields.values_mut().for_each(|field| cut(field, frames, bytes));
        }
        _ => {}
    }
}

fn clipped(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("{}…", &text[..text.floor_char_boundary(bytes)]),
        false => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn eight_deep_stacks_keep_their_innermost_frames_whole() {
        let frames: Vec<_> = (0..32).map(|depth| format!("{depth:0300}")).collect();
        let answer = json!({ "state": "stuck", "stacks": vec![json!({ "stack": frames }); 8] });
        let sent = json_that_fits(answer);
        assert!(fits(&sent));
        let sent: Value = serde_json::from_str(&sent).unwrap();
        assert_eq!(sent["stacks"][7]["stack"], json!([&frames[..16], &["…".into()]].concat()));
    }

    #[test]
    fn a_text_that_is_too_long_keeps_its_last_line() {
        let sent = text_that_fits(format!("{}\n", "é\"".repeat(9000)).repeat(8) + "What to do");
        assert!(fits(&sent) && sent.ends_with("…\nWhat to do\n"));
    }
}
