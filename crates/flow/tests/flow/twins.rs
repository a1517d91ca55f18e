//! Each operator equals its sequential twin, however the work is cut.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use chunkmill_flow::Flow;

use crate::support::{for_all_cuts, sorted};

fn all<T: Send + 'static>(flow: Flow<T>) -> Vec<T> {
    flow.collect().unwrap()
}

fn groups(items: &[u32]) -> BTreeMap<u32, Vec<u32>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items.iter().for_each(|&n| groups.entry(n % 13).or_default().push(n));
    groups
}

#[test]
fn stateless_steps() {
    for_all_cuts(|cut, items, _| {
        let twin = items.iter().map(|n| n + 1).filter(|n| n % 3 > 0).flat_map(|n| n..n + n % 5);
        let twin: Vec<u32> = twin.filter_map(|n| n.checked_sub(20)).map(|n| n * 2).collect();
        let flow = || {
            let flow = cut.flow(&items).map(|n| n + 1).filter(|n| n % 3 > 0).flat_map(|n| n..n + n % 5);
            flow.filter_map(|n| n.checked_sub(20)).map_batch(|batch| batch.iter().map(|n| n * 2).collect())
        };
        assert_eq!(all(flow().ordered()), twin);
        assert_eq!(sorted(all(flow())), sorted(twin));
    });
}

#[test]
fn order_survives_shuffles_and_concurrency() {
    for_all_cuts(|cut, items, rng| {
        let flow =
            cut.flow(&items).flat_map(|n| [n, n + 1]).concurrency(rng.usize(1..9)).filter(|n| n % 7 > 0);
        let twin: Vec<u32> =
            items.iter().flat_map(|&n| [n, n + 1]).filter(|n| n % 7 > 0).map(|n| n * 3).collect();
        assert_eq!(all(flow.shuffle().map(|n| n * 3).ordered()), twin);
    });
}

#[test]
fn batches_are_never_empty_or_too_large() {
    for_all_cuts(|cut, items, _| {
        let sizes = all(cut.flow(&items).filter(|n| *n < 50).map_batch(|batch| vec![batch.len()]));
        assert!(sizes.iter().all(|size| (1..=cut.batch_size).contains(size)), "{sizes:?}");
        assert_eq!(sizes.iter().sum::<usize>(), items.iter().filter(|n| **n < 50).count());
    });
}

#[test]
fn merged_flows_and_iterators() {
    for_all_cuts(|cut, items, rng| {
        let (left, right) = items.split_at(rng.usize(..=items.len()));
        let merged = cut.flow(left).merge([Flow::new(right.to_vec()).map(|n| n), Flow::new([])]);
        assert_eq!(sorted(all(merged)), sorted(items.clone()));
        let several = cut.apply(Flow::from_iters([left.to_vec(), Vec::new(), right.to_vec()]));
        assert_eq!(sorted(all(several.map(|n| n))), sorted(items.clone()));
    });
    assert_eq!(Flow::from_iters(Vec::<Vec<u8>>::new()).count().unwrap(), 0);
}

#[test]
fn take_sum_count_and_take_sorted() {
    for_all_cuts(|cut, items, rng| {
        let n = rng.choice([0, 1, 5, 100, usize::MAX]).unwrap();
        let first: Vec<u32> = items.iter().copied().take(n).collect();
        assert_eq!(all(cut.flow(&items).map(|n| n).take(n).map(|n| n).ordered()), first);
        assert_eq!(all(cut.flow(&items).map(|n| n).take(n)).len(), first.len());
        assert_eq!(cut.flow(&items).sum().unwrap(), items.iter().sum());
        assert_eq!(cut.flow(&items).count().unwrap(), items.len() as u64);
        assert_eq!(cut.flow(&items).take_sorted(n, u32::cmp).unwrap(), sorted(items.clone())[..first.len()]);
    });
}

#[test]
fn a_key_reaches_one_partition_in_order() {
    for_all_cuts(|cut, items, _| {
        let partitions =
            all(cut.flow(&items).map(|n| n).partition(|n| n % 13).reduce(Vec::new, Vec::push).ordered());
        assert_eq!(partitions.len(), cut.workers);
        assert_eq!(sorted(partitions.iter().flat_map(|items| groups(items))), Vec::from_iter(groups(&items)));
    });
}

