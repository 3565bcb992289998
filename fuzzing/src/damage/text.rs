//! Typing mistakes, extreme numbers, and the punctuation of our formats in the wrong place.

use super::{binary::rearrange, dice::Dice};

const PUNCTUATION: &[u8] = b" \t\n\r\0-+.,:;/\\*?#@%&!|<>=\"'{}[]_~09eEdhmsLWMGi";
/// The first few are several bytes long, or change their length with their case.
const WORDS: &str =
    "é İ ٣ 💥 \u{feff} \u{2028} .. // --- null NaN Inf 1e999 0x 0.0000000001 &a *a <<: !!binary &#x1; {\"a\":";

pub(crate) fn damage(dice: &mut Dice, text: &mut Vec<u8>, other: &[u8]) {
    let at = dice.below(text.len() + 1);
    let (part, new) = match dice.below(10) {
        0..=2 => {
            let start = (at..text.len()).chain(0..at).find(|at| text[*at].is_ascii_digit()).unwrap_or(at);
            let start = start - text[..start].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            let number = match dice.below(4) {
                0 => "9".repeat(dice.amount(5)),
                1 => dice.below(64).to_string(),
                _ => dice.boundary().to_string(),
            };
            let length = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            // Numbers in file names have a fixed width.
            (start..start + length, format!("{number:0>width$}", width = length * dice.below(2)).into_bytes())
        }
        3 | 4 => (at..text.len().min(at + dice.below(2)), vec![*dice.pick(PUNCTUATION)]),
        5 => (at..at, dice.pick(&WORDS.split(' ').collect::<Vec<_>>()).as_bytes().into()),
        6 => (at..at, vec![*dice.pick(PUNCTUATION); dice.amount(12)]),
        7 => (at..text.len().min(at + 1), Vec::new()),
        _ => return rearrange(dice, text, other),
    };
    text.splice(part, new);
}
