//! Amounts for people: one unit to a sum.

use super::amounts::EPHEMERAL_STORAGE;
use super::quantity::Quantity;

#[derive(Clone, Copy, PartialEq)]
pub struct Unit {
    pub size: Quantity,
    suffix: &'static str,
}

const COUNT: Unit = Unit { size: Quantity::ONE, suffix: "" };
const MILLI: Unit = Unit { size: Quantity::MILLI, suffix: "m" };
const KI: Unit = Unit { size: Quantity::KI, suffix: "Ki" };
const MI: Unit = Unit { size: Quantity::MI, suffix: "Mi" };
const GI: Unit = Unit { size: Quantity::whole(1 << 30), suffix: "Gi" };

impl Unit {
    /// The unit for a sum of these amounts, in which a need is rounded up and a supply down. It is
    /// the largest that keeps the comparison of those two true.
    pub fn of(resource: &str, need: Quantity, have: Quantity, terms: &[Quantity]) -> Self {
        let is_exact = |unit: Self| {
            terms.iter().chain([&need, &have]).all(|amount| amount.floor(unit.size) == *amount)
        };
        let name = resource.trim_start_matches("requests.").trim_start_matches("limits.");
        if !["memory", EPHEMERAL_STORAGE].contains(&name) && !name.starts_with("hugepages-") {
            return if is_exact(COUNT) { COUNT } else { MILLI };
        }
        if is_exact(GI) {
            return GI;
        }
        let stays_true = |unit: &Self| need > have || need.ceil(unit.size) <= have.floor(unit.size);
        [MI, KI].into_iter().find(stays_true).unwrap_or(COUNT)
    }

    pub fn down(self, amount: Quantity) -> String {
        match amount.count(self.size) {
            0 => "0".to_owned(),
            count => format!("{count}{}", self.suffix),
        }
    }

    pub fn up(self, amount: Quantity) -> String {
        self.down(amount.ceil(self.size))
    }

    /// "A allocatable - B in use = C". The last term takes up the rounding, so that the sum holds.
    pub fn sum(
        self,
        start: (Quantity, &str),
        terms: &[(Quantity, &str)],
        left: Quantity,
    ) -> String {
        let mut text = format!("{} {}", self.down(start.0), start.1);
        let mut rest = start.0.floor(self.size).less(left.floor(self.size));
        let mut terms = terms.iter().filter(|(amount, _)| *amount > Quantity::ZERO).peekable();
        if terms.peek().is_none() {
            return text;
        }
        while let Some((amount, what)) = terms.next() {
            let is_last = terms.peek().is_none();
            let shown =
                if is_last && left > Quantity::ZERO { rest } else { amount.floor(self.size) };
            rest = rest.less(shown);
            text += &format!(" - {} {what}", self.down(shown));
        }
        format!("{text} = {}", self.down(left))
    }

    /// How far a need is above a supply, as the two are shown.
    pub fn excess(self, need: Quantity, have: Quantity) -> String {
        self.down(need.ceil(self.size) - have.floor(self.size))
    }
}

/// One amount by itself, rounded down.
pub fn readable(resource: &str, amount: Quantity) -> String {
    Unit::of(resource, Quantity::ZERO, amount, &[]).down(amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn a_sum_has_one_unit_and_adds_up() {
        let all = amount("31369200Ki");
        let daemons = amount("300M");
        let unit = Unit::of("memory", amount("40Gi"), all - daemons, &[all]);
        let sum = unit.sum((all, "allocatable"), &[(daemons, "DaemonSets")], all - daemons);
        assert_eq!(sum, "30633Mi allocatable - 286Mi DaemonSets = 30347Mi");
    }

    #[test]
    fn rounding_never_turns_a_fit_into_a_miss() {
        let need = amount("1025Ki");
        let have = amount("1030Ki");
        assert_eq!(Unit::of("memory", need, have, &[]).up(need), "1025Ki");
        assert_eq!(Unit::of("memory", have, need, &[]).excess(have, need), "1Mi");
        assert_eq!(readable("cpu", amount("1500m")), "1500m");
    }
}
