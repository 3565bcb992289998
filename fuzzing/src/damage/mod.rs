//! The ways in which an input is damaged. Each knows enough of a format to get past its syntax most of the time.

mod binary;
mod dice;
mod json;
mod text;

pub(crate) use self::{
    binary::damage as binary,
    dice::Dice,
    json::{damage as json, sweep},
    text::damage as text,
};

/// Makes one change to an input. It may copy from the other input that it is given.
pub(crate) type Damage = fn(&mut Dice, &mut Vec<u8>, &[u8]);