#[test]
fn a_custom_hash_picks_the_partition() {
    for_all_cuts(|cut, items, _| {
        let partitions =
            all(cut.flow(&items).partition_by_hash(|n| u64::from(*n)).reduce(Vec::new, Vec::push));
        let class = |class| sorted(items.iter().copied().filter(|n| *n as usize % cut.workers == class));
        assert_eq!(sorted(partitions.into_iter().map(sorted)), sorted((0..cut.workers).map(class)));
    });
}

#[test]
fn emit_and_reduce_then_departition() {
    for_all_cuts(|cut, items, _| {
        let repeats = |seen: &mut BTreeSet<u32>, n, out: &mut Vec<u32>| out.extend(seen.replace(n));
        let flow = cut.flow(&items).partition(|n| *n).emit_and_reduce(BTreeSet::new, repeats, |seen| seen);
        let mut whole = all(flow.departition(Vec::new, Vec::push));
        assert_eq!(whole.len(), 1);
        assert_eq!(sorted(whole.remove(0)), sorted(items));
    });
}

#[test]
fn keyed_steps() {
    for_all_cuts(|cut, items, _| {
        let twin = groups(&items);
        assert_eq!(
            sorted(all(cut.flow(&items).ordered().group_by(|n| n % 13))),
            Vec::from_iter(twin.clone())
        );

        let sums =
            cut.flow(&items).fold_by_key(|n| n % 13, || 0, |sum, n| *sum += n, |sum, other| *sum += other);
        assert_eq!(
            sorted(all(sums)),
            sorted(twin.iter().map(|(key, group)| (*key, group.iter().sum::<u32>())))
        );

        let mut seen = HashSet::new();
        let firsts: Vec<u32> = items.iter().copied().filter(|n| seen.insert(n % 13)).collect();
        assert_eq!(all(cut.flow(&items).uniq_by(|n| n % 13).map(|n| n).ordered()), firsts);
        assert_eq!(sorted(all(cut.flow(&items).uniq_by(|n| n % 13).map(|n| n % 13))), sorted(seen));
    });
}

#[test]
fn a_keyed_fold_with_more_keys_than_a_worker_combines() {
    let flow = Flow::new(0..150_000u32).workers(2);
    let counts =
        all(flow.fold_by_key(|n| n % 50_000, || 0, |count, _| *count += 1, |count, other| *count += other));
    assert_eq!(sorted(counts), Vec::from_iter((0..50_000).map(|key| (key, 3))));
}

#[test]
fn joins() {
    for_all_cuts(|cut, items, rng| {
        let pairs: Vec<(u32, usize)> = items.into_iter().take(300).zip(0..).collect();
        let (left, right) = pairs.split_at(rng.usize(..=pairs.len()));
        let mut twin = Vec::new();
        for &(key, l) in left {
            twin.extend(right.iter().filter(|r| r.0 == key).map(|r| (key, Some(l), Some(r.1))));
        }
        twin.extend(left.iter().filter(|l| right.iter().all(|r| r.0 != l.0)).map(|l| (l.0, Some(l.1), None)));
        twin.extend(right.iter().filter(|r| left.iter().all(|l| l.0 != r.0)).map(|r| (r.0, None, Some(r.1))));
        twin.sort();

        let (left, right, rows) = (|| cut.flow(left), || Flow::new(right.to_vec()), || twin.iter().copied());
        assert_eq!(sorted(all(left().full_join(right()))), twin);
        assert_eq!(
            sorted(all(left().join(right()))),
            sorted(rows().filter_map(|(k, l, r)| Some((k, l?, r?))))
        );
        assert_eq!(
            sorted(all(left().left_join(right()))),
            sorted(rows().filter_map(|(k, l, r)| Some((k, l?, r))))
        );
        assert_eq!(
            sorted(all(left().right_join(right()))),
            sorted(rows().filter_map(|(k, l, r)| Some((k, l, r?))))
        );
    });
}
