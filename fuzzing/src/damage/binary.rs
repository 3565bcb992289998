//! What disks and broken copies do to a file, and wrong numbers in its fields.

use super::dice::Dice;

pub(crate) fn damage(dice: &mut Dice, bytes: &mut Vec<u8>, other: &[u8]) {
    // Pages are mostly unused zeros, so the place is sought near a byte that is not.
    let used = (0..64).map(|_| dice.below(bytes.len())).find(|at| bytes.get(*at) != Some(&0)).unwrap_or(0);
    let at = (used + dice.pick(&[0, 0, 0, 1, 2, 4, 8])).min(bytes.len());
    let written = match dice.below(10) {
        0 | 1 => vec![bytes.get(at).unwrap_or(&0) ^ 1 << dice.below(8)],
        2 => vec![dice.below(256) as u8],
        3 => dice.boundary().to_le_bytes()[..*dice.pick(&[2, 4, 8])].into(),
        4 => dice.boundary().to_be_bytes()[*dice.pick(&[14, 12, 8])..].into(),
        5 => vec![*dice.pick(&[0, 0xff]); dice.amount(10)],
        6 => varint(dice.boundary() as u64),
        7 => return drop(bytes.splice(at..bytes.len().min(at + 1), varint(dice.boundary() as u64))),
        _ => return rearrange(dice, bytes, other),
    };
    bytes.iter_mut().skip(at).zip(written).for_each(|(byte, new)| *byte = new);
}

/// Cuts the input short, or loses, repeats or replaces a part of it.
pub(super) fn rearrange(dice: &mut Dice, bytes: &mut Vec<u8>, other: &[u8]) {
    let part = dice.range(bytes.len());
    let new = match dice.below(4) {
        0 => return bytes.truncate(part.start),
        1 => Vec::new(),
        2 => bytes[part.clone()].repeat(1 + dice.amount(8)),
        _ => other[dice.range(other.len())].into(),
    };
    bytes.splice(part, new);
}

/// As Protocol Buffers write a number.
fn varint(number: u64) -> Vec<u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
    rests.map(|rest| rest as u8 & 0x7f | u8::from(rest > 0x7f) << 7).collect()
}
