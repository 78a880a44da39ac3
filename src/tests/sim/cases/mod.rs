//! Shrunk scenarios that once broke a rule. Seeds change their meaning with the author; these do not.

mod reloads;

use super::play::play;
use super::records::Filter;
use super::scenario::Budget::{OneBatch, Unlimited};
use super::scenario::Command::{
    HandOut, Message, ReadFeed, Reload, ReloadElsewhere, Repair, Timer,
};
use super::scenario::Event::{self, Configure, Finish, Run, Source, Start};
use super::scenario::Happening::{
    BadRow, Delete, ExportAgain, LateUpsert, LoseFolder, Publish, Purge, PurgeFiles, Relabel,
    Restore, Upsert,
};
use super::scenario::{Answer, From, Layout, Pace, Profile, Scenario, Setup};

pub const PLAIN: Setup = Setup {
    layout: Layout::Folders,
    tables: 2,
    first_export: Pace::AtOnce,
    annotated: true,
    locks: false,
    jobs_ahead: 32,
    threads: false,
    profile: Profile {
        hard_deletes: false,
        history: false,
        batch_rows: 100,
        tempdb: false,
        truncate_and_load: false,
        left_out: None,
        filter: Filter::NONE,
        masked: false,
        grouped: false,
        hides_company: false,
        indexed: false,
        labels: false,
        parallel: 4,
        views: None,
        after_sync: false,
        answer: Answer::Yes,
    },
};

#[test]
fn reload_that_replaces_another_notices_what_only_that_one_had_read() {
    let reload = |table, from, budget| Reload {
        table,
        from,
        force: true,
        detach: false,
        budget,
    };
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Upsert { table: 2, key: 3 }),
        Source(Publish),
        Run(reload(Some(2), From::Folder(0), OneBatch)),
        Source(Purge { folders: 3 }),
        Run(reload(None, From::NewestExport, Unlimited)),
    ];
    let mut setup = Setup { tables: 3, ..PLAIN };
    setup.profile.batch_rows = 100;
    breaks_no_rule(setup, &events);
}

fn export_again(table: usize) -> Event {
    Source(ExportAgain {
        table,
        flipped: None,
        pace: Pace::AtOnce,
    })
}

fn purge(folders: usize) -> Event {
    Source(Purge { folders })
}

#[track_caller]
fn breaks_no_rule(setup: Setup, events: &[Event]) {
    let events = events.to_vec();
    let trace = play(&Scenario { setup, events });
    assert!(trace.failure.is_none(), "{}", trace.lines.join("\n"));
}

#[test]
fn read_that_spans_runs_ends_without_a_row_that_was_deleted_between_them() {
    for layout in [Layout::InPlace, Layout::Dataverse] {
        for (runs, truncate_and_load) in [(2, false), (4, false), (4, true), (6, false)] {
            let profile = Profile {
                batch_rows: 1,
                truncate_and_load,
                ..PLAIN.profile
            };
            let mut events = vec![Source(Publish)];
            events.extend([Run(Timer(OneBatch))].repeat(runs));
            for key in [1, 2] {
                events.push(Source(Delete {
                    table: 0,
                    key,
                    versioned: true,
                }));
            }
            let setup = Setup {
                layout,
                profile,
                ..PLAIN
            };
            breaks_no_rule(setup, &events);
        }
    }
}

#[test]
fn first_load_is_not_whole_on_the_word_of_a_root_model_that_is_newer_than_the_look() {
    let setup = Setup {
        first_export: Pace::Slow,
        ..PLAIN
    };
    for steps in 5..9 {
        let events = [
            Source(Publish),
            Run(Timer(Unlimited)),
            Start(0, Timer(Unlimited), steps),
            Source(Publish),
            purge(2),
            Finish(0),
        ];
        breaks_no_rule(setup, &events);
    }
}

#[test]
fn table_that_keeps_a_stale_row_of_another_company_is_not_ok_under_either_filter() {
    let every_company = Profile {
        hides_company: true,
        ..PLAIN.profile
    };
    let one_company = Profile {
        filter: Filter {
            company: Some("usmf"),
            ..Filter::NONE
        },
        ..every_company
    };
    let setup = Setup {
        profile: every_company,
        ..PLAIN
    };
    for last in [one_company, every_company] {
        let events = [
            Source(Publish),
            Run(Timer(Unlimited)),
            purge(1),
            Source(Upsert { table: 0, key: 2 }),
            Source(Publish),
            Configure(one_company),
            Run(Timer(Unlimited)),
            Configure(last),
        ];
        breaks_no_rule(setup, &events);
    }
}

#[test]
fn table_that_turns_to_truncate_and_load_before_its_read_has_ended_is_loaded_whole() {
    let whole = Profile {
        truncate_and_load: true,
        ..PLAIN.profile
    };
    for (first_export, budget) in [(Pace::Slow, Unlimited), (Pace::AtOnce, OneBatch)] {
        let setup = Setup {
            first_export,
            ..PLAIN
        };
        let events = [
            Source(Publish),
            Run(Timer(budget)),
            Configure(whole),
            Run(Timer(Unlimited)),
        ];
        breaks_no_rule(setup, &events);
    }
}

