//! Shortens a schema's descriptions until its CRD suits a plain `kubectl apply`.

use serde_json::Value;

use super::walk::{for_each_verbatim, schemas_below};
use crate::verbatim::MARK;

/// `kubectl apply` keeps a copy of the object in an annotation, and annotations may total 262,144 bytes.
const SIZE_LIMIT: usize = 240_000;
const MAX_DEPTH: usize = 16;
/// The descriptions of `spec`, `status` and their fields are never shortened.
const OWN_DEPTH: usize = 2;

#[derive(Clone, Copy)]
enum Cut {
    FirstSentence,
    Pointer,
}

/// Kubernetes' own types lose their text first, from the deepest field up, since its documentation has that too.
pub(super) fn fit(root: &mut Value) {
    let steps = |least| {
        [Cut::FirstSentence, Cut::Pointer]
            .into_iter()
            .flat_map(move |cut| (least..MAX_DEPTH).rev().map(move |depth| (cut, depth)))
    };
    for (is_foreign, (cut, depth)) in steps(0).map(|step| (true, step)).chain(steps(OWN_DEPTH).map(|it| (false, it))) {
        if root.to_string().len() <= SIZE_LIMIT {
            break;
        }
        match is_foreign {
            true => for_each_verbatim(root, &mut |schema| shorten(schema, depth, cut)),
            false => shorten(root, depth, cut),
        }
    }
    unmark(root);
}

/// Cuts the descriptions of the fields that lie more than `depth` below `schema`.
fn shorten(schema: &mut Value, depth: usize, cut: Cut) {
    for (is_field, inner) in schemas_below(schema) {
        if depth == 0
            && let Some(Value::String(text)) = inner.as_object_mut().and_then(|it| it.remove("description"))
            && is_field
        {
            inner["description"] = match cut {
                Cut::FirstSentence => first_sentence(&text).into(),
                Cut::Pointer => "As in Kubernetes.".into(),
            };
        }
        shorten(inner, depth.saturating_sub(is_field.into()), cut);
    }
}

fn first_sentence(text: &str) -> &str {
    let end = [". ", ".\n"].iter().filter_map(|stop| text.find(stop)).min();
    end.map_or(text, |at| &text[..=at])
}

fn unmark(schema: &mut Value) {
    if schema["title"] == MARK {
        schema.as_object_mut().and_then(|schema| schema.remove("title"));
    }
    schemas_below(schema).for_each(|(_, inner)| unmark(inner));
}
