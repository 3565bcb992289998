//! One run: makes the inputs, and watches the parser.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    panic::{self, AssertUnwindSafe},
    process,
    str::FromStr,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use crate::damage::{self, Damage, Dice};

/// Generous, since a debug build on a busy machine must not fail.
const HANGS_AFTER: Duration = Duration::from_mins(1);
/// A parser may take a fixed amount, and this much for each byte: JSON such as `{"":{"":` takes over 100.
const MEMORY_PER_BYTE: u64 = 512;
const LONGEST_INPUT: usize = 128 << 10;
const MOST_KEPT: usize = 64;

pub struct Fuzz {
    samples: Vec<Vec<u8>>,
    damage: Damage,
    is_json: bool,
    cases: usize,
    fixed_memory: u64,
}

impl Fuzz {
    pub fn binary(samples: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        Self::new(samples, damage::binary)
    }

    pub fn text(samples: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        Self::new(samples, damage::text)
    }

    pub fn json(samples: impl IntoIterator<Item: Into<Vec<u8>>>) -> Self {
        Self { is_json: true, ..Self::new(samples, damage::json) }
    }

    fn new(samples: impl IntoIterator<Item: Into<Vec<u8>>>, damage: Damage) -> Self {
        Self {
            samples: samples.into_iter().map(Into::into).collect(),
            damage,
            is_json: false,
            cases: 1000,
            fixed_memory: 1 << 20,
        }
    }

    /// How many inputs the quick form tries.
    pub fn cases(self, cases: usize) -> Self {
        Self { cases, ..self }
    }

    /// What the parser may take whatever the input's length. Only the test's own thread counts, and no C library.
    pub fn mebibytes(self, count: u64) -> Self {
        Self { fixed_memory: count << 20, ..self }
    }

    pub fn run_on_text(self, mut parse: impl FnMut(&str) -> Option<()>) {
        self.run(|bytes| parse(&String::from_utf8_lossy(bytes)));
    }

    /// `parse` returns `None` for an input that is refused, which no sample may be.
    pub fn run(self, mut parse: impl FnMut(&[u8]) -> Option<()>) {
        if let Some(path) = env::var_os("FUZZ_INPUT") {
            let outcome = self.try_one(&mut parse, &fs::read(path).expect("FUZZ_INPUT names a file"));
            return outcome.map(drop).unwrap_or_else(|fault| panic!("the parser {fault}"));
        }
        self.run_all(&mut parse);
    }

    fn run_all(&self, parse: &mut dyn FnMut(&[u8]) -> Option<()>) {
        let (test, seed) = (thread::current().name().unwrap_or("test").to_owned(), variable("FUZZ_SEED").unwrap_or(0));
        let program = env::current_exe().unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        let path = env::temp_dir().join(format!("fuzz-{program}-{}", test.replace("::", "-")));
        let again = format!("Run it again with: FUZZ_INPUT={} make test-unit T={test}", path.display());
        let file = File::create(&path).expect("the temporary directory is writable");
        let (tried, mut accepted, mut peak) = (AtomicUsize::new(0), 0, 0);

        watched(&tried, &format!("{test} hangs, with seed {seed}. {again}"), || {
            self.generate(seed, &mut |input, is_sample| {
                file.write_all_at(input, 0).and_then(|()| file.set_len(input.len() as u64)).expect("it is writable");
                let outcome = self.try_one(parse, input).and_then(|(is_accepted, bytes)| match is_accepted {
                    false if is_sample => Err("refused a sample".into()),
                    _ => Ok((is_accepted, bytes)),
                });
                let (is_accepted, bytes) = outcome.unwrap_or_else(|fault| {
                    panic!("the parser {fault}, with seed {seed}, on:\n{:.3000}\n{again}", shown(input))
                });
                tried.fetch_add(1, Relaxed);
                (accepted, peak) = (accepted + usize::from(is_accepted), peak.max(bytes));
                is_accepted
            });
        });
        fs::remove_file(path).ok();
        if duration().is_some() {
            say(&format!("{test}: seed {seed}, {tried:?} inputs, {accepted} accepted, at most {} KiB", peak >> 10));
        }
    }