#[test]
fn labels_come_from_the_source_of_their_table() {
    for (grouped, budget) in [(true, OneBatch), (false, OneBatch), (false, Unlimited)] {
        let profile = Profile {
            labels: true,
            grouped,
            parallel: 1,
            ..PLAIN.profile
        };
        let events = [
            Source(Relabel),
            Source(Publish),
            Run(Timer(Unlimited)),
            Run(ReloadElsewhere(1, budget)),
        ];
        breaks_no_rule(Setup { profile, ..PLAIN }, &events);
    }
}

#[test]
fn replica_is_complete_through_a_write_that_came_while_it_was_being_listed() {
    let setup = Setup {
        layout: Layout::InPlaceYearly,
        locks: true,
        ..PLAIN
    };
    let (table, versioned) = (1, false);
    for steps in 14..24 {
        let events = [
            Run(Timer(Unlimited)),
            Source(Delete {
                table,
                key: 1,
                versioned,
            }),
            Start(0, Timer(Unlimited), steps),
            Source(Upsert { table, key: 3 }),
            Finish(0),
        ];
        breaks_no_rule(setup, &events);
    }
}

#[test]
fn late_file_is_found_though_others_of_its_folder_are_gone() {
    let table = 1;
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(PurgeFiles { table }),
        Source(LateUpsert { table, key: 4 }),
        Source(Upsert { table, key: 2 }),
        Source(Publish),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn table_that_has_waited_for_consent_is_not_behind_for_ever() {
    let profile = Profile {
        hides_company: true,
        answer: Answer::None,
        ..PLAIN.profile
    };
    let events = [
        Source(BadRow {
            table: 1,
            key: Some(3),
        }),
        Source(Publish),
        Run(Timer(Unlimited)),
        Configure(profile),
        Run(Timer(Unlimited)),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn slow_run_moves_no_cursor_past_a_folder_that_only_another_run_has_seen() {
    for steps in 2..6 {
        let events = [
            Source(Publish),
            Run(Timer(Unlimited)),
            Start(0, HandOut, steps),
            Source(Publish),
            Run(Timer(Unlimited)),
            Source(Upsert { table: 0, key: 4 }),
            Source(Publish),
            Source(Publish),
            Source(LoseFolder { back: 1 }),
            Finish(0),
        ];
        breaks_no_rule(PLAIN, &events);
    }
}

#[test]
fn filter_removes_no_past_version_for_a_value_that_it_never_got_back() {
    let (history, filter) = (
        true,
        Filter {
            digits: &[7],
            ..Filter::NONE
        },
    );
    let masked = Profile {
        history,
        masked: true,
        ..PLAIN.profile
    };
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Upsert { table: 1, key: 1 }),
        Source(Publish),
        Run(Timer(Unlimited)),
        Configure(Profile {
            history,
            ..PLAIN.profile
        }),
        Run(Timer(Unlimited)),
        Configure(Profile {
            history,
            filter,
            ..PLAIN.profile
        }),
    ];
    breaks_no_rule(
        Setup {
            layout: Layout::Delta,
            profile: masked,
            ..PLAIN
        },
        &events,
    );
}

#[test]
fn table_that_waits_for_its_group_asks_for_no_consent_that_was_given() {
    let profile = Profile {
        history: true,
        grouped: true,
        ..PLAIN.profile
    };
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Publish),
        purge(3),
        Configure(Profile {
            history: false,
            truncate_and_load: true,
            answer: Answer::None,
            ..profile
        }),
        Run(Message(1, Unlimited)),
    ];
    breaks_no_rule(Setup { profile, ..PLAIN }, &events);
}

#[test]
fn run_that_takes_a_table_over_gives_it_its_labels() {
    let profile = Profile {
        labels: true,
        ..PLAIN.profile
    };
    let back = Reload {
        table: Some(0),
        from: From::Unset,
        force: false,
        detach: true,
        budget: Unlimited,
    };
    let events = [
        Source(Relabel),
        Source(Publish),
        Run(ReloadElsewhere(0, Unlimited)),
        Run(back),
    ];
    breaks_no_rule(Setup { profile, ..PLAIN }, &events);
}

#[test]
fn slow_run_leaves_no_gap_of_labels_in_a_table_that_has_none_any_more() {
    let profile = Profile {
        labels: true,
        ..PLAIN.profile
    };
    for steps in 26..34 {
        let events = [
            Source(Publish),
            Start(1, Timer(Unlimited), steps),
            purge(2),
            Configure(PLAIN.profile),
            Run(Timer(Unlimited)),
            Finish(1),
        ];
        breaks_no_rule(
            Setup {
                profile,
                tables: 3,
                jobs_ahead: 2,
                ..PLAIN
            },
            &events,
        );
    }
}

#[test]
fn first_part_of_a_log_is_not_applied_once_a_new_export_has_taken_the_rest() {
    let profile = Profile {
        truncate_and_load: true,
        batch_rows: 2,
        ..PLAIN.profile
    };
    let events = [
        Source(Upsert { table: 0, key: 2 }),
        Run(Timer(Unlimited)),
        Source(Upsert { table: 0, key: 1 }),
        Run(Reload {
            table: Some(0),
            from: From::Unset,
            force: false,
            detach: false,
            budget: OneBatch,
        }),
        Source(ExportAgain {
            table: 0,
            flipped: Some(2),
            pace: Pace::AtOnce,
        }),
    ];
    let layout = Layout::AppendOnly;
    breaks_no_rule(
        Setup {
            layout,
            profile,
            ..PLAIN
        },
        &events,
    );
}
