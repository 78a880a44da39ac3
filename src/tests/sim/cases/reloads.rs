//! The scenarios in which an operator reloads or repairs a table.

use super::*;
use crate::tests::sim::scenario::Command;

fn forced_reload(table: Option<usize>, from: From) -> Command {
    Reload {
        table,
        from,
        force: true,
        detach: false,
        budget: Unlimited,
    }
}

#[test]
fn reload_notices_a_folder_that_is_lost_after_it_began() {
    let reload = forced_reload(None, From::Folder(2));
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Start(2, reload, 7),
        Source(Upsert { table: 0, key: 1 }),
        Source(Publish),
        Source(Publish),
        Source(LoseFolder { back: 1 }),
        Finish(2),
    ];
    breaks_no_rule(Setup { tables: 3, ..PLAIN }, &events);
}

#[test]
fn repair_on_a_purged_lake_deletes_nothing_though_a_new_export_waits() {
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        purge(1),
        export_again(1),
        Source(Publish),
        Run(Repair(None)),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn new_history_keeps_no_current_version_from_a_reload_of_a_wrong_source() {
    for (layout, batch_rows) in [(Layout::Folders, 3), (Layout::Delta, 2)] {
        let events = [
            Source(Publish),
            Run(Timer(Unlimited)),
            Configure(Profile {
                history: true,
                batch_rows,
                ..PLAIN.profile
            }),
            Run(ReloadElsewhere(0, OneBatch)),
        ];
        breaks_no_rule(Setup { layout, ..PLAIN }, &events);
    }
}

#[test]
fn table_of_another_source_is_mended_though_the_first_reload_is_given_up() {
    for lost_files in [1, 2] {
        let mut events = vec![Source(Publish), Run(ReloadElsewhere(0, Unlimited))];
        events.extend([Source(PurgeFiles { table: 0 })].repeat(lost_files));
        breaks_no_rule(PLAIN, &events);
    }
}

#[test]
fn forced_read_of_a_purged_lake_notices_a_new_export() {
    let forced = forced_reload(Some(1), From::Unset);
    let again = ExportAgain {
        table: 1,
        flipped: Some(1),
        pace: Pace::AtOnce,
    };
    for purged in [1, 2] {
        let events = [
            Source(Publish),
            Run(Timer(Unlimited)),
            purge(purged),
            Source(again),
            Run(forced),
        ];
        breaks_no_rule(PLAIN, &events);
    }
}

#[test]
fn history_ranks_its_versions_again_after_a_visit_to_another_source() {
    let profile = Profile {
        history: true,
        ..PLAIN.profile
    };
    let (table, key) = (0, 2);
    let events = [
        Source(Upsert { table, key }),
        Source(Delete {
            table,
            key,
            versioned: true,
        }),
        Source(Publish),
        Run(Timer(Unlimited)),
        Run(ReloadElsewhere(table, Unlimited)),
    ];
    breaks_no_rule(Setup { profile, ..PLAIN }, &events);
}

#[test]
fn forced_read_that_skips_a_folder_leaves_a_gap_though_it_starts_over() {
    let forced = Reload {
        table: Some(0),
        from: From::Folder(1),
        force: true,
        detach: false,
        budget: OneBatch,
    };
    let filter = Filter {
        digits: &[3],
        ..Filter::NONE
    };
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Upsert { table: 0, key: 1 }),
        Source(Publish),
        Source(Publish),
        Source(Publish),
        Run(forced),
        Configure(Profile {
            filter,
            ..PLAIN.profile
        }),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn partial_read_clears_the_entry_of_a_record_that_it_finds_deleted() {
    let (table, key) = (1, 2);
    let late = forced_reload(Some(table), From::Folder(0));
    let events = [
        Source(Publish),
        Source(BadRow {
            table,
            key: Some(key),
        }),
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Delete {
            table,
            key,
            versioned: false,
        }),
        Source(Publish),
        Run(late),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn version_that_two_sources_have_is_valid_from_its_first_delivery() {
    let profile = Profile {
        history: true,
        ..PLAIN.profile
    };
    let layout = Layout::AppendOnly;
    let events = [
        Run(ReloadElsewhere(1, Unlimited)),
        Source(LateUpsert { table: 1, key: 4 }),
    ];
    breaks_no_rule(
        Setup {
            layout,
            profile,
            ..PLAIN
        },
        &events,
    );
}

#[test]
fn rows_of_a_replica_that_is_rewritten_while_it_is_read_do_not_outlast_it() {
    let reload = Reload {
        table: Some(1),
        from: From::Unset,
        force: true,
        detach: false,
        budget: OneBatch,
    };
    let layout = Layout::InPlaceYearly;
    for steps in 24..33 {
        let events = [
            Run(Timer(Unlimited)),
            Start(1, reload, steps),
            Source(Delete {
                table: 1,
                key: 2,
                versioned: false,
            }),
            Source(Upsert { table: 0, key: 3 }),
            Finish(1),
        ];
        breaks_no_rule(Setup { layout, ..PLAIN }, &events);
    }
}

#[test]
fn reload_of_an_empty_table_on_a_purged_and_restored_lake_names_a_remedy_that_works() {
    let events = [
        Source(Publish),
        Start(2, Timer(OneBatch), 8),
        Source(Publish),
        Source(Publish),
        Source(Publish),
        purge(2),
        Run(Timer(Unlimited)),
        Source(Restore { back: 1 }),
        Finish(2),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn row_of_another_source_that_fails_the_filter_removes_no_past_version() {
    let filter = Filter {
        digits: &[7],
        ..Filter::NONE
    };
    let profile = Profile {
        history: true,
        filter,
        ..PLAIN.profile
    };
    let events = [
        Source(BadRow {
            table: 0,
            key: None,
        }),
        Source(Upsert { table: 1, key: 4 }),
        Run(Timer(Unlimited)),
        Run(ReloadElsewhere(1, Unlimited)),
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

#[test]
fn read_whose_export_a_restore_has_taken_does_not_call_the_source_empty() {
    let profile = Profile {
        grouped: true,
        ..PLAIN.profile
    };
    for steps in 16..24 {
        let events = [
            Source(ExportAgain {
                table: 0,
                flipped: Some(4),
                pace: Pace::Slow,
            }),
            Source(Publish),
            Run(Timer(Unlimited)),
            Source(Publish),
            Start(1, Message(1, Unlimited), steps),
            Source(Restore { back: 2 }),
        ];
        breaks_no_rule(
            Setup {
                profile,
                jobs_ahead: 2,
                ..PLAIN
            },
            &events,
        );
    }
}

#[test]
fn repair_does_not_go_by_the_same_version_of_a_delta_table_that_is_made_anew() {
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Run(ReadFeed(1)),
        Source(ExportAgain {
            table: 1,
            flipped: Some(2),
            pace: Pace::AtOnce,
        }),
        Source(Publish),
        Run(Repair(Some(1))),
    ];
    let layout = Layout::Delta;
    breaks_no_rule(Setup { layout, ..PLAIN }, &events);
}

#[test]
fn bad_version_that_a_filter_once_withheld_leaves_no_hole_in_the_history() {
    let delete = Delete {
        table: 1,
        key: 1,
        versioned: true,
    };
    for successor in [Upsert { table: 1, key: 1 }, delete] {
        let wide = Profile {
            history: true,
            ..PLAIN.profile
        };
        let filter = Filter {
            company: Some("demf"),
            ..Filter::NONE
        };
        let events = [
            Source(BadRow {
                table: 1,
                key: Some(1),
            }),
            Source(successor),
            Source(Publish),
            Run(Timer(Unlimited)),
            Configure(wide),
        ];
        let profile = Profile { filter, ..wide };
        breaks_no_rule(Setup { profile, ..PLAIN }, &events);
    }
}

#[test]
fn repair_deletes_no_row_of_a_folder_that_is_being_read_again_for_a_late_file() {
    let mut setup = PLAIN;
    setup.profile.batch_rows = 1;
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(LateUpsert { table: 0, key: 2 }),
        Source(Publish),
        Run(Timer(OneBatch)),
        Run(Repair(None)),
    ];
    breaks_no_rule(setup, &events);
}

#[test]
fn forced_read_from_too_late_a_folder_does_not_forget_where_the_table_began() {
    let too_late = forced_reload(Some(1), From::Folder(0));
    let events = [
        Source(Publish),
        Source(Publish),
        Run(Timer(Unlimited)),
        Run(too_late),
        Run(Timer(Unlimited)),
        Configure(Profile {
            history: true,
            ..PLAIN.profile
        }),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn forced_read_on_a_purged_lake_still_looks_for_a_late_file_in_the_newest_folder() {
    let forced = forced_reload(Some(1), From::Unset);
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Publish),
        Run(Timer(Unlimited)),
        purge(1),
        Run(forced),
        Source(LateUpsert { table: 1, key: 4 }),
        Run(Timer(Unlimited)),
    ];
    breaks_no_rule(PLAIN, &events);
}

#[test]
fn forced_read_from_the_next_folder_still_looks_for_a_late_file_in_the_one_before() {
    let forced = forced_reload(Some(1), From::Folder(0));
    let events = [
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(Publish),
        Run(Timer(Unlimited)),
        Source(LateUpsert { table: 1, key: 4 }),
        Run(forced),
        Run(Timer(Unlimited)),
    ];
    breaks_no_rule(PLAIN, &events);
}
