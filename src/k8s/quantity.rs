//! Resource quantities, exact to the thousandth that the API server rounds them to.

use std::{borrow::Cow, fmt, iter::Sum, ops, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// Thousandths of a unit: millicores, or thousandths of a byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const MILLI: Self = Self(1);
    pub const ONE: Self = Self::whole(1);
    pub const KI: Self = Self::whole(1 << 10);
    pub const MI: Self = Self::whole(1 << 20);
    /// Where parsing saturates. A sum may be larger.
    pub const MAX: Self = Self::whole(i64::MAX as i128);

    pub const fn whole(units: i128) -> Self {
        Self(units * 1000)
    }

    pub const fn from_millis(millis: i128) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i128 {
        self.0
    }

    /// How many whole `step`s this holds.
    pub fn count(self, step: Self) -> i128 {
        self.0.div_euclid(step.0)
    }

    pub fn floor(self, step: Self) -> Self {
        Self(self.0 - self.0.rem_euclid(step.0))
    }

    pub fn ceil(self, step: Self) -> Self {
        Self(self.0 + step.0 - 1).floor(step)
    }

    /// `self * numerator / denominator`, rounded down.
    pub fn scale(self, numerator: i128, denominator: i128) -> Self {
        Self(self.0.saturating_mul(numerator).div_euclid(denominator))
    }

    /// What is left after `cost`, which is never less than nothing.
    pub fn less(self, cost: Self) -> Self {
        (self - cost).max(Self::ZERO)
    }

    /// The least that is within 5% of this.
    pub fn band_floor(self) -> Self {
        self - self.scale(5, 100)
    }

    /// Whether the two differ by at most 1% of the smaller.
    pub fn is_near(self, other: Self) -> bool {
        (self.0 - other.0).abs() * 100 <= self.0.min(other.0)
    }
}

impl ops::Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::ZERO, ops::Add::add)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a quantity: {advice}")]
pub struct QuantityError {
    text: String,
    advice: String,
}

impl QuantityError {
    fn new(text: &str, number: &str, suffix: &str) -> Self {
        let unit = suffix.trim().to_ascii_uppercase();
        let unit = unit.strip_suffix('B').unwrap_or(&unit);
        let letter = unit.strip_suffix('I').unwrap_or(unit);
        let power = (1..6).find(|&power| DECIMAL[power].eq_ignore_ascii_case(letter));
        let advice = match power {
            Some(power) if number.parse::<Quantity>().is_ok() => {
                let decimal = DECIMAL[power];
                let binary = BINARY[power];
                match (letter == unit, suffix.trim()) {
                    (_, "m") => format!("write {number}m"),
                    (true, _) => format!("write {number}{decimal} or {number}{binary}"),
                    (false, _) => format!("write {number}{binary}"),
                }
            }
            _ => "write a number and a unit, such as 500m, 1.5Gi or 2G".to_owned(),
        };
        Self { text: text.chars().take(64).collect(), advice }
    }
}

/// A suffix as a power of ten and a binary factor.
fn multiplier(suffix: &str) -> Option<(i64, i128)> {
    let position = |units: [&str; 7]| units.iter().position(|unit| *unit == suffix);
    match suffix {
        "" => Some((0, 1)),
        "n" => Some((-9, 1)),
        "u" => Some((-6, 1)),
        "m" => Some((-3, 1)),
        _ => (position(BINARY).map(|power| (0, 1 << (10 * power))))
            .or_else(|| position(DECIMAL).map(|power| (3 * power as i64, 1)))
            .or_else(|| Some((suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 1))),
    }
}

/// `whole.fraction * 10^exponent * factor` in thousandths, rounded up and saturating.
fn thousandths(whole: &str, fraction: &str, exponent: i64, factor: i128) -> i128 {
    // Shifting by more places than i128 has digits changes nothing further.
    const PLACES: i64 = 40;
    let cap = Quantity::MAX.0;
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let count = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + exponent + 3;
    let zeros = |places: i64| std::iter::repeat_n(0, places.clamp(0, PLACES) as usize);

    let above = digits().take(point.clamp(0, count) as usize).chain(zeros(point - count));
    let above = above.fold(0, |value, digit| (value * 10 + digit).min(cap));
    // Long multiplication from the right keeps a fraction of any length exact.
    let below = digits().rev().take((count - point).clamp(0, count) as usize).chain(zeros(-point));
    let (carry, inexact) = below.fold((0, false), |(carry, inexact), digit| {
        let product = digit * factor + carry;
        (product / 10, inexact || product % 10 != 0)
    });
    above.saturating_mul(factor).saturating_add(carry + i128::from(inexact)).min(cap)
}

