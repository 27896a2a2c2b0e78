//! Label selectors and node selector terms.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::nullable;
use super::{Str, map::Labels, names};

/// Fields newer than these types, kept so that a rewritten term loses nothing.
pub type Unknown = BTreeMap<String, Value>;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Relation {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("additionalProperties" = false, "x-kubernetes-validations" = [{
    "rule": "(has(self.values) ? size(self.values) : 0) == 0 ? self.operator in ['Exists', 'DoesNotExist'] : self.operator in ['In', 'NotIn'] || (self.operator in ['Gt', 'Lt'] && size(self.values) == 1)",
    "message": "In and NotIn need values, Gt and Lt one value, Exists and DoesNotExist none",
}]))]
pub struct Requirement {
    /// The label key.
    #[schemars(with = "names::LabelKey")]
    pub key: Str,
    /// How the label relates to the values. Gt and Lt are for nodes only.
    pub operator: Relation,
    /// The label values.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<names::LabelValue>", length(max = 1000))]
    pub values: Vec<Str>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

impl Requirement {
    pub fn new(key: &str, operator: Relation, values: Vec<Str>) -> Self {
        Self { key: key.into(), operator, values, unknown: Unknown::new() }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self::new(key, Relation::In, vec![value.into()])
    }

    fn bound(&self) -> Option<i64> {
        self.values.first()?.parse().ok()
    }

    pub fn accepts(&self, label: Option<&Str>) -> bool {
        let listed = || label.is_some_and(|value| self.values.contains(value));
        let numbers = || label?.parse::<i64>().ok().zip(self.bound());
        match self.operator {
            Relation::In => listed(),
            Relation::NotIn => !listed(),
            Relation::Exists => label.is_some(),
            Relation::DoesNotExist => label.is_none(),
            Relation::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Relation::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match (self.operator, self.values.len()) {
            (Relation::In, 1) => write!(f, "{key}={values}"),
            (Relation::In, _) => write!(f, "{key} in ({values})"),
            (Relation::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Relation::Exists, _) => write!(f, "{key}"),
            (Relation::DoesNotExist, _) => write!(f, "!{key}"),
            (Relation::Gt, _) => write!(f, "{key}>{values}"),
            (Relation::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// Whether some value of one label, or its absence, meets all these requirements on it.
pub fn satisfiable<'a>(requirements: impl Iterator<Item = &'a Requirement> + Clone) -> bool {
    let with =
        |relation| requirements.clone().filter(move |requirement| requirement.operator == relation);
    if with(Relation::DoesNotExist).next().is_some() {
        return requirements.clone().all(|requirement| requirement.accepts(None));
    }
    if let (Some(only), None) = (with(Relation::In).next(), requirements.clone().nth(1)) {
        return !only.values.is_empty();
    }
    let above = with(Relation::Gt).filter_map(Requirement::bound).max();
    let below = with(Relation::Lt).filter_map(Requirement::bound).min();
    let set = |each: &'a Requirement| each.values.iter().collect::<BTreeSet<_>>();
    let Some(allowed) = with(Relation::In).map(set).reduce(|a, b| &a & &b) else {
        return above.zip(below).is_none_or(|(above, below)| above.saturating_add(1) < below);
    };
    let excluded: BTreeSet<_> =
        with(Relation::NotIn).flat_map(|requirement| &requirement.values).collect();
    allowed.difference(&excluded).any(|value| {
        let number = value.parse::<i64>().ok();
        above.is_none_or(|bound| number.is_some_and(|number| number > bound))
            && below.is_none_or(|bound| number.is_some_and(|number| number < bound))
    })
}

/// Requirements that must all hold. In a pod, an empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("additionalProperties" = false, "x-kubernetes-validations" = [{
    "rule": "(has(self.matchExpressions) && size(self.matchExpressions) > 0) || (has(self.matchFields) && size(self.matchFields) > 0)",
    "message": "an empty term matches no node",
}]))]
pub struct Term {
    /// Requirements on the node's labels.
    #[serde(rename = "matchExpressions", deserialize_with = "nullable")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub labels: Vec<Requirement>,
    /// Requirements on the node's metadata.name.
    #[serde(rename = "matchFields", deserialize_with = "nullable")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub fields: Vec<Requirement>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

impl Term {
    pub fn of(requirement: Requirement) -> Self {
        Self { labels: vec![requirement], ..Self::default() }
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.labels.iter().chain(&self.fields)
    }

    pub fn on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Requirement> + Clone {
        self.requirements().filter(move |requirement| requirement.key == key)
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.labels.iter().all(|requirement| self.labels.contains(requirement))
            && other.fields.iter().all(|requirement| self.fields.contains(requirement))
    }

