//! The simulation's tests.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::author::scenario;
use super::play::play;
use super::scenario::{Event, Happening, Scenario};
use super::scheduler::Failure;
use super::shrink::shrink;
use crate::tests::support::outside::rounds;

fn seeds() -> Range<u64> {
    let first = rounds("TIDEMARK_TEST_FIRST_SEED", 0);
    first..first + rounds("TIDEMARK_TEST_SEEDS", 200)
}

/// The shrunk scenario of a seed that fails, with its trace.
fn explain(seed: u64, failure: &Failure) -> String {
    let breaks_the_rule = |scenario: &Scenario| {
        let again = play(scenario).failure;
        again.is_some_and(|again| again.rule == failure.rule)
    };
    let shrunk = shrink(scenario(seed), breaks_the_rule);
    format!(
        "Seed {seed} shrinks to:\n{shrunk}\nIts trace:\n{}\n\n\
         Replay it with TIDEMARK_TEST_FIRST_SEED={seed} TIDEMARK_TEST_SEEDS=1 cargo test --lib no_seed",
        play(&shrunk).lines.join("\n")
    )
}

#[test]
fn no_seed_breaks_a_rule() {
    let mut failures = BTreeMap::new();
    let mut steps = 0;
    for seed in seeds() {
        let scenario = scenario(seed);
        let trace = play(&scenario);
        steps += trace.steps;
        if let Some(failure) = trace.failure {
            let layout = scenario.setup.layout;
            println!(
                "seed {seed} ({layout:?}) breaks \"{}\": {}",
                failure.rule, failure.detail
            );
            failures.insert(seed, failure);
        }
    }
    println!(
        "seeds {:?}: {steps} steps, {} failed",
        seeds(),
        failures.len()
    );
    if let Some((seed, failure)) = failures.first_key_value() {
        panic!("{}", explain(*seed, failure));
    }
}

/// The seed has a forced reload, a lost folder and a narrower filter over a quarantined row.
#[test]
fn partial_read_under_new_settings_keeps_one_entry_for_a_bad_row() {
    assert_eq!(play(&scenario(17_010)).failure, None);
}

#[test]
fn seed_replays_exactly_on_every_layout() {
    let mut layouts = BTreeSet::new();
    for seed in 0..200 {
        let scenario = scenario(seed);
        if !scenario.setup.threads && layouts.insert((scenario.setup.layout, scenario.setup.locks))
        {
            let trace = play(&scenario);
            assert!(trace.steps > 20, "seed {seed}");
            assert_eq!(trace, play(&scenario), "seed {seed}");
        }
    }
    assert_eq!(layouts.len(), 12);
}

#[test]
fn shrinking_keeps_only_the_events_that_a_failure_needs() {
    let is_delete = |event: &Event| matches!(event, Event::Source(Happening::Delete { .. }));
    let is_kill = |event: &Event| matches!(event, Event::Kill(_));
    let has_both = |scenario: &Scenario| {
        scenario.events.iter().any(is_delete) && scenario.events.iter().any(is_kill)
    };
    let long = (0..).map(scenario).find(has_both).unwrap();
    assert!(long.events.len() > 5);
    let shrunk = shrink(long, has_both);
    assert!(shrunk.events.len() == 2 && has_both(&shrunk), "{shrunk}");
}
