//! Which relations are tied to each other.

use std::collections::{BTreeMap, BTreeSet};

/// Splits `relations` into the groups that `ties` connect, in either direction and also by way of other relations.
pub(super) fn connected(relations: &BTreeSet<u32>, ties: &[(u32, u32)]) -> Vec<Vec<u32>> {
    let mut neighbours = BTreeMap::<u32, Vec<u32>>::new();
    for (one, other) in ties.iter().flat_map(|&(one, other)| [(one, other), (other, one)]) {
        neighbours.entry(one).or_default().push(other);
    }
    let (mut visited, mut groups) = (BTreeSet::new(), Vec::new());
    for first in relations {
        let (mut pending, mut group) = (vec![*first], BTreeSet::new());
        while let Some(next) = pending.pop() {
            if visited.insert(next) {
                group.extend(relations.get(&next));
                pending.extend(neighbours.get(&next).into_iter().flatten());
            }
        }
        groups.extend((!group.is_empty()).then(|| Vec::from_iter(group)));
    }
    groups
}

#[cfg(test)]
mod tests {
    #[test]
    fn relations_that_are_tied_form_one_group() {
        for (case, ties, groups) in [
            ("no ties", vec![], vec![vec![1], vec![2], vec![3]]),
            ("a self-reference", vec![(1, 1), (3, 2)], vec![vec![1], vec![2, 3]]),
            ("a cycle", vec![(1, 2), (2, 3), (3, 1)], vec![vec![1, 2, 3]]),
            ("a partitioned table between", vec![(1, 9), (3, 9)], vec![vec![1, 3], vec![2]]),
        ] {
            assert_eq!(super::connected(&[1, 2, 3].into(), &ties), groups, "{case}");
        }
    }
}