    pub fn and(&self, other: &Self) -> Self {
        let join = |ours: &[Requirement], theirs: &[Requirement]| {
            ours.iter()
                .chain(theirs.iter().filter(|requirement| !ours.contains(requirement)))
                .cloned()
                .collect()
        };
        Self {
            labels: join(&self.labels, &other.labels),
            fields: join(&self.fields, &other.fields),
            unknown: self.unknown.clone(),
        }
    }
}

/// Every way to meet one of `ours` and one of `theirs`.
pub fn multiply(ours: &[Term], theirs: &[Term]) -> Vec<Term> {
    let both = |own: &Term, other: &Term| {
        let term = own.and(other);
        other
            .requirements()
            .all(|requirement| satisfiable(term.on(&requirement.key)))
            .then_some(term)
    };
    ours.iter().flat_map(|own| theirs.iter().filter_map(move |other| both(own, other))).collect()
}

/// Terms of which any one will do, in words.
pub fn describe(terms: &[Term]) -> String {
    let all = |term: &Term| term.requirements().map(ToString::to_string).collect::<Vec<_>>();
    terms.iter().map(|term| all(term).join(" and ")).collect::<Vec<_>>().join(" or ")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("additionalProperties" = false))]
pub struct Preference {
    /// Added to the score of each node that matches.
    #[schemars(range(min = 1, max = 100))]
    pub weight: i32,
    /// The nodes to prefer.
    pub preference: Term,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(each, each.operator != 'Gt' && each.operator != 'Lt')",
        "message": "Gt and Lt are for nodes only",
    }]))]
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    /// How many keys and values it names.
    pub fn entries(&self) -> usize {
        let listed = self.match_expressions.iter().map(|requirement| 1 + requirement.values.len());
        self.match_labels.len() + listed.sum::<usize>()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key))
    }

    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a Str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.accepts(label(&requirement.key)))
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let exact = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> =
            exact.chain(self.match_expressions.iter().map(ToString::to_string)).collect();
        f.write_str(&if parts.is_empty() { "any labels".to_owned() } else { parts.join(",") })
    }
}

/// As `kubectl -l` takes it.
impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let parts = text.split(|character| {
            in_list = (in_list || character == '(') && character != ')';
            character == ',' && !in_list
        });
        let parts = parts.map(str::trim).filter(|part| !part.is_empty());
        let match_expressions = parts.map(parse_requirement).collect::<Result<_, _>>()?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

fn parse_requirement(text: &str) -> Result<Requirement, String> {
    use Relation::{DoesNotExist, Exists, In, NotIn};
    let operators = [("!=", NotIn), ("==", In), ("=", In), (" notin", NotIn), (" in", In)];
    let split =
        operators.iter().find_map(|(word, relation)| Some((text.split_once(word)?, *relation)));
    let requirement = match (split, text.strip_prefix('!')) {
        (Some(((key, values), relation)), _) => {
            let values = values.trim().trim_start_matches('(').trim_end_matches(')');
            Requirement::new(
                key.trim(),
                relation,
                values.split(',').map(|v| v.trim().into()).collect(),
            )
        }
        (None, Some(key)) => Requirement::new(key.trim(), DoesNotExist, Vec::new()),
        (None, None) => Requirement::new(text, Exists, Vec::new()),
    };
    names::check_key(&requirement.key)?;
    requirement.values.iter().try_for_each(|value| names::check_value(value))?;
    Ok(requirement)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_selectors_parse() {
        let selector: LabelSelector = "a=1, b!=2,c in (x, y),d notin (z),e,!f".parse().unwrap();
        let parts: Vec<_> = selector.match_expressions.iter().map(ToString::to_string).collect();
        assert_eq!(parts, ["a=1", "b notin (2)", "c in (x,y)", "d notin (z)", "e", "!f"]);
        assert!("a b".parse::<LabelSelector>().is_err());
    }

    #[test]
    fn satisfiable_agrees_with_trying_every_value() {
        use Relation::*;
        let mut rng = fastrand::Rng::with_seed(2);
        let number = |rng: &mut fastrand::Rng| Str::from(rng.u8(1..5).to_string());
        // "01" and the like are distinct labels that compare as numbers.
        let labels: Vec<Str> =
            (0..6).flat_map(|n| [format!("{n}").into(), format!("0{n}").into()]).collect();
        for _ in 0..5000 {
            let requirements: Vec<_> = (0..rng.usize(1..4))
                .map(|_| {
                    let (relation, count) =
                        [(In, 2), (NotIn, 2), (Exists, 0), (DoesNotExist, 0), (Gt, 1), (Lt, 1)]
                            [rng.usize(..6)];
                    Requirement::new("k", relation, (0..count).map(|_| number(&mut rng)).collect())
                })
                .collect();
            let mut options = labels.iter().map(Some).chain([None]);
            let expected = options
                .any(|label| requirements.iter().all(|requirement| requirement.accepts(label)));
            assert_eq!(satisfiable(requirements.iter()), expected, "{requirements:?}");
        }
    }
}