/// Nearly every quantity is a few digits and one of these units.
fn usual(text: &str) -> Option<Quantity> {
    let (digits, unit) = match text.as_bytes() {
        [digits @ .., b'G', b'i'] => (digits, Quantity::whole(1 << 30)),
        [digits @ .., b'M', b'i'] => (digits, Quantity::MI),
        [digits @ .., b'K', b'i'] => (digits, Quantity::KI),
        [digits @ .., b'm'] => (digits, Quantity::MILLI),
        digits => (digits, Quantity::ONE),
    };
    if !(1..=9).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let number = digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    Some(Quantity(i128::from(number) * unit.0))
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if let Some(quantity) = usual(text) {
            return Ok(quantity);
        }
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = match number.bytes().position(|byte| byte == b'.') {
            Some(point) => (&number[..point], &number[point + 1..]),
            None => (number, ""),
        };
        let is_number =
            whole.len() + fraction.len() > 0 && fraction.bytes().all(|byte| byte != b'.');
        let unit = if is_number { multiplier(suffix) } else { None };
        let (exponent, factor) = unit.ok_or_else(|| QuantityError::new(text, number, suffix))?;
        let size = thousandths(whole, fraction, exponent, factor);
        Ok(Self(if text.starts_with('-') { -size } else { size }))
    }
}

impl Quantity {
    /// The shortest exact spelling, so that equal values read the same however they were written.
    fn spelling(self) -> (i128, &'static str) {
        // Arithmetic in 128 bits would show in the benchmark, here and in `fmt`.
        let whole = i64::try_from(self.0).map(|millis| millis / 1000);
        let units = match whole.or_else(|_| i64::try_from(self.0 / 1000)) {
            Ok(0) if self.0 == 0 => return (0, ""),
            Ok(units) if i128::from(units) * 1000 == self.0 => units,
            _ => return (self.0, "m"),
        };
        let binary_power = units.trailing_zeros() as usize / 10;
        let binary = units >> (10 * binary_power);
        let mut decimal = units;
        let mut decimal_power = 0;
        while decimal % 1000 == 0 {
            decimal /= 1000;
            decimal_power += 1;
        }
        match decimal.unsigned_abs() < binary.unsigned_abs() {
            true => (decimal.into(), DECIMAL[decimal_power]),
            false => (binary.into(), BINARY[binary_power]),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (number, suffix) = self.spelling();
        match u32::try_from(number) {
            Ok(small) => f.write_str(itoa::Buffer::new().format(small))?,
            Err(_) => write!(f, "{number}")?,
        }
        f.write_str(suffix)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

/// Parses a value that may be written as a string or as a bare number.
pub fn parse_scalar<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    struct Scalar<T>(std::marker::PhantomData<T>);
    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Scalar<T> {
        type Value = T;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string or a number")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }
    deserializer.deserialize_any(Scalar(std::marker::PhantomData))
}

/// A quantity that is not negative, without anchors.
pub const PATTERN: &str =
    r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,9})?";

/// The schema of a value that `parse_scalar` reads.
pub fn scalar_schema(pattern: &str) -> Schema {
    json_schema!({
        "type": ["string", "number"],
        "pattern": format!("^({pattern})$"),
        "maxLength": 64,
        "minimum": 0,
    })
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        scalar_schema(PATTERN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn values_agree_with_the_api_server() {
        for (text, canonical) in [
            ("1.5Gi", "1536Mi"),
            ("0.1Gi", "107374182400m"),
            ("1.0005", "1001m"),
            ("1n", "1m"),
            ("9Ei", "9223372036854775807"),
            ("1e100", "9223372036854775807"),
            ("12e6", "12M"),
            ("1E3", "1k"),
            ("1E", "1E"),
            ("7Ei", "7Ei"),
            ("-7Ei", "-7Ei"),
            ("4294967295Ei", "9223372036854775807"),
            ("+1Gi", "1Gi"),
            (".5Gi", "512Mi"),
            ("5.Gi", "5Gi"),
            ("-1.0005", "-1001m"),
            ("0e2000000000", "0"),
            ("1e-2000000000", "1m"),
            ("1.00000000000000000000000000000000000000000000001Ki", "1024001m"),
        ] {
            assert_eq!(parsed(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn a_wrong_unit_gets_the_right_ones_offered() {
        for (text, advice) in [
            ("16GB", "write 16G or 16Gi"),
            ("16gi", "write 16Gi"),
            ("16GiB", "write 16Gi"),
            ("1K", "write 1k or 1Ki"),
            ("1 Gi", "write 1Gi"),
            ("500 m", "write 500m"),
            ("1e", "such as 500m, 1.5Gi or 2G"),
            ("1,5Gi", "such as 500m, 1.5Gi or 2G"),
            ("1.2.3", "such as 500m, 1.5Gi or 2G"),
            ("Gi", "such as 500m, 1.5Gi or 2G"),
            ("", "such as 500m, 1.5Gi or 2G"),
        ] {
            let message = text.parse::<Quantity>().unwrap_err().to_string();
            assert!(message.ends_with(advice), "{message}");
        }
    }

    #[test]
    fn json_numbers_are_quantities() {
        let read: Vec<Quantity> = serde_json::from_str("[2, 0.1, 1e3]").unwrap();
        assert_eq!(read, [parsed("2"), parsed("100m"), parsed("1k")]);
    }

    #[test]
    fn what_is_printed_parses_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let step = [1, 1000, 1_000_000, 1_024_000, 1000 << 30][rng.usize(..5)];
            let value = Quantity(rng.i128(0..100_000) * step);
            assert_eq!(parsed(&value.to_string()), value);
        }
    }
}