    /// Inputs that were accepted are damaged further, which reaches states that are several changes from any sample.
    fn generate(&self, seed: u64, is_accepted: &mut dyn FnMut(&[u8], bool) -> bool) {
        for sample in &self.samples {
            is_accepted(sample, true);
        }
        let (mut dice, mut kept) = (Dice::new(seed), Vec::<Vec<u8>>::new());
        let mut sweep = damage::sweep(&mut dice, if self.is_json { &self.samples } else { &[] });
        let end = duration().map(|duration| Instant::now() + duration);
        for case in (0..).take_while(|case| end.map_or(*case < self.cases, |end| Instant::now() < end)) {
            if case % 2 == 0
                && let Some(input) = sweep.next()
            {
                is_accepted(&input, false);
                continue;
            }
            let pool = if kept.is_empty() || dice.below(2) == 0 { &self.samples } else { &kept };
            let (mut input, other) = (dice.pick(pool).clone(), dice.pick(&self.samples));
            for _ in 0..dice.amount(2) {
                (self.damage)(&mut dice, &mut input, other);
                input.truncate(LONGEST_INPUT);
            }
            // Long inputs are slow, and would crowd the others out.
            if is_accepted(&input, false) && self.samples.iter().any(|sample| input.len() <= sample.len() * 2) {
                kept.push(input);
                if kept.len() > MOST_KEPT {
                    kept.swap_remove(dice.below(MOST_KEPT));
                }
            }
        }
    }

    /// Whether the input is accepted and the peak of memory, or else what went wrong.
    fn try_one(&self, parse: &mut dyn FnMut(&[u8]) -> Option<()>, input: &[u8]) -> Result<(bool, u64), String> {
        let mut outcome = None;
        let peak = peak_memory(|| {
            outcome = panic::catch_unwind(AssertUnwindSafe(|| parse(input).is_some())).ok();
        });
        let limit = self.fixed_memory + MEMORY_PER_BYTE * input.len() as u64;
        match outcome {
            None => Err("panicked".into()),
            Some(_) if peak > limit => Err(format!("took {peak} bytes of memory, and may take {limit}")),
            Some(is_accepted) => Ok((is_accepted, peak)),
        }
    }
}

/// The most bytes that this thread had allocated at once during `work`.
pub fn peak_memory(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).bytes_max
}

/// Ends the process if `progress` stands still during `work`, since a thread cannot be stopped.
fn watched(progress: &AtomicUsize, complaint: &str, work: impl FnOnce()) {
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut before = 0;
            while ended.recv_timeout(HANGS_AFTER) == Err(RecvTimeoutError::Timeout) {
                if std::mem::replace(&mut before, progress.load(Relaxed)) == before {
                    say(complaint);
                    process::exit(1);
                }
            }
        });
        work();
    });
}

/// Unlike `eprintln!`, this is not captured by the test harness.
fn say(line: &str) {
    writeln!(io::stderr(), "{line}").ok();
}

fn shown(input: &[u8]) -> String {
    str::from_utf8(input).ok().filter(|text| !text.contains('\0')).map_or(input.escape_ascii().to_string(), Into::into)
}

fn duration() -> Option<Duration> {
    variable("FUZZ_SECONDS").map(|it| Duration::try_from_secs_f64(it).expect("FUZZ_SECONDS must be 0 or more"))
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, and is {text:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_and_too_much_memory_are_faults() {
        let fuzz = Fuzz::text(["1"]);
        assert_eq!(fuzz.try_one(&mut |_| panic!(), b"1"), Err("panicked".into()));
        let greedy = fuzz.try_one(&mut |_| std::hint::black_box(vec![0_u8; 2 << 20]).pop().map(drop), b"1");
        assert!(greedy.unwrap_err().contains("memory"));
    }

    #[test]
    fn a_seed_always_gives_the_same_inputs() {
        let inputs = |seed| {
            let mut all = Vec::new();
            Fuzz::json([r#"{"a": [1, "b"]}"#]).cases(200).generate(seed, &mut |input, _| {
                all.push(input.to_vec());
                true
            });
            all.truncate(200);
            all
        };
        assert_eq!(inputs(1), inputs(1));
        assert_ne!(inputs(1), inputs(2));
    }

    #[test]
    fn every_number_of_a_json_sample_is_given_the_highest_value() {
        let mut all = Vec::new();
        Fuzz::json([r#"{"a":[1,2]}"#]).cases(40).generate(0, &mut |input, _| {
            all.push(String::from_utf8_lossy(input).into_owned());
            false
        });
        let highest = u64::MAX;
        assert!(
            all.contains(&format!(r#"{{"a":[{highest},2]}}"#)) && all.contains(&format!(r#"{{"a":[1,{highest}]}}"#))
        );
    }
}
