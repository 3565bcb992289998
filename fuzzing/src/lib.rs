//! Damages valid inputs at random, and checks that a parser neither panics, nor hangs, nor takes too much memory.
//!
//! A crate's runs are unit tests in modules named `fuzz`, so they reach private parsers and need no build of their own.
//!
//! | Variable | |
//! |---|---|
//! | `FUZZ_SEED` | Chooses the inputs. The default is 0 |
//! | `FUZZ_SECONDS` | Each run takes this long and prints its counts, instead of trying a fixed number of inputs |
//! | `FUZZ_INPUT` | Tries only the input in this file |
//!
//! The input under test is in `fuzz-<program>-<test>` in the temporary directory, so that it outlives a stack overflow.

mod damage;
mod round_trip;
mod run;
mod samples;

pub use self::{
    round_trip::{json_round_trip, text_round_trip},
    run::{Fuzz, peak_memory},
    samples::released,
};
