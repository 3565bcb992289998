//! Kubernetes' quantities, such as `500m`, `8G` and `1.5Gi`.

/// The amount in whole units, rounded up. `None` if the text is no quantity, or the amount is negative or too large.
pub fn units(text: &str) -> Option<u64> {
    u128::try_from(thousandths(text)?).ok()?.div_ceil(1000).try_into().ok()
}

/// The amount in thousandths, rounded away from zero as Kubernetes does.
pub fn thousandths(text: &str) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
    let (twos, tens) = match (place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), place(&DECIMAL)) {
        (Some(at), _) => (10 * (at + 1), 0),
        (_, Some(at)) => (0, 3 * (at - 3)),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let scaled = digits.checked_mul(1 << twos)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let power = 10u128.checked_pow(tens.unsigned_abs())?;
    let amount = if tens < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? };
    Some(sign * i128::try_from(amount).ok()?)
}

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read() {
        let read = ["8G", "1.5Gi", "1e3", "1500m", ".5k", "+2", "1E"].map(units);
        assert_eq!(read, [8_000_000_000, 1_610_612_736, 1000, 2, 500, 2, 10u64.pow(18)].map(Some));
        assert_eq!(["lots", "", "1.2.3", "8GB", "-1", "1e99"].map(units), [None; 6]);
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "[-+0-9.eEKMGim]{0,48}|.*") {
            let amount = thousandths(&text);
            proptest::prop_assert!(amount.is_some() || units(&text).is_none());
        }
    }
}
